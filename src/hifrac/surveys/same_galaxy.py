"""When two rows are one galaxy: they agree in position and, where both have one, in velocity.

Two surveys may centre a galaxy differently, so between them positions agree loosely. Within one table they must agree
closely, since a real pair is listed there as two rows, and so must the brightness.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hifrac.catalogues.boundary import to_inputs
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.measurements import Measurements, Values
from hifrac.progress import notes
from hifrac.sky.crossmatch import linked_groups, links_within_table
from hifrac.sky.positions import looks_rounded
from hifrac.surveys.hi_records import HiRecord

SAME_GALAXY_KMS = 500.0
BETWEEN_SURVEYS_ARCSEC, WITHIN_A_TABLE_ARCSEC = 15.0, 2.0
SAME_BRIGHTNESS = 0.5  # in magnitudes or dex
# A position with more unlike rows than this is a placeholder, as in a simulation.
MOST_AT_ONE_POSITION = 30
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Duplicates:
    """`first` has, for each row, the row that counts for its galaxy: for most, itself."""

    first: np.ndarray

    @cached_property
    def repeats(self) -> np.ndarray:
        return self.first != np.arange(len(self.first), dtype=self.first.dtype)

    def __bool__(self) -> bool:
        return bool(self.repeats.any())

    def announce(self) -> None:
        if self:
            notes.info("Rows that repeat a galaxy: %s. Each galaxy counts once.", f"{self.repeats.sum():,}")

    def hidden(self, ra: np.ndarray) -> np.ndarray:
        """With no position for the repeats, so that no search of the sky finds a galaxy twice."""
        return np.where(self.repeats, np.nan, ra) if self else ra

    def copy_to_repeats(self, found: Any) -> None:
        """In place, in a dataclass of arrays."""
        rows = np.flatnonzero(self.repeats)
        for values in vars(found).values():
            values[rows] = values[self.first[rows]]

    def pooled(self, record: HiRecord) -> HiRecord:
        """Every row of a galaxy with the best that any of them has."""
        if not self:
            return record
        best = self._best_rows(record)
        return HiRecord(**{name: values[best] for name, values in vars(record).items()})

    def with_pooled_hi(self, measurements: Measurements) -> Measurements:
        """The same for a table's own HI data."""
        if not self:
            return measurements
        hi = measurements.hi
        stated = HiRecord.of(*map(measurements.filled, (hi.log_mass.value, hi.log_mass.error, hi.log_limit)))
        # Between a blank cell and a bad one, the bad one is kept, so that the galaxy is flagged in any order of rows.
        best = self._best_rows(stated, measurements.filled(hi.has_bad_value) != 1)
        arrays = measurements.arrays()
        return measurements.with_arrays({path: arrays[path][best] for path in arrays if path.startswith("hi.")})

    def _best_rows(self, record: HiRecord, *tie_breaks: np.ndarray) -> np.ndarray:
        """Return, for each row, the row of its galaxy with the most precise detection, or else the deepest limit."""
        rows = np.flatnonzero(np.bincount(self.first)[self.first] > 1)
        keys = ~record.measured, ~record.detected, record.log_mhi_err, record.log_mhi, record.log_mhi_limit
        best = np.arange(len(self.first))
        best[rows] = rows[_first_in_group(self.first[rows], [key[rows] for key in (*keys, *tie_breaks)])]
        return best


def find_duplicates(measurements: Measurements) -> Duplicates:
    """Among a table's rows. A row without a position, or at (0, 0), repeats no other.

    The row that counts is one with a distance, then the one with the most optical inputs, then one with HI data.
    """
    first = np.arange(len(measurements), dtype=np.int32)
    ra, dec = measurements.ra_deg.value, measurements.dec_deg.value
    if ra is None or dec is None:
        return Duplicates(first)
    links = links_within_table(np.where((ra == 0) & (dec == 0), np.nan, ra), dec, WITHIN_A_TABLE_ARCSEC)
    if not links.size:
        return Duplicates(first)
    is_linked = np.zeros(len(first), bool)
    is_linked[links] = True
    rows = np.flatnonzero(is_linked)
    one, other = np.searchsorted(rows, links)
    place = linked_groups(one, other, len(rows))
    near = measurements[rows]
    optical = near.without_hi()
    galaxy = _galaxies_at(place, optical)

    def lacks(values: Values) -> np.ndarray:
        return np.isnan(near.filled(values))

    keys = [
        lacks(near.redshift.value) & lacks(near.distance_mpc.value),
        np.isnan(_numbers(optical)).sum(axis=0),
        lacks(near.hi.log_mass.value),
        lacks(near.hi.log_limit),
        _fingerprints(near),
    ]
    first[rows] = rows[_first_in_group(galaxy, keys)]
    return Duplicates(first)


