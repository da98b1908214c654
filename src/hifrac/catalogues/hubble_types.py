"""Morphological types in words, as de Vaucouleurs's numerical stage T."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from hifrac.catalogues.terms import Cache, Cells
from hifrac.tables.arrow import ArrowRows, single_chunk, to_numpy
from hifrac.tables.numbers import mark_sentinels, parse_numbers, trimmed

_SPIRALS = ("a", "a[-/]?b", "b", "b[-/]?c", "c", "c[-/]?d", "d", "d[-/]?m", "m")
_STAGES = {
    r"cE\d?": -6,
    r"[dc]?E\+?\d?(-\d)?(,?N)?|cD|(?i:elliptical)": -5,
    r"E\d?[-/]S0|S0-": -3,
    r"d?S0[0123+]?(,?N)?|d?Sph|(?i:lenticular)": -2,
    r"S0[-/]?S?a": 0,
    **{f"S{stage}": t for t, stage in enumerate(_SPIRALS, 1)},
    r"d?I(m|rr?)?|BCD|(?i:irr|irregular)": 10,
}  # fmt: skip
_LUMINOSITY_CLASS = re.compile(r"(?<=[a-dm])[IV]+([-/.][IV\d]+)?$")
_NO_STAGE = re.compile(r";.*|HII|\([^)]*\)|(?<=[SI])(AB|A|B)|(?i:pec|edge-on|\bsp\b)|[\s:^]|(?<=[a-z0-9])\?")


@lru_cache(maxsize=4096)
def stage_of(word: str) -> float:
    """NaN where the stage is not given, as in `S?` and `E?`. Bars, rings and peculiarities are passed over."""
    plain = _LUMINOSITY_CLASS.sub("", _NO_STAGE.sub("", word))
    return next((t for pattern, t in _STAGES.items() if re.fullmatch(pattern, plain)), np.nan)


@dataclass(frozen=True)
class HubbleTypes(Cells):
    """A column of text, whose cells are types or their numbers."""

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        distinct = pc.dictionary_encode(single_chunk(rows[self.name]))
        words = trimmed(distinct.dictionary).fill_null("").to_pylist()
        stages = np.array([*map(stage_of, words), np.nan])[to_numpy(distinct.indices.cast("int64"), len(words))]
        numbers = mark_sentinels(parse_numbers(rows[self.name], self.decimal_mark))
        return np.where(np.isfinite(numbers), numbers, stages)
