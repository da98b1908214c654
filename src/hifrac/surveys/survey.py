"""An HI survey in memory: its recognised columns, and what it saw of each galaxy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hifrac.catalogues.loading import load_catalog
from hifrac.catalogues.quantities import HI_IS_PLACED
from hifrac.catalogues.reading import Columns, without_hi
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.properties import Galaxies, derive
from hifrac.models.likelihood import outcomes
from hifrac.tables.memory import Catalog


@dataclass(frozen=True)
class Survey:
    """`columns` holds the optical inputs and `log_mhi`, `log_mhi_err` and `log_mhi_limit`, all at our distance.

    A row is a detection where it has `log_mhi`. A row with neither that nor a limit has no HI data.
    """

    name: str
    columns: Columns
    softness_dex: np.ndarray | float  # of the limit
    scored: np.ndarray  # the rows that are fit to test a model on
    detections_only: bool = False

    def __len__(self) -> int:
        return len(self.scored)

    @cached_property
    def galaxies(self) -> Galaxies:
        return derive(self.columns)

    @property
    def has_hi(self) -> np.ndarray:
        return np.isfinite(self.galaxies.log_mhi) | np.isfinite(self.galaxies.log_mhi_limit)

    def rows(self, chosen: Any) -> Columns:
        return {name: values[chosen] for name, values in self.columns.items()}

    def sample(self, rows: np.ndarray, names: tuple[str, ...]) -> TrainingSample:
        """These rows with these features, ready for fitting."""
        galaxies, softness = self.galaxies, np.broadcast_to(self.softness_dex, len(self))
        values, errors = (matrix[:, rows] for matrix in galaxies.feature_matrices(names))
        values[np.isinf(values)] = np.nan
        log_mhi, error, limit = galaxies.log_mhi[rows], galaxies.log_mhi_err[rows], galaxies.log_mhi_limit[rows]
        seen = outcomes(log_mhi, error, limit, softness[rows], self.detections_only)
        return TrainingSample(names, values, errors, galaxies.log_mstar[rows], seen, np.full(len(rows), self.name))


def read_survey(catalog: Catalog, raw: tuple[str, ...] = ()) -> Columns:
    """A survey's columns, read just as a user's copy of it would be."""
    return load_catalog(catalog, raw=raw, quiet=True).inputs


def with_hi(columns: Columns, log_mhi: np.ndarray, error: Any, limit: np.ndarray) -> Columns:
    """The optical columns, with these HI columns, which are at our distance, in place of any that they had."""
    hi = {"log_mhi": log_mhi, "log_mhi_err": error + 0 * log_mhi, "log_mhi_limit": limit}
    return without_hi(columns) | hi | {HI_IS_PLACED: np.ones(len(log_mhi))}
