"""The training surveys joined, with each galaxy counted once, and never an input chosen by the outcome."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from hifrac.errors import HifracError, unknown_name
from hifrac.fitting.recipe import Recipe
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import DISTANCE_FEATURE, FEATURES
from hifrac.galaxies.measurements import or_else
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys import alfalfa
from hifrac.surveys.alfalfa_match import match_alfalfa
from hifrac.surveys.join import first_rows, galaxy_numbers
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.surveys.survey import Survey


@dataclass(frozen=True)
class TrainingSet:
    """`surveys` is in order of precedence, and `galaxy_ids` gives one galaxy the same number in all of them."""

    surveys: dict[str, Survey]
    galaxy_ids: dict[str, np.ndarray]

    def sample_for(self, recipe: Recipe, without: ArrayLike = ()) -> TrainingSample:
        """The galaxies of the recipe's surveys, but for the ids in `without`."""
        used = replace(self, surveys={k: s for k, s in self.surveys.items() if k in (recipe.surveys or self.surveys)})
        return used.population(without) if recipe.method == "population" else used.detections(without)

    def population(self, without: ArrayLike = ()) -> TrainingSample:
        """Every galaxy with HI data.

        Gaps are filled among optically selected surveys only, since a column from an HI-selected one would give
        away the detection.
        """
        optical = [name for name, survey in self.surveys.items() if not survey.detections_only]
        usable = {
            name: survey.has_hi if name in optical else np.isfinite(survey.galaxies.log_mhi_limit)
            for name, survey in self.surveys.items()
        }
        return self._joined(usable, optical, tuple(FEATURES), without)

    def detections(self, without: ArrayLike = ()) -> TrainingSample:
        """ALFALFA's detections as plain measurements, with distance and every survey's columns."""
        usable = {name: np.isfinite(s.galaxies.log_mhi) for name, s in self.surveys.items() if s.detections_only}
        if not usable:
            raise HifracError("A recipe for detections needs a catalogue of them among its surveys.")
        plain = replace(self, surveys={k: replace(s, detections_only=False) for k, s in self.surveys.items()})
        return plain._joined(usable, list(self.surveys), (*FEATURES, DISTANCE_FEATURE), without)

    def _joined(
        self, usable: dict[str, np.ndarray], sharing: list[str], names: tuple[str, ...], without: ArrayLike
    ) -> TrainingSample:
        """The surveys in `sharing` fill each other's gaps."""
        wanted = [rows & np.isfinite(self.surveys[name].galaxies.log_mstar) for name, rows in usable.items()]
        parts = []
        for name, rows in zip(usable, first_rows([self.galaxy_ids[k] for k in usable], wanted, without), strict=True):
            parts.append(self.surveys[name].sample(rows, names))
            for lender in sharing if name in sharing else ():
                distance_mpc = self.surveys[name].galaxies.distance_mpc[rows]
                self._fill_gaps(parts[-1], self.galaxy_ids[name][rows], distance_mpc, lender)
        return TrainingSample.concatenate(parts)

    def _fill_gaps(self, sample: TrainingSample, ids: np.ndarray, distance_mpc: np.ndarray, lender: str) -> None:
        row_of = np.full(max(own.max() for own in self.galaxy_ids.values()) + 1, NO_MATCH)
        row_of[self.galaxy_ids[lender]] = np.arange(len(self.surveys[lender]))
        borrowed = np.isnan(sample.values) & (row_of[ids] != NO_MATCH)
        theirs = self.surveys[lender].galaxies
        values, errors = (matrix[:, row_of[ids]] for matrix in theirs.feature_matrices(sample.names))
        farther_dex = or_else(np.log10(distance_mpc / theirs.distance_mpc[row_of[ids]]), 0)
        powers = [FEATURES[name].per_dex_of_distance if name in FEATURES else 1 for name in sample.names]
        np.copyto(sample.values, values + np.outer(powers, farther_dex), where=borrowed)
        np.copyto(sample.errors, errors, where=borrowed)


def _following_hi_sources(surveys: list[Survey], ids: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """ALFALFA's position for a large or ragged galaxy can lie farther off. Its row then follows the HI source."""
    sources = alfalfa.read_sources()
    source_of = {survey.name: match_alfalfa(survey.galaxies, sources).source for survey in surveys}
    owner = np.full(len(sources) + 1, NO_MATCH)
    for survey in reversed(surveys):
        if not survey.detections_only:
            owner[source_of[survey.name]] = ids[survey.name]
    owner[NO_MATCH] = NO_MATCH
    claimed = {survey.name: owner[source_of[survey.name]] for survey in surveys if survey.detections_only}
    return ids | {name: np.where(theirs == NO_MATCH, ids[name], theirs) for name, theirs in claimed.items()}


@cache
def load_training_set(names: tuple[str, ...] = tuple(PUBLIC_SURVEYS)) -> TrainingSet:
    """Read these public surveys, downloading any that are not yet at hand."""
    for name in sorted(set(names) - set(PUBLIC_SURVEYS)):
        raise HifracError(f"There is no training survey {name}. {unknown_name(name, [*PUBLIC_SURVEYS])}")
    surveys = {name: survey.load() for name, survey in PUBLIC_SURVEYS.items() if name in names}
    ids = dict(zip(surveys, galaxy_numbers([*surveys.values()]), strict=True))
    if any(survey.detections_only for survey in surveys.values()):
        ids = _following_hi_sources([*surveys.values()], ids)
    return TrainingSet(surveys, ids)
