"""Sums of HI over groups of galaxies, one for each joint draw."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hifrac.galaxies.flags import Flag
from hifrac.totals.draws import linear_masses
from hifrac.totals.knowledge import HIPosterior


class Basis(IntEnum):
    """What a row's HI rests on. The first three are counted; the rest are shown apart."""

    MEASURED = 0
    LIMITED = 1
    PREDICTED = 2
    OUT_OF_DOMAIN = 3
    NO_PREDICTION = 4
    NO_WEIGHT = 5
    DUPLICATE = 6


def basis_of(known: HIPosterior, weights: np.ndarray) -> np.ndarray:
    cases = {
        Basis.DUPLICATE: known.repeats,
        Basis.NO_WEIGHT: np.isnan(weights),
        Basis.MEASURED: known.measured,
        Basis.NO_PREDICTION: ~known.known,
        Basis.OUT_OF_DOMAIN: Flag.OUT_OF_DOMAIN.within(known.flags),
        Basis.LIMITED: known.limited,
    }
    return np.select(list(cases.values()), list(cases), Basis.PREDICTED)


class Sums(NamedTuple):
    """Shaped (groups, draws). Gas fractions are over rows with a stellar mass."""

    mass: np.ndarray
    weighted_mass: np.ndarray
    squared_weighted_mass: np.ndarray  # 0 unless the galaxies are a sample of a larger volume
    gas_fraction: np.ndarray
    log_gas_fraction: np.ndarray
    gas_rich: np.ndarray


@dataclass(frozen=True)
class Membership:
    """Of a chunk's galaxies, shaped (galaxies, groupings): their groups, and whether their HI enters the sums."""

    groups: np.ndarray
    summed: np.ndarray
    n_groups: int

    def counts(self, basis: np.ndarray) -> np.ndarray:
        """Shaped (groups, Basis)."""
        cells = self.groups * len(Basis) + basis[:, None]
        return np.bincount(cells.ravel(), minlength=self.n_groups * len(Basis)).reshape(-1, len(Basis))

    def total(self, rows: np.ndarray, factors: np.ndarray) -> sparse.csc_array:
        """The matrix that sums these rows' values, times `factors`, in each group. A factor of NaN counts as 0."""
        entries = (self.summed[rows] * np.nan_to_num(factors)[:, None]).astype(np.float32)
        starts = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(entries.shape[1])
        return sparse.csc_array((entries.ravel(), self.groups[rows].ravel(), starts), (self.n_groups, len(rows)))


def add_up(
    known: HIPosterior,
    rows: np.ndarray,
    draws: np.ndarray,
    weights: np.ndarray,
    members: Membership,
    log_gas_rich: float,
    is_sampled: bool = False,
) -> Sums:
    """`draws` and `weights` are of `rows`."""
    log_mstar, masses = known.galaxies.log_mstar[rows], linear_masses(known, draws, rows)
    log_gs = draws - np.nan_to_num(log_mstar).astype(np.float32)[:, None]
    with_mstar, mass = members.total(rows, weights + 0 * log_mstar), members.total(rows, np.ones(len(rows))) @ masses
    return Sums(
        mass,
        mass if (weights == 1).all() else members.total(rows, weights) @ masses,
        members.total(rows, weights**2) @ masses**2 if is_sampled else np.zeros_like(mass),
        members.total(rows, weights / 10**log_mstar) @ masses,
        with_mstar @ log_gs,
        with_mstar @ (log_gs > log_gas_rich).astype(np.float32),
    )
