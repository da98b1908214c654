"""Galaxies with their features and what a survey saw of their HI, ready for fitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from hifrac.models.likelihood import HiOutcomes


@dataclass(frozen=True)
class TrainingSample:
    """`values` and `errors` are (features, galaxies), in the order of `names`; the rest have one entry a galaxy.

    `survey` names where each row's HI data come from.
    """

    names: tuple[str, ...]
    values: np.ndarray
    errors: np.ndarray
    log_mstar: np.ndarray
    seen: HiOutcomes
    survey: np.ndarray

    def __len__(self) -> int:
        return len(self.survey)

    def _arrays(self) -> tuple:
        return self.values, self.errors, self.log_mstar, self.seen, self.survey

    def __getitem__(self, rows: Any) -> "TrainingSample":
        return TrainingSample(self.names, *jax.tree.map(lambda array: array[..., rows], self._arrays()))

    def with_features(self, names: Sequence[str]) -> "TrainingSample":
        chosen = [self.names.index(name) for name in names]
        return TrainingSample(tuple(names), self.values[chosen], self.errors[chosen], *self._arrays()[2:])

    @classmethod
    def concatenate(cls, samples: Sequence["TrainingSample"]) -> "TrainingSample":
        parts = (sample._arrays() for sample in samples)
        return cls(samples[0].names, *jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *parts))


def detection_floor(sample: TrainingSample, least_rows: int = 10) -> tuple[tuple[float, float], ...]:
    """(log M*, log M_HI) knots: the least mass that `least_rows` measurements or limits reach, at each M*."""
    depths = np.where(sample.seen.detected, sample.seen.log_mhi, sample.seen.threshold)
    knots, floor = [], np.inf
    for centre in np.arange(12.0, 4.9, -0.5):
        here = np.sort(depths[abs(sample.log_mstar - centre) <= 0.25])
        if len(here) >= 2 * least_rows:
            floor = min(floor, round(float(here[least_rows - 1]), 2))
            knots.append((float(centre), floor))
    return tuple(reversed(knots))
