"""Find the rows of one table that are the same galaxy, and pool their HI data.

Such rows agree closely in position, since a real pair of galaxies is listed as two rows too. They also agree in
velocity and in brightness, wherever both have one. `training_set.assign_galaxy_ids` has the looser rule that applies
between surveys.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hifrac.catalogues.boundary import to_inputs
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.measurements import Measurements, Values
from hifrac.progress import notes
from hifrac.sky.crossmatch import linked_groups, links_within_table
from hifrac.sky.positions import looks_rounded
from hifrac.surveys.hi_records import HIRecord

SAME_POSITION_ARCSEC = 2.0
SAME_GALAXY_KMS = 500.0
SAME_BRIGHTNESS = 0.5  # in magnitudes or dex
# A position with more different rows than this is a placeholder, as in a simulation.
MAX_ROWS_AT_ONE_POSITION = 30
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which is odd and mixes bits well


@dataclass(frozen=True)
class Duplicates:
    """Which rows of a table are one galaxy. An instance is true if any row repeats another."""

    first: np.ndarray  # for each row, the row that counts for its galaxy: for most, itself

    @cached_property
    def is_repeat(self) -> np.ndarray:
        """Whether each row is one that does not count."""
        return self.first != np.arange(len(self.first), dtype=self.first.dtype)

    def __bool__(self) -> bool:
        return bool(self.is_repeat.any())

    def announce(self) -> None:
        if self:
            notes.info("Rows that repeat a galaxy: %s. Each galaxy counts once.", f"{self.is_repeat.sum():,}")

    def ra_without_repeats(self, ra: np.ndarray) -> np.ndarray:
        """Return RA with NaN for the repeats, so that no search of the sky finds a galaxy twice."""
        return np.where(self.is_repeat, np.nan, ra) if self else ra

    def pooled(self, record: HIRecord) -> HIRecord:
        """Return the record with every row of a galaxy given the best HI that any of them has."""
        return record[self._rows_with_best_hi(record)] if self else record

    def with_pooled_hi(self, measurements: Measurements) -> Measurements:
        """Return the measurements with their own HI data pooled in the same way."""
        if not self:
            return measurements
        hi = measurements.hi
        record = HIRecord.from_masses(*map(measurements.filled, (hi.log_mass.value, hi.log_mass.error, hi.log_limit)))
        # Between a blank cell and a bad one, the bad one is kept, so that the galaxy is flagged in any order of rows.
        best = self._rows_with_best_hi(record, measurements.filled(hi.has_bad_value) != 1)
        arrays = measurements.arrays()
        return measurements.with_arrays({path: arrays[path][best] for path in arrays if path.startswith("hi.")})

    def _rows_with_best_hi(self, record: HIRecord, *tie_breaks: np.ndarray) -> np.ndarray:
        """Return, for each row, the row of its galaxy with the most precise detection, or else the deepest limit."""
        keys = [~record.has_mass, ~record.detected, record.log_mhi_err, record.log_mhi, record.log_mhi_limit]
        return _first_in_group(self.first, [*keys, *tie_breaks])


def find_duplicates(measurements: Measurements) -> Duplicates:
    """Return which of a table's rows are one galaxy. A row without a position, or at (0, 0), repeats no other."""
    first = np.arange(len(measurements), dtype=np.int32)
    ra, dec = measurements.ra_deg.value, measurements.dec_deg.value
    if ra is None or dec is None:
        return Duplicates(first)
    links = links_within_table(np.where((ra == 0) & (dec == 0), np.nan, ra), dec, SAME_POSITION_ARCSEC)
    if not links.size:
        return Duplicates(first)

    # Only the rows that share a position are looked at further.
    is_linked = np.zeros(len(first), bool)
    is_linked[links] = True
    rows = np.flatnonzero(is_linked)
    link_start, link_end = np.searchsorted(rows, links)
    position_id = linked_groups(link_start, link_end, len(rows))
    linked = measurements[rows]
    galaxy_id = _split_into_galaxies(position_id, linked.without_hi())
    first[rows] = rows[_first_in_group(galaxy_id, _precedence_keys(linked))]
    return Duplicates(first)


