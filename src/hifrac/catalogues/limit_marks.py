"""Columns beside an HI mass that mark its upper limits: what their names and their cells say."""

import re
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hifrac.catalogues.header import simplified
from hifrac.catalogues.terms import Cache, Cells
from hifrac.tables import units
from hifrac.tables.arrow import ArrowRows, to_numpy
from hifrac.tables.numbers import matches, trimmed, without_missing


class Sense(Enum):
    """What a column's name says that a yes means."""

    LIMIT = auto()
    DETECTED = auto()
    UNSTATED = auto()


class Mark(IntEnum):
    OTHER = auto()
    BLANK = auto()
    YES = auto()
    NO = auto()
    LIMIT = auto()
    DETECTED = auto()


_LIMIT = r"(u|up|upper)[ _-]?lim(it)?|lim(it)?|ul|(non?|not|un)[ _-]?det(ect(ed|ion)?)?|censored"
_DETECTED = r"det(ect(ed|ion)?)?"
_WORDS = {
    Mark.BLANK: "",
    Mark.YES: r"1(\.0*)?|t|true|y|yes",
    Mark.NO: r"0(\.0*)?|f|false|n|no",
    Mark.LIMIT: rf"<=?|≤|u|upper|nd|{_LIMIT}",
    Mark.DETECTED: rf"=|d|measured|{_DETECTED}",
}
_HI = "(log10|log|lg)?(m|mass)?(hi|h1|21cm)(mass)?"


@dataclass(frozen=True)
class Marks(Cells):
    """Each cell's `Mark`."""

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        distinct = pc.dictionary_encode(trimmed(rows[self.name]).fill_null(""))
        words = without_missing(distinct.dictionary).fill_null("")
        marks = np.select([matches(words, f"(?i)^({known})$") for known in _WORDS.values()], [*_WORDS], Mark.OTHER)
        return marks.astype(float)[to_numpy(distinct.indices)]


@lru_cache(maxsize=4096)
def subject_and_sense(name: str, mass_name: str) -> tuple[str, Sense | None]:
    """The part of a name that means HI, if any, and what the rest means; None unless it is such a column."""
    plain = simplified(units.split_unit(name)[0])
    own = re.escape(simplified(units.split_unit(mass_name)[0]))
    subject = found[0] if (found := re.search(_HI, plain) or re.search(f"^{own}|{own}$", plain)) else ""
    rest = plain.replace(subject, "", 1)
    for sense, word in ((Sense.LIMIT, _LIMIT), (Sense.DETECTED, _DETECTED)):
        if re.fullmatch(f"(flag|is|f)?({word})s?(flag)?", rest):
            return subject, sense
    return subject, Sense.UNSTATED if rest == "flag" or (subject and rest in ("f", "status")) else None


def is_limit(marks: np.ndarray, yes: np.ndarray, no: np.ndarray, blank: np.ndarray, other: np.ndarray) -> np.ndarray:
    """1 for a limit and 0 for a detection. The other arguments are the verdicts on marks that do not say which."""
    verdicts: dict[Mark, Any] = {Mark.LIMIT: 1, Mark.DETECTED: 0, Mark.YES: yes, Mark.NO: no, Mark.BLANK: blank}
    return np.select([marks == mark for mark in verdicts], [*verdicts.values()], other)
