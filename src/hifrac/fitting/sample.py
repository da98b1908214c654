"""The training sample: galaxies' features, with what a survey reported of their HI.

Commands that fit nothing use this record too, so it must not import the training loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from hifrac.models.likelihood import HiOutcomes

# The detection floor is measured in bins of log M*, from the most massive down.
FLOOR_BIN_DEX = 0.5
FLOOR_BIN_CENTRES = np.arange(12.0, 4.9, -FLOOR_BIN_DEX)
# So many galaxies of a bin must reach the floor, so that a few unusually deep observations cannot set it.
GALAXIES_AT_FLOOR = 10


@dataclass(frozen=True)
class TrainingSample:
    """Galaxies that are ready for fitting. Index it with a mask, a slice or row numbers to select some of them.

    Attributes
    ----------
    names
        The features' names.
    values, errors
        The features and their errors, shaped (features, galaxies), in the order of `names`. A missing value is NaN.
    log_mstar
        The stellar masses, in log10 M☉, shaped (galaxies,).
    outcomes
        Each galaxy's HI measurement or limit, as the likelihood takes it.
    survey
        The name of the survey that each galaxy's HI data come from, shaped (galaxies,).
    """

    names: tuple[str, ...]
    values: np.ndarray
    errors: np.ndarray
    log_mstar: np.ndarray
    outcomes: HiOutcomes
    survey: np.ndarray

    def __len__(self) -> int:
        return len(self.survey)

    def __getitem__(self, rows: Any) -> "TrainingSample":
        return _map_arrays(lambda array: array[..., rows], self)

    def with_features(self, names: Sequence[str]) -> "TrainingSample":
        """Return the same galaxies with only these features, in this order."""
        indices = [self.names.index(name) for name in names]
        return replace(self, names=tuple(names), values=self.values[indices], errors=self.errors[indices])

    @staticmethod
    def concatenate(samples: Sequence["TrainingSample"]) -> "TrainingSample":
        """Return the galaxies of several samples, which must have the same features."""
        return _map_arrays(lambda *arrays: np.concatenate(arrays, axis=-1), *samples)


def _map_arrays(function: Callable[..., np.ndarray], *samples: TrainingSample) -> TrainingSample:
    """Return a sample in which each array is `function` of the samples' corresponding arrays."""
    arrays = [(sample.values, sample.errors, sample.log_mstar, sample.outcomes, sample.survey) for sample in samples]
    return TrainingSample(samples[0].names, *jax.tree.map(function, *arrays))


def detection_floor(sample: TrainingSample) -> tuple[tuple[float, float], ...]:
    """Return the least HI mass that the sample's surveys reach, as (log M*, log M_HI) knots in order of stellar mass.

    In each bin of stellar mass, the floor is the lowest HI mass that GALAXIES_AT_FLOOR measurements or limits reach,
    and is never above the floor of a more massive bin. A bin with fewer than twice that many galaxies has no knot.
    """
    mass_or_limit = np.where(sample.outcomes.detected, sample.outcomes.log_mhi, sample.outcomes.threshold)
    knots = []
    floor = np.inf
    for centre in FLOOR_BIN_CENTRES:
        in_bin = np.sort(mass_or_limit[abs(sample.log_mstar - centre) <= FLOOR_BIN_DEX / 2])
        if len(in_bin) >= 2 * GALAXIES_AT_FLOOR:
            floor = min(floor, round(float(in_bin[GALAXIES_AT_FLOOR - 1]), 2))
            knots.append((float(centre), floor))
    return tuple(reversed(knots))
