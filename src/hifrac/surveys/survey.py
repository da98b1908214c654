"""An HI survey in memory: its measurements, and what it saw of each galaxy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.catalogues.loading import load_catalog
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import Galaxies, derive
from hifrac.galaxies.measurements import Measurements
from hifrac.models.likelihood import outcomes
from hifrac.tables.memory import Catalog


@dataclass(frozen=True)
class Survey:
    """`measurements` holds the optical data, and the HI masses and limits at our distance.

    A row is a detection where it has a mass. A row with neither that nor a limit has no HI data.
    """

    name: str
    measurements: Measurements
    softness_dex: np.ndarray | float  # of the limit
    scored: np.ndarray  # the rows that are fit to test a model on
    detections_only: bool = False

    def __len__(self) -> int:
        return len(self.scored)

    @cached_property
    def galaxies(self) -> Galaxies:
        return derive(self.measurements)

    @property
    def has_hi(self) -> np.ndarray:
        return np.isfinite(self.galaxies.log_mhi) | np.isfinite(self.galaxies.log_mhi_limit)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The measurements under hifrac's input names."""
        return to_inputs(self.measurements)

    def rows(self, chosen: slice | np.ndarray) -> Measurements:
        return self.measurements[chosen]

    def sample(self, rows: np.ndarray, names: tuple[str, ...]) -> TrainingSample:
        """These rows with these features, ready for fitting."""
        galaxies, softness = self.galaxies, np.broadcast_to(self.softness_dex, len(self))
        values, errors = (matrix[:, rows] for matrix in galaxies.feature_matrices(names))
        values[np.isinf(values)] = np.nan
        log_mhi, error, limit = galaxies.log_mhi[rows], galaxies.log_mhi_err[rows], galaxies.log_mhi_limit[rows]
        seen = outcomes(log_mhi, error, limit, softness[rows], self.detections_only)
        return TrainingSample(names, values, errors, galaxies.log_mstar[rows], seen, np.full(len(rows), self.name))


def read_survey(catalog: Catalog, raw: tuple[str, ...] = ()) -> Measurements:
    """A survey's measurements, read just as a user's copy of it would be."""
    return load_catalog(catalog, raw=raw, quiet=True).measurements


def with_hi(measurements: Measurements, log_mhi: np.ndarray, error: Any, limit: np.ndarray) -> Measurements:
    """Return the measurements with these HI data, which are at our distance, in place of any that they had.

    The new values are held to the same ranges as a table's. `error` may be one number, and only detections keep it.
    """
    error = np.where(np.isfinite(log_mhi), np.asarray(error, np.result_type(error, log_mhi)), np.nan)
    hi = to_measurements({"log_mhi": log_mhi, "log_mhi_err": error, "log_mhi_limit": limit}).hi
    return replace(measurements, hi=hi, hi_is_at_our_distance=True)
