"""Formulas over a table's columns, which can be evaluated on any batch, printed and pickled.

Values follow one rule throughout: NaN is absent, and +inf is a bad cell, which spreads to whatever uses it.
A formula that needs a column which the table lacks is `ABSENT`, and false.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hifrac.tables.arrow import ArrowRows
from hifrac.tables.numbers import (
    mark_sentinels,
    matches,
    parse_angles,
    parse_numbers,
    shows_mark,
    trimmed,
    vector_element,
)

Cache = dict["Term", np.ndarray]
LIMIT_SIGN = r"^(<=?|≤)\s*"


class Term:
    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        raise NotImplementedError

    def leaves(self) -> Iterator["Term"]:
        yield self

    def columns(self) -> list[str]:
        return [leaf.name for leaf in self.leaves() if isinstance(leaf, Cells)]

    def __add__(self, other: "Term | float") -> "Term":
        if isinstance(other, Term) or other > 0:
            return formula(np.add, "{} + {}", self, other)
        return self - -other if other else self

    def __sub__(self, other: "Term | float") -> "Term":
        if isinstance(other, Term) or other > 0:
            return formula(np.subtract, "{} - {}", self, other)
        return self + -other

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else formula(np.multiply, "{} * {}", self, other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return formula(np.divide, "{} / {}", self, other)


class _Absent(Term):
    def __bool__(self) -> bool:
        return False


ABSENT = _Absent()


@dataclass(frozen=True)
class Constant(Term):
    value: float

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        return np.broadcast_to(np.float64(self.value), len(rows))

    def __str__(self) -> str:
        return f"{self.value:.6g}"


@dataclass(frozen=True)
class Cells(Term):
    """One column, or one element of a vector column."""

    name: str
    index: int | None = None
    decimal_mark: str = "."
    angle_scales: tuple[float, float] | None = None  # Degrees per unit: decimal, and sexagesimal.
    sentinels: bool = True

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        if self not in cache:
            column = rows[self.name] if self.index is None else vector_element(rows[self.name], self.index)
            if self.angle_scales:
                values = parse_angles(column, self.decimal_mark, *self.angle_scales)
            else:
                values = parse_numbers(column, self.decimal_mark)
            cache[self] = mark_sentinels(values) if self.sentinels else values
        return cache[self]

    def __str__(self) -> str:
        hours = " (hours)" if self.angle_scales and self.angle_scales[0] == 15 else ""
        return (self.name if self.index is None else f"{self.name}[{self.index}]") + hours


@dataclass(frozen=True)
class Matching(Cells):
    """1 in the rows whose text matches, and 0 elsewhere."""

    pattern: str = ""

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        return matches(trimmed(rows[self.name]), self.pattern).astype(float)

    def __str__(self) -> str:
        return f"({self.name} has {self.pattern})"


@dataclass(frozen=True)
class ShownMark(Cells):
    """1 where a cell shows a decimal comma, −1 for a point, and absent where it shows neither for certain."""

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        cells = trimmed(rows[self.name])
        return np.select([shows_mark(cells, ","), shows_mark(cells, ".")], [1, -1], np.nan)


@dataclass(frozen=True)
class Bounds(Cells):
    """Numbers that may follow the sign of an upper limit."""

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        if self not in cache:
            cells = pc.replace_substring_regex(trimmed(rows[self.name]), LIMIT_SIGN, "")
            cache[self] = mark_sentinels(parse_numbers(cells, self.decimal_mark))
        return cache[self]


@dataclass(frozen=True)
class Unclear(Term):
    """A reading that the user must settle. It stops the run only if nothing else supplies the input."""

    problem: str
    candidates: tuple[str, ...]

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        return np.full(len(rows), np.nan)


@dataclass(frozen=True)
class Formula(Term):
    function: Callable[..., np.ndarray]
    template: str
    operands: tuple[Term, ...]
    spreads_bad_cells: bool

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        operands = [operand.evaluate(rows, cache) for operand in self.operands]
        with np.errstate(all="ignore"):
            values = self.function(*operands)
        if self.spreads_bad_cells and not np.isfinite(values).all():
            values = np.where(reduce(np.logical_or, map(np.isinf, [values, *operands])), np.inf, values)
        return values

    def leaves(self) -> Iterator[Term]:
        for operand in self.operands:
            yield from operand.leaves()

    def __str__(self) -> str:
        def shown(position: int, operand: Term) -> str:
            binds_tighter = self.template in ("{} * {}", "{} / {}") or (self.template, position) == ("{} - {}", 1)
            text = str(operand)
            loose = any(sign in text for sign in (" + ", " - ")) and binds_tighter
            return f"({text})" if loose or (", else " in text and self.template != "{}") else text

        return self.template.format(*(shown(*pair) for pair in enumerate(self.operands)))


def formula(function: Callable[..., Any], template: str, *operands: Term | float, spreads: bool = True) -> Term:
    """`function` must be defined at the top of a module, so that the result can be pickled."""
    terms = tuple(operand if isinstance(operand, Term) else Constant(operand) for operand in operands)
    return Formula(function, template, terms, spreads) if all(terms) else ABSENT


def labelled(term: Term, text: str) -> Term:
    """The same values, described in fewer words."""
    return formula(np.asarray, text, term, spreads=False)


def as_bounds(term: Term) -> Term:
    """The same formula, reading a cell such as `<9.1` as 9.1."""
    if isinstance(term, Formula):
        return replace(term, operands=tuple(map(as_bounds, term.operands)))
    return Bounds(term.name, decimal_mark=term.decimal_mark) if type(term) is Cells else term


def _first_finite(*options: np.ndarray) -> np.ndarray:
    def fill(best: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(best) | (np.isinf(best) & np.isfinite(other)), other, best)

    return reduce(fill, options)


def first(*options: Term) -> Term:
    """In each row, the first option that has a value."""
    present = [option for option in options if option]
    if len(present) < 2:
        return present[0] if present else ABSENT
    return formula(_first_finite, ", else ".join(["{}"] * len(present)), *present, spreads=False)


def _where_within(values: np.ndarray, test: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.where((test > low) & (test < high), values, np.nan)


def where(term: Term, test: Term, above: float = -np.inf, below: float = np.inf) -> Term:
    """`term` in the rows where `test` lies strictly between the bounds, and absent elsewhere."""
    template = "{0} where " + ("{2} < {1}" if above > -np.inf else "{1}") + (" < {3}" if below < np.inf else "")
    return formula(_where_within, template, term, test, above, below, spreads=False)


def within(term: Term, above: float = -np.inf, below: float = np.inf) -> Term:
    """For a survey's documented missing values: anything outside the bounds is absent, not bad."""
    return formula(_where_within, "{}", term, term, above, below, spreads=False)


