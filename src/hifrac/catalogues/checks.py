"""Stop a run whose columns cannot be what they claim, or contradict each other.

These are the only decisions that look at more than one row, and all that they can do is stop. Each `Stop` is a few
counts over whole columns, so the order of the rows never matters, and one pass over the table settles them all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hifrac.catalogues.header import Header, with_doubt_about_commas
from hifrac.catalogues.quantities import INF, INPUTS, Mistake, column_option
from hifrac.catalogues.terms import (
    ABSENT,
    Cells,
    CountCondition,
    Term,
    TextMatch,
    any_row,
    doubts_of,
    formula,
    is_not_a_number,
    meaning_depends_on_cell,
)
from hifrac.tables.arrow import ArrowRows
from hifrac.tables.numbers import trimmed, without_missing
from hifrac.tables.source import OpenCatalog
from hifrac.threads import CHUNK_ROWS

# Catalogues write these for no value. Some could be real, so a row keeps them, but they are not counted.
_PLACEHOLDERS = np.array([0, -1, -9, 99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 99999], np.float32).tolist()
_FEWEST_CELLS_OF_TEXT = 3
# In a message, this stands for a typical value of the column. No column's name can hold it.
EXAMPLE = "\0"


class Stop(NamedTuple):
    """A reason to stop the run, if all of its `conditions` hold for the table.

    A typical value of `example` takes the place of EXAMPLE in the message.
    """

    conditions: tuple[CountCondition, ...]
    message: str
    example: Term = ABSENT


def first_to_hold(stops: Sequence[Stop], source: OpenCatalog) -> str | None:
    """Return the message of the first stop that holds for the table, if any.

    The pass ends once the rows still unread could change nothing: a fault that takes 90% of a column is ruled out when
    a tenth of its rows are sound. A Dask or lsdb frame is costly to compute, so only its first rows are counted.
    """
    tallies = {test: _RunningCount(test) for stop in stops for test in stop.conditions}
    open_stops = [(stop, [tallies[test] for test in stop.conditions]) for stop in stops]
    n_remaining = len(source.sample) if source.n_rows is None else source.n_rows
    for rows in _chunks(source) if tallies else ():
        n_remaining -= len(rows)
        counted = CountedRows(rows)
        for tally in dict.fromkeys(tally for _, its_tallies in open_stops for tally in its_tallies):
            tally.add(counted.finite_values(tally.test.term))
        open_stops = [(stop, own) for stop, own in open_stops if all(True in t.outcomes(n_remaining) for t in own)]
        if not open_stops or all(tally.outcomes(n_remaining) == {True} for tally in open_stops[0][1]):
            break
    for stop, its_tallies in open_stops:
        if all(True in tally.outcomes(0) for tally in its_tallies):
            return stop.message.replace(EXAMPLE, _example_of(stop.example, source)) if stop.example else stop.message
    return None


def passes(test: CountCondition, source: OpenCatalog) -> bool:
    """Return whether the table passes one test. This is for stops and for advice, and never for a meaning."""
    return bool(test.term) and first_to_hold([Stop((test,), "")], source) is not None


@dataclass(eq=False)
class _RunningCount:
    """The state of one `CountCondition` part of the way through a table."""

    test: CountCondition
    n_inside: int = 0
    n_values: int = 0

    def add(self, values: np.ndarray) -> None:
        self.n_inside += int(np.count_nonzero((values > self.test.low) & (values < self.test.high)))
        self.n_values += len(values)

    def outcomes(self, n_remaining: int) -> set[bool]:
        """Return how the test would end if the unread rows were all inside its bounds, and if none were."""
        needed = max(self.test.fewest, self.test.share * (self.n_values + n_remaining))
        return {
            (n_inside >= needed) != self.test.is_negated for n_inside in (self.n_inside, self.n_inside + n_remaining)
        }


def _chunks(source: OpenCatalog) -> Iterator[ArrowRows]:
    if source.n_rows is None or source.n_rows <= len(source.sample):
        yield source.sample
        return
    for batch in source.batches():
        yield from (batch[start : start + CHUNK_ROWS] for start in range(0, len(batch), CHUNK_ROWS))


class CountedRows(dict[Term, np.ndarray]):
    """Some rows, as the counts see them. It stands in for the parsed cells, and blanks placeholders as they arrive."""

    def __init__(self, rows: ArrowRows) -> None:
        self._rows = rows
        self._values: dict[int, tuple[Term, np.ndarray]] = {}

    def finite_values(self, term: Term) -> np.ndarray:
        """Return the term's finite values in these rows."""
        if id(term) not in self._values:  # Hashing a deep formula would cost more than evaluating it for one row.
            values = term.evaluate(self._rows, self)
            is_finite = np.isfinite(values)
            self._values[id(term)] = term, values if is_finite.all() else values[is_finite]
        return self._values[id(term)][1]

    def __setitem__(self, cells: Term, values: np.ndarray) -> None:
        if type(cells) is Cells:
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            lowest = np.fmin.reduce(single, initial=np.inf)
            highest = np.fmax.reduce(single, initial=-np.inf)
            for placeholder in _PLACEHOLDERS:
                if lowest <= placeholder <= highest and (is_placeholder := single == placeholder).any():
                    values = np.where(is_placeholder, np.nan, values)
            if highest == np.inf and cells.has_sentinels:
                values = np.where(np.isinf(values), np.nan, values)
        super().__setitem__(cells, values)


