"""A user's catalogues as one training sample, audited, with each galaxy counted once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hifrac.catalogues.boundary import to_inputs
from hifrac.catalogues.loading import load_catalog
from hifrac.catalogues.options import NO_OPTIONS, ReadingOptions
from hifrac.catalogues.reading import ColumnReading
from hifrac.errors import HifracError
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import SCALE_FEATURES, catalogue_needs, extra_column_names
from hifrac.galaxies.line import flux_from_log_mhi
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.progress import notes
from hifrac.surveys.join import first_rows, galaxy_numbers
from hifrac.surveys.own import StatedDepth, describe_survey, own_survey
from hifrac.surveys.survey import Survey
from hifrac.tables.memory import Catalog
from hifrac.validation.leaks import only_detections_have

MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class OwnCatalog:
    survey: Survey
    reading: ColumnReading

    def record(self) -> dict[str, Any]:
        """What a model file keeps of it. The hash is of the numbers read, whatever format they came in."""
        digest = hashlib.sha256()
        measurements = self.survey.measurements
        optical = to_inputs(replace(measurements.without_hi(), hi_is_at_our_distance=False))
        hi = measurements.hi
        # This order, and the closing column of ones, give a catalogue the hash that earlier model files hold for it.
        for values in (
            *optical.values(),
            hi.log_mass.value,
            hi.log_mass.error,
            hi.log_limit,
            np.ones(len(measurements)),
        ):
            digest.update(np.ascontiguousarray(values).data)
        return {
            "name": self.survey.name,
            "sha256": digest.hexdigest(),
            "columns": self.reading.describe(),
            "n_rows_used": int(self.survey.scored.sum()),
            "detections_only": self.survey.detections_only,
        }


def read_catalog(
    catalog: Catalog, number: int, depth: StatedDepth, names: Sequence[str], options: ReadingOptions = NO_OPTIONS
) -> OwnCatalog:
    """One catalogue, for a model that takes the features `names`."""
    need = (*catalogue_needs(names), "hi")
    loaded = load_catalog(catalog, options, raw=extra_column_names(names), need=need, most_rows=MOST_ROWS)
    survey = own_survey(loaded, f"table {number}", depth, [name for name in SCALE_FEATURES if name in names])
    if not survey.scored.any():
        raise HifracError(f"No row of {survey.name} has both HI data and the inputs for a prediction.")
    notes.info("%s", describe_survey(survey))
    return OwnCatalog(survey, loaded.reading)


def _sample_of(survey: Survey, rows: np.ndarray, names: tuple[str, ...]) -> TrainingSample:
    sample = survey.sample(rows, names)
    for name, feature in zip(names, sample.values, strict=True):
        if only_detections_have(feature, sample.seen.detected):
            notes.info("%s: %s is left out, since only detections have it.", survey.name, name)
            feature[:] = np.nan
    return sample


@dataclass(frozen=True)
class Joined:
    """`groups` gives one number to rows that may be one galaxy, and so must not be split up."""

    sample: TrainingSample
    groups: np.ndarray
    colour: np.ndarray
    r50_kpc: np.ndarray
    redshift: np.ndarray


def _precedence(survey: Survey) -> float:
    """Detections-only catalogues go last, deepest first: ahead of a deeper one, they would skim off its brightest."""
    if not survey.detections_only:
        return -np.inf
    galaxies = survey.galaxies
    fluxes = flux_from_log_mhi(galaxies.log_mhi_limit, galaxies.distance_mpc, galaxies.redshift)[survey.scored]
    return float(np.median(np.nan_to_num(fluxes, nan=np.inf)))


def join(surveys: Sequence[Survey], names: tuple[str, ...]) -> Joined:
    """A galaxy takes its row from the first catalogue that looked at it, whatever that found."""
    surveys = sorted(surveys, key=_precedence)
    chosen = first_rows(galaxy_numbers(surveys), [survey.scored for survey in surveys])
    parts, properties = [], []
    for survey, rows in zip(surveys, chosen, strict=True):
        galaxies = survey.galaxies
        if n_repeats := int(survey.scored.sum()) - len(rows):
            notes.info("%s: %s rows repeat an earlier galaxy, and are left out.", survey.name, f"{n_repeats:,}")
        if len(surveys) > 1 and np.isnan(galaxies.ra).all():
            notes.info("%s has no positions, so only identical inputs show that a galaxy is repeated.", survey.name)
        parts.append(_sample_of(survey, rows, names))
        properties.append(np.array([galaxies.colour, galaxies.r50_kpc, galaxies.redshift])[:, rows])
    sample = TrainingSample.concatenate(parts)
    physical = np.nan_to_num(sample.values[[not name.startswith(EXTRA_COLUMN_PREFIX) for name in names]], nan=np.inf)
    rows_as_bytes = np.ascontiguousarray(physical.T).view(f"V{physical.itemsize * len(physical)}").ravel()
    return Joined(sample, np.unique(rows_as_bytes, return_inverse=True)[1], *np.concatenate(properties, axis=1))