def _log10(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0, np.inf, np.log10(np.where(values == 0, np.nan, values)))


def log10(term: Term) -> Term:
    """Absent for zero, and bad for a negative value."""
    return formula(_log10, "log10({})", term)


def exp10(term: Term) -> Term:
    return formula(np.power, "{}^({})", 10, term)


def in_quadrature(error: Term, floor: Term | float) -> Term:
    """An error with a further part, which stands alone where the error is not given."""
    return formula(np.hypot, "hypot({}, {})", first(error, Constant(0)), floor)


def _apparent(magnitudes: np.ndarray) -> np.ndarray:
    sentinel = (magnitudes == 0) | ((magnitudes >= 99) & (magnitudes < 100))
    return np.where(sentinel, np.inf, magnitudes) if sentinel.any() else magnitudes


def apparent(term: Term) -> Term:
    """A magnitude, in which 0 and 99 are sentinels."""
    return formula(_apparent, "{}", term, spreads=False)


def _magnitude(nanomaggies: np.ndarray) -> np.ndarray:
    return 22.5 - 2.5 * np.log10(np.where(nanomaggies > 0, nanomaggies, np.nan))


def magnitude(nanomaggies: Term) -> Term:
    """Absent where the flux is zero (not observed) or negative (not detected)."""
    return formula(_magnitude, "mag({})", nanomaggies)


def logarithm_of(term: Term) -> Term:
    """The linear quantity that `log10` or `magnitude` was given; `ABSENT` for any other term."""
    return term.operands[0] if isinstance(term, Formula) and term.function in (_log10, _magnitude) else ABSENT


def _magnitude_error(flux: np.ndarray, inverse_variance: np.ndarray) -> np.ndarray:
    signal_to_noise = flux * np.sqrt(inverse_variance)
    return 2.5 / np.log(10) / np.where(signal_to_noise > 0, signal_to_noise, np.nan)


def magnitude_error(flux: Term, inverse_variance: Term) -> Term:
    return formula(_magnitude_error, "error({1})", flux, inverse_variance)