def _split_into_galaxies(position_id: np.ndarray, measurements: Measurements) -> np.ndarray:
    """Return an id for each row's galaxy, given one for its position.

    The rows at a position are one galaxy if they all agree. If not, each set of agreeing rows is one, and failing that
    each set of identical rows. At a placeholder, every row is a galaxy of its own.
    """
    n_rows = len(position_id)
    # Identical rows share a `values_id`, and `distinct_rows` has one row for each such id.
    _, distinct_rows, values_id = np.unique(_row_hashes(measurements), return_index=True, return_inverse=True)
    n_distinct_here = np.bincount(position_id[distinct_rows])[position_id]
    is_placeholder = n_distinct_here > MAX_ROWS_AT_ONE_POSITION
    group_id = position_id
    disagrees = _groups_disagree(group_id, measurements)[group_id]

    # Two rows may be one galaxy though a third at their position is another.
    is_crowded = disagrees & (n_distinct_here > 2) & ~is_placeholder
    if is_crowded.any():
        row_a, row_b = _agreeing_pairs(distinct_rows[is_crowded[distinct_rows]], position_id, measurements)
        subgroup_id = linked_groups(values_id[row_a], values_id[row_b], len(distinct_rows))[values_id]
        _, group_id = np.unique(np.where(is_crowded, n_rows + subgroup_id, position_id), return_inverse=True)
        disagrees = _groups_disagree(group_id, measurements)[group_id]
    # The multiples of n_rows keep the three kinds of id apart.
    return np.select([is_placeholder, disagrees], [np.arange(n_rows), n_rows + values_id], 2 * n_rows + group_id)


def _agreeing_pairs(rows: np.ndarray, position_id: np.ndarray, measurements: Measurements) -> np.ndarray:
    """Return every two of `rows` that share a position and agree, shaped (2, pairs)."""
    rows = rows[np.argsort(position_id[rows])]
    agreeing = [np.empty((2, 0), int)]
    for gap in range(1, np.bincount(position_id[rows]).max()):
        pairs = np.array([rows[:-gap], rows[gap:]])
        pairs = pairs[:, position_id[pairs[0]] == position_id[pairs[1]]]
        pair_id = np.tile(np.arange(pairs.shape[1]), 2)
        agreeing.append(pairs[:, ~_groups_disagree(pair_id, measurements[pairs.ravel()])])
    return np.hstack(agreeing)


def _groups_disagree(group_id: np.ndarray, measurements: Measurements) -> np.ndarray:
    """Return, for each group of rows, whether they differ too much to be one galaxy."""
    by_group = np.argsort(group_id, kind="stable")
    starts = np.flatnonzero(np.diff(group_id[by_group], prepend=-1))

    def spread(column: Values) -> np.ndarray:
        """Return the range of the values in each group, or NaN unless two of its rows have one."""
        values = measurements.filled(column)[by_group]
        has_two = np.add.reduceat(np.isfinite(values), starts, dtype=int) > 1
        return np.where(has_two, np.fmax.reduceat(values, starts) - np.fmin.reduceat(values, starts), np.nan)

    brightnesses = (
        *measurements.magnitudes.values(),
        *measurements.total_magnitudes.values(),
        *measurements.absolute_magnitudes.values(),
        measurements.log_mstar,
    )
    # One band that agrees is enough, since the faint ones are noisy.
    brightness_differs = np.fmin.reduce([spread(brightness.value) for brightness in brightnesses]) > SAME_BRIGHTNESS
    velocity_differs = spread(measurements.redshift.value) * LIGHT_SPEED_KMS > SAME_GALAXY_KMS
    # Rounding gives neighbours one position, so there it takes equal values to make one galaxy.
    ra = measurements.filled(measurements.ra_deg.value)
    dec = measurements.filled(measurements.dec_deg.value)
    is_rounded = np.logical_and.reduceat(looks_rounded(ra, dec)[by_group], starts)
    anything_differs = np.any([spread(column) > 0 for column in to_inputs(measurements).values()], axis=0)
    return brightness_differs | velocity_differs | (is_rounded & anything_differs)


def _precedence_keys(measurements: Measurements) -> list[np.ndarray]:
    """Return sort keys that prefer a row with a distance, then one with more optical inputs, then one with HI."""

    def lacks(values: Values) -> np.ndarray:
        return np.isnan(measurements.filled(values))

    return [
        lacks(measurements.redshift.value) & lacks(measurements.distance_mpc.value),
        np.isnan(list(to_inputs(measurements.without_hi()).values())).sum(axis=0),
        lacks(measurements.hi.log_mass.value),
        lacks(measurements.hi.log_limit),
        _row_hashes(measurements),  # This breaks ties without regard to the order of the rows.
    ]


def _row_hashes(measurements: Measurements) -> np.ndarray:
    """Return a 64-bit hash of each row's values, which only identical rows share."""
    hashes = np.zeros(len(measurements), np.uint64)
    for values in to_inputs(measurements).values():
        hashes = (hashes ^ np.nan_to_num(values, nan=np.inf).view(np.uint64)) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _first_in_group(group_id: np.ndarray, keys: list[np.ndarray]) -> np.ndarray:
    """Return, for each entry, the index of the one in its group that sorts first by these keys, with NaN last."""
    shared = np.flatnonzero(np.bincount(group_id)[group_id] > 1)
    order = shared[np.lexsort([key[shared] for key in (*reversed(keys), group_id)])]
    starts_group = np.diff(group_id[order], prepend=-1) != 0
    first = np.arange(len(group_id))
    first[order] = order[starts_group][np.cumsum(starts_group) - 1]
    return first