def _galaxies_at(place: np.ndarray, measurements: Measurements) -> np.ndarray:
    """A number for each row's galaxy, given one for its position."""
    _, one_of_each, kind = np.unique(_fingerprints(measurements), return_index=True, return_inverse=True)
    n_rows, n_kinds = len(place), np.bincount(place[one_of_each])
    is_placeholder, unlike = (n_kinds > MOST_AT_ONE_POSITION)[place], _are_unlike(place, measurements)[place]
    # Two rows may be one galaxy though a third at their position is another.
    crowded = unlike & (n_kinds > 2)[place] & ~is_placeholder
    if crowded.any():
        one, other = _like_pairs(one_of_each[crowded[one_of_each]], place, measurements)
        linked = linked_groups(kind[one], kind[other], len(one_of_each))[kind]
        place = np.unique(np.where(crowded, n_rows + linked, place), return_inverse=True)[1]
        unlike = _are_unlike(place, measurements)[place]
    return np.select([is_placeholder, unlike], [np.arange(n_rows), n_rows + kind], 2 * n_rows + place)


def _like_pairs(rows: np.ndarray, place: np.ndarray, measurements: Measurements) -> np.ndarray:
    """Every two of `rows` that share a place and agree, as an array shaped (2, pairs)."""
    rows, found = rows[np.argsort(place[rows])], [np.empty((2, 0), int)]
    for step in range(1, np.bincount(place[rows]).max()):
        pairs = np.array([rows[:-step], rows[step:]])[:, place[rows[:-step]] == place[rows[step:]]]
        both = measurements[pairs.ravel()]
        found.append(pairs[:, ~_are_unlike(np.tile(np.arange(pairs.shape[1]), 2), both)])
    return np.hstack(found)


def _are_unlike(place: np.ndarray, measurements: Measurements) -> np.ndarray:
    """For each place, whether its rows differ too much to be one galaxy."""
    by_place = np.argsort(place, kind="stable")
    starts = np.flatnonzero(np.diff(place[by_place], prepend=-1))

    def spread(column: Values) -> np.ndarray:
        """At each place; NaN unless two of its rows have a value."""
        values = measurements.filled(column)[by_place]
        compared = np.add.reduceat(np.isfinite(values), starts, dtype=int) > 1
        return np.where(compared, np.fmax.reduceat(values, starts) - np.fmin.reduceat(values, starts), np.nan)

    brightnesses = (
        *measurements.magnitudes.values(),
        *measurements.total_magnitudes.values(),
        *measurements.absolute_magnitudes.values(),
        measurements.log_mstar,
    )
    # One band that agrees is enough, since the faint ones are noisy.
    unlike = np.fmin.reduce([spread(brightness.value) for brightness in brightnesses]) > SAME_BRIGHTNESS
    unlike |= spread(measurements.redshift.value) * LIGHT_SPEED_KMS > SAME_GALAXY_KMS
    # Rounding gives neighbours one position, so there it takes equal values to make one galaxy.
    is_round = looks_rounded(
        measurements.filled(measurements.ra_deg.value), measurements.filled(measurements.dec_deg.value)
    )
    rounded = np.logical_and.reduceat(is_round[by_place], starts)
    return unlike | rounded & np.any([spread(column) > 0 for column in _numbers(measurements)], axis=0)


def _numbers(measurements: Measurements) -> list[np.ndarray]:
    """Return every column as float64, in a fixed order."""
    return list(to_inputs(measurements).values())


def _fingerprints(measurements: Measurements) -> np.ndarray:
    """A number that only rows with equal values share."""
    mixed = np.zeros(len(measurements), np.uint64)
    for values in _numbers(measurements):
        mixed = (mixed ^ np.nan_to_num(values, nan=np.inf).view(np.uint64)) * ODD_MULTIPLIER
        mixed ^= mixed >> np.uint64(32)
    return mixed


def _first_in_group(group: np.ndarray, keys: list[np.ndarray]) -> np.ndarray:
    """For each entry, the one of its group that sorts first by these keys, with NaN last."""
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    order = shared[np.lexsort([key[shared] for key in (*reversed(keys), group)])]
    is_first = np.diff(group[order], prepend=-1) != 0
    first = np.arange(len(group))
    first[order] = order[is_first][np.cumsum(is_first) - 1]
    return first