def typical_value(term: Term, source: OpenCatalog) -> float:
    """Return the median of the first values that a term has, or NaN if it has none."""
    values = next(filter(len, (CountedRows(rows).finite_values(term) for rows in _chunks(source))), None)
    return math.nan if values is None else float(np.median(values))


def _example_of(term: Term, source: OpenCatalog) -> str:
    if not isinstance(term, TextMatch):
        value = typical_value(term, source)
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}"
    texts = (without_missing(trimmed(rows[term.name])).drop_null() for rows in _chunks(source))
    return repr(str(next(filter(len, texts))[0])[:40])


def tests_for(mistake: Mistake, term: Term, has_several_rows: bool) -> tuple[CountCondition]:
    """Return the test for a mistake. One bad row among others is only a bad row."""
    fewest = max(mistake.fewest_rows, 2 if has_several_rows else 1)
    if mistake.is_outside:
        excess = formula(_distance_outside, "{}", term, mistake.low, mistake.high, spreads=False)
        return (CountCondition(excess, 0, INF, mistake.share, fewest),)
    return (CountCondition(term, mistake.low, mistake.high, mistake.share, fewest),)


def _distance_outside(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(low - values, values - high)


def column_checks(header: Header, key: str, term: Term, has_several_rows: bool) -> Iterator[Stop]:
    """Yield the stops for one input by itself: any doubt about its column, text with no numbers, and its mistakes."""
    ignore = column_option(key, "")
    for doubt in doubts_of(with_doubt_about_commas(term)):
        choice = f"Choose with {column_option(key, doubt.column)}, or ignore it with {ignore}"
        yield Stop(doubt.conditions, f"Cannot read {key}: {doubt.problem}. {choice}")
    if not term.columns() or INPUTS[key].form == "class":
        return
    cells = term.cells()[0]
    name = cells.name
    may_hold_words = (
        key == "t_type"
        or any(d.column == name for d in doubts_of(term))
        or (key == "log_mhi_limit" and meaning_depends_on_cell(term))
    )
    if header.is_text(name) and type(cells) is Cells and not may_hold_words:
        tests = (
            CountCondition(is_not_a_number(cells), 0, share=0, fewest=_FEWEST_CELLS_OF_TEXT),
            any_row(cells).negated(),
        )
        yield Stop(
            tests,
            f"The column {name} cannot be {key}: it holds text such as {EXAMPLE}, and no numbers. Choose another with "
            f"{column_option(key)}, one element of a vector with {column_option(key, f'{name}[0]')}, or ignore it "
            f"with {ignore}",
            TextMatch(name),
        )
    for mistake in INPUTS[key].mistakes:
        yield Stop(
            tests_for(mistake, term, has_several_rows),
            f"The column {name} cannot be {key}: its values are around {EXAMPLE}, and {mistake.explained(key, name)}. "
            f"To ignore it, use {ignore}",
            term,
        )
