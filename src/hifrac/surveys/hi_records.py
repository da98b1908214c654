"""What each HI survey saw of a table's rows, and the two rules that make one record of several."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from hifrac.catalogues.hi_columns import ALFALFA, HI_PARTS, OWN
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.counterparts import MatchFlag

# A survey with a mass for this share of the rows has looked at all of them.
NEARLY_ALL = 0.99
SAME_DISTANCE_DEX = 1e-4


class Status(IntEnum):
    """Each name, in lower case, is a value of the `alfalfa_status` column."""

    UNOBSERVED = 0
    UNDETECTED = 1
    DETECTED = 2


@dataclass(frozen=True)
class HiRecord:
    """One entry a row. Masses are at our distance, and NaN where there is none."""

    log_mhi: np.ndarray
    log_mhi_err: np.ndarray
    log_mhi_limit: np.ndarray  # a detection may have one too: the survey's threshold there
    detected: np.ndarray  # a few detections have no usable mass
    source: np.ndarray  # row of the HI catalogue, or NO_MATCH
    flags: np.ndarray  # bits of MatchFlag
    distance_mpc: np.ndarray  # that the masses assume; NaN where that is unknown

    @classmethod
    def of(cls, log_mhi: np.ndarray, log_mhi_err: np.ndarray, log_mhi_limit: np.ndarray) -> "HiRecord":
        """Values that came from no match."""
        nowhere, no_flags = np.full(len(log_mhi), NO_MATCH), np.zeros(len(log_mhi), np.uint32)
        return cls(
            log_mhi, log_mhi_err, log_mhi_limit, np.isfinite(log_mhi), nowhere, no_flags, np.full(len(log_mhi), np.nan)
        )

    @classmethod
    def blank(cls, n_rows: int) -> "HiRecord":
        return cls.of(*np.full((len(HI_PARTS), n_rows), np.nan))

    def moved_to(self, distance_mpc: np.ndarray) -> "HiRecord":
        """A row stays as it is unless both distances are known."""
        shift = self.shift_dex(distance_mpc)
        return replace(
            self,
            log_mhi=self.log_mhi + shift,
            log_mhi_limit=self.log_mhi_limit + shift,
            distance_mpc=np.where(shift == 0, self.distance_mpc, distance_mpc),
        )

    def shift_dex(self, distance_mpc: np.ndarray) -> np.ndarray:
        shift = 2 * np.log10(distance_mpc / np.where(self.distance_mpc > 0, self.distance_mpc, np.nan))
        return np.where(abs(shift) > SAME_DISTANCE_DEX, shift, 0)

    @property
    def measured(self) -> np.ndarray:
        return np.isfinite(self.log_mhi)

    @property
    def has_value(self) -> np.ndarray:
        return self.measured | np.isfinite(self.log_mhi_limit)


@dataclass(frozen=True)
class CombinedHi:
    record: HiRecord
    names: list[str]
    survey: np.ndarray  # that each row takes its HI from: an index of `names`, or their number for none

    def is_from(self, name: str) -> np.ndarray:
        return self.survey == self.names.index(name) if name in self.names else np.zeros(len(self.survey), bool)


def in_order(records: Mapping[str, HiRecord]) -> dict[str, HiRecord]:
    """The table's own HI, ALFALFA's, and then other catalogues' by name, whichever was matched first."""
    return {name: records[name] for name in sorted(records, key=lambda name: (name != OWN, name != ALFALFA, name))}


def best_of(records: Mapping[str, HiRecord], n_rows: int) -> CombinedHi:
    """The first detection that is neither confused nor doubtful, or else the first of any kind; and the deepest limit.

    It uses every outcome, so it suits planning and summing, and would bias a fit or a score.
    """
    if len(records) == 1:
        (only,) = records.values()
        return CombinedHi(only, list(records), np.where(only.has_value, np.int32(0), np.int32(1)))
    records = in_order(records)
    limit, detected = np.full(n_rows, np.nan), np.zeros(n_rows, bool)
    for record in records.values():
        limit, detected = np.fmin(limit, record.log_mhi_limit), detected | record.detected
    unsure = MatchFlag.CONFUSED | MatchFlag.DOUBTFUL
    best = _first(
        records,
        n_rows,
        [record.measured & ~unsure.within(record.flags) for record in records.values()],
        [record.measured for record in records.values()],
        [record.log_mhi_limit == limit for record in records.values()],
    )
    return replace(best, record=replace(best.record, log_mhi_limit=limit, detected=detected))


def first_to_look(records: Mapping[str, HiRecord], n_rows: int) -> CombinedHi:
    """Each row's result in the first survey that looked at it, whatever that found, with that survey's own limit.

    A list of detections does not say where it looked, so it is used only if no survey does.
    """
    telling = {name: record for name, record in records.items() if _says_where_it_looked(name, record)}
    records = in_order(telling or records)
    looked = [record.has_value & ~MatchFlag.DETECTIONS_ONLY.within(record.flags) for record in records.values()]
    return _first(records, n_rows, looked)


def _says_where_it_looked(name: str, record: HiRecord) -> bool:
    limited = np.isfinite(record.log_mhi_limit)
    if name == ALFALFA:
        return bool(limited.any())
    return bool((limited & ~record.measured).any() or record.measured.sum() >= NEARLY_ALL * len(limited))


def _first(records: Mapping[str, HiRecord], n_rows: int, *rounds: list[np.ndarray]) -> CombinedHi:
    """Each round has every survey's qualifying rows. A row goes to the first survey of its earliest round."""
    survey, chosen = np.full(n_rows, len(records), np.int32), HiRecord.blank(n_rows)
    for qualifying in reversed(rounds):
        for index, rows in reversed([*enumerate(qualifying)]):
            np.copyto(survey, index, where=rows)
    for index, record in enumerate(records.values()):
        for part, values in vars(chosen).items():
            np.copyto(values, getattr(record, part), where=survey == index)
    return CombinedHi(chosen, list(records), survey)
