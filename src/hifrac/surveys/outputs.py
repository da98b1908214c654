"""The columns that `match` appends: the latest match's, the best of all surveys, and each survey's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hifrac.catalogues.hi_columns import (
    ALFALFA,
    ALFALFA_MARKER,
    CATALOG_MARKER,
    DISTANCE_PART,
    HI_PARTS,
    OWN,
    SURVEY_COLUMN,
    markers_in,
    survey_column,
    surveys_in,
)
from hifrac.cosmology import H0
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.counterparts import Counterparts, MatchFlag
from hifrac.surveys.hi_records import CombinedHi, HiRecord, Status
from hifrac.tables.new_columns import OutputColumn, OutputColumns, as_labels


@dataclass(frozen=True)
class Matched:
    """`latest` is the result of this match: an `AlfalfaMatch` or `Counterparts`."""

    latest: Any
    repeats: np.ndarray
    records: dict[str, HiRecord]
    best: CombinedHi


def _assumed_distances(record: HiRecord) -> np.ndarray | None:
    distance_mpc = np.where(record.has_value, record.distance_mpc, np.nan)
    return distance_mpc if np.isfinite(distance_mpc).any() else None


def _catalog_status(found: HiRecord | Counterparts) -> pa.Array:
    codes = np.where(found.detected, 2, found.source != NO_MATCH)
    return as_labels(codes, ("unmatched", "undetected", "detected"))


def _where_matched(values: np.ndarray, source: np.ndarray) -> pa.Array:
    return pa.array(values, mask=source == NO_MATCH)


_MASS = f"Measured log10(M_HI/Msun), at the galaxy's distance for H0 = {H0:g}"
_ERROR = "1-sigma error on the mass in dex, at a fixed distance"
_LIMIT = "log10(M_HI/Msun) at which the galaxy had an even chance of being detected"
_STATUS = "detected, undetected or unmatched in the HI catalogue"
_ROW = "Row of the galaxy's source in the HI catalogue, from 0"
_FLAGS = "Why the match needs care; empty when all is well"

_SHARED: list[OutputColumn[Matched]] = [
    OutputColumn("match_probability", "Probability that the HI source is this galaxy's",
                 lambda rows: rows.latest.probability, pa.float64(), main=r"$P_{\rm match}$"),
    OutputColumn("log_mhi", _MASS, lambda rows: rows.best.record.log_mhi, pa.float64(),
                 main=r"$\log(M_{\rm HI}/M_\odot)$"),
    OutputColumn("log_mhi_err", _ERROR, lambda rows: rows.best.record.log_mhi_err, pa.float64(), main="Error"),
    OutputColumn("log_mhi_limit", f"{_LIMIT}, in the deepest survey",
                 lambda rows: rows.best.record.log_mhi_limit, pa.float64(), main="Limit"),
    OutputColumn(SURVEY_COLUMN, "The survey that log_mhi is from or, without one, log_mhi_limit",
                 lambda rows: as_labels(rows.best.survey, [*rows.best.names, ""]), pa.string()),
    OutputColumn("match_flags", _FLAGS,
                 lambda rows: MatchFlag.as_words(rows.latest.flags | MatchFlag.DUPLICATE.where(rows.repeats)),
                 pa.string(), main="Flags"),
]  # fmt: skip
ALFALFA_COLUMNS = OutputColumns[Matched](ALFALFA_MARKER, [
    OutputColumn(ALFALFA_MARKER, "detected, undetected or unobserved by ALFALFA",
                 lambda rows: as_labels(rows.latest.status, [status.name.lower() for status in Status]), pa.string(),
                 main="Status"),
    OutputColumn("alfalfa_agc", "AGC number of the galaxy's source in ALFALFA's alpha.100 catalogue",
                 lambda rows: _where_matched(rows.latest.agc, rows.latest.source), pa.int64(), beside=ALFALFA_MARKER,
                 main="AGC"),
    *_SHARED,
])  # fmt: skip
HI_CATALOG_COLUMNS = OutputColumns[Matched](CATALOG_MARKER, [
    OutputColumn(CATALOG_MARKER, _STATUS, lambda rows: _catalog_status(rows.latest), pa.string(), main="Status"),
    OutputColumn("hi_row", _ROW, lambda rows: _where_matched(rows.latest.source, rows.latest.source), pa.int64(),
                 beside=CATALOG_MARKER),
    *_SHARED,
])  # fmt: skip

# Each survey's columns: a description, a type, and the values from its record.
_PARTS: dict[str, tuple[str, pa.DataType, Callable[[HiRecord], Any]]] = {
    "status": (_STATUS, pa.string(), _catalog_status),
    "row": (_ROW, pa.int64(), lambda record: _where_matched(record.source, record.source)),
    "log_mhi": (_MASS, pa.float64(), lambda record: record.log_mhi),
    "log_mhi_err": (_ERROR, pa.float64(), lambda record: record.log_mhi_err),
    "log_mhi_limit": (_LIMIT, pa.float64(), lambda record: record.log_mhi_limit),
    "flags": (_FLAGS, pa.string(), lambda record: MatchFlag.as_words(record.flags)),
    DISTANCE_PART: ("Luminosity distance in Mpc that its masses and limits assume", pa.float64(), _assumed_distances),
}


def _survey_column(survey: str, part: str) -> OutputColumn[Matched]:
    description, kind, values = _PARTS[part]
    name = survey_column(survey, part)
    return OutputColumn(name, f"{survey}: {description}", lambda rows: values(rows.records[survey]), kind, beside=name)


def _parts_of(survey: str, record: HiRecord) -> Sequence[str]:
    if survey in (OWN, ALFALFA):
        return HI_PARTS if survey == OWN else (*HI_PARTS, "flags")
    # Another catalogue has limits only if it states them, or the user has added them.
    parts = ("status", "row", *HI_PARTS, "flags")
    return [part for part in parts if part != "log_mhi_limit" or np.isfinite(record.log_mhi_limit).any()]


def match_columns(
    latest: OutputColumns[Matched], records: Mapping[str, HiRecord], existing: Sequence[str]
) -> OutputColumns:
    """`latest`, followed by each survey's own columns, for a table that has the columns `existing`.

    A lone survey needs only its distances, since the shared columns are its own.
    """
    listed = records if len(records) > 1 or surveys_in(existing) else {}
    own = [_survey_column(survey, part) for survey, record in listed.items() for part in _parts_of(survey, record)]
    own += [_survey_column(survey, DISTANCE_PART) for survey in records]
    # An earlier match of either kind wrote the shared columns, whose values live on in its survey's.
    marker = next(iter(markers_in(existing)), latest.marker)
    return replace(latest, marker=marker, columns=[*latest.columns, *own])
