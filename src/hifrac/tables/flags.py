"""Flags that are bits while a command works, and words in its output."""

from collections import Counter
from enum import IntFlag
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa

from hifrac.tables.arrays import Column
from hifrac.tables.new_columns import words
from hifrac.tables.numbers import trimmed


class Flags(IntFlag):
    """Each member is `NAME = meaning`, or `NAME = meaning, True` if it bars a row. NAME in lower case is its word.

    An array of flags is uint32, so a class holds up to 32.
    """

    meaning: str
    bars: bool

    def __new__(cls, meaning: str, bars: bool = False) -> Self:
        flag = int.__new__(cls, 1 << len(cls.__members__))
        flag._value_, flag.meaning, flag.bars = int(flag), meaning, bars
        return flag

    @property
    def word(self) -> str:
        return str(self.name).lower()

    def where(self, rows: np.ndarray) -> np.ndarray:
        """Bits to combine with `|`."""
        return np.multiply(rows, np.uint32(self), dtype=np.uint32)

    def within(self, bits: np.ndarray) -> np.ndarray:
        """The rows that have this flag, or any of these."""
        return bits & np.uint32(self) != 0

    @classmethod
    def barred(cls, bits: np.ndarray) -> np.ndarray:
        return bits & _barring_bits(cls) != 0

    @classmethod
    def as_words(cls, bits: np.ndarray) -> pa.DictionaryArray:
        """Each row's words, with spaces between."""
        distinct = pa.array(bits).dictionary_encode()
        texts = [" ".join(flag.word for flag in cls if value & flag) for value in distinct.dictionary.to_pylist()]
        return words(distinct.indices.to_numpy(), texts)

    @classmethod
    def from_words(cls, column: Column) -> np.ndarray:
        """The inverse, passing over any word that is not one of these."""
        distinct = trimmed(column).fill_null("").dictionary_encode()
        bits = [sum(flag for flag in cls if flag.word in text.split()) for text in distinct.dictionary.to_pylist()]
        return np.array(bits, np.uint32)[distinct.indices.to_numpy()]


@cache
def _barring_bits(flags: type[Flags]) -> np.uint32:
    return np.uint32(sum(flag for flag in flags if flag.bars))


def count_words(column: pa.Array | pa.ChunkedArray) -> Counter[str]:
    """How many rows of a column of flags carry each word."""
    counts = Counter[str]()
    for entry in column.value_counts().to_pylist():
        counts.update(dict.fromkeys(entry["values"].split(), entry["counts"]))
    return counts
