"""Questions about a table's values, which all of its rows answer together, so that their order cannot matter.

The first rows give provisional answers, and one pass then checks them all. It ends as soon as the rows still unread
could change none: a column is cleared of a fault that takes 90% of its rows once a tenth of them are sound.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hifrac.catalogues.terms import Cells, Term
from hifrac.errors import HifracError
from hifrac.tables.arrow import ArrowRows
from hifrac.tables.source import SAMPLE_ROWS, OpenCatalog
from hifrac.threads import CHUNK_ROWS

T = TypeVar("T")
# Catalogues write these for no value. Some could be real, so a row keeps them, but they decide nothing.
_PLACEHOLDERS = np.array([0, -1, -9, 99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 99999], np.float32).tolist()
# A Dask or lsdb frame has no known length, and is costly to compute: its first values decide.
LAZY_VALUES, LAZY_ROWS = 1000, 1_000_000
MOST_REMEMBERED = 32


class Question(NamedTuple):
    """Are `share` of the term's values, and at least `fewest`, strictly between `low` and `high`?"""

    term: Term
    low: float
    high: float
    share: float
    fewest: int


@dataclass
class _Tally:
    question: Question
    n_inside: int = 0
    n_values: int = 0

    def count(self, values: np.ndarray) -> None:
        self.n_inside += int(np.count_nonzero((values > self.question.low) & (values < self.question.high)))
        self.n_values += len(values)

    def answer(self, more_inside: int = 0, more_outside: int = 0) -> bool:
        needed = max(self.question.fewest, self.question.share * (self.n_values + more_inside + more_outside))
        return bool(self.n_inside + more_inside >= needed)


class _WithoutPlaceholders(dict[Term, np.ndarray]):
    """A cache for `Term.evaluate` that blanks the placeholders and bad cells in each column as it is read."""

    def __setitem__(self, cells: Term, values: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        lowest, highest = np.fmin.reduce(single, initial=np.inf), np.fmax.reduce(single, initial=-np.inf)
        for placeholder in _PLACEHOLDERS:
            if lowest <= placeholder <= highest and (found := single == placeholder).any():
                values = np.where(found, np.nan, values)
        if highest == np.inf and isinstance(cells, Cells) and cells.sentinels:
            values = np.where(np.isinf(values), np.nan, values)
        super().__setitem__(cells, values)


class _Voters:
    """Some rows, and the values that they give each term, without the missing and the bad."""

    def __init__(self, rows: ArrowRows) -> None:
        self._rows, self._cells = rows, _WithoutPlaceholders()

    def values(self, term: Term) -> np.ndarray:
        values = term.evaluate(self._rows, self._cells)
        usable = np.isfinite(values)
        return values if usable.all() else values[usable]


class Votes:
    def __init__(self, source: OpenCatalog) -> None:
        self._source, self._first = source, _Voters(source.sample)
        self.answers: dict[Question, bool] = {}
        self._provisional: list[Question] = []
        self.gave_advice = False

    def first_values(self, term: Term) -> np.ndarray:
        """For advice and messages, never for a decision."""
        self.gave_advice = True
        return self._first.values(term)

    def ask(self, question: Question) -> bool:
        if (answer := self.answers.get(question)) is None:
            tally = _Tally(question)
            tally.count(self._first.values(question.term))
            answer = self.answers[question] = tally.answer()
            if not self._is_final(tally, len(self._source.sample)):
                self._provisional.append(question)
        return answer

    def _is_final(self, tally: _Tally, n_read: int) -> bool:
        if self._source.n_rows is None:
            return tally.n_values >= LAZY_VALUES or n_read >= LAZY_ROWS or len(self._source.sample) < SAMPLE_ROWS
        n_unread = self._source.n_rows - n_read
        return tally.answer(more_inside=n_unread) == tally.answer(more_outside=n_unread)

    def _chunks(self) -> Iterator[ArrowRows]:
        for batch in self._source.batches():
            yield from (batch[start : start + CHUNK_ROWS] for start in range(0, len(batch), CHUNK_ROWS))

    def confirm(self) -> bool:
        """Put the provisional answers to the whole table, and say whether they all stood."""
        if not self._provisional:
            return True
        tallies = unsettled = [_Tally(question) for question in self._provisional]
        self._provisional, n_read = [], 0
        for rows in self._chunks():
            voters, by_term = _Voters(rows), defaultdict(list)
            for tally in unsettled:
                by_term[tally.question.term].append(tally)
            for term, its_tallies in by_term.items():
                values = voters.values(term)
                for tally in its_tallies:
                    tally.count(values)
            n_read += len(rows)
            unsettled = [tally for tally in unsettled if not self._is_final(tally, n_read)]
            if not unsettled:
                break
        final = {tally.question: tally.answer() for tally in tallies}
        stood = final.items() <= self.answers.items()
        self.answers |= final
        return stood

    def typical(self, term: Term) -> float:
        """The median of the first values that there are, for a message; NaN if there is none."""
        values = self.first_values(term)
        if not len(values):
            values = next(filter(len, (_Voters(rows).values(term) for rows in self._chunks())), values)
        return float(np.median(values)) if len(values) else math.nan


# For each kind of table: the answers behind its last decision, and that decision.
_remembered: dict[Hashable, tuple[dict[Question, bool], Any]] = {}


def decided_by_all_rows(source: OpenCatalog, decide: Callable[[Votes], T], purpose: Hashable = None) -> T:
    """What `decide` returns or raises once every answer that it was given is the whole table's.

    With a `purpose`, it must depend only on that, the answers and the schema. Like tables then share one decision.
    """
    votes, key = Votes(source), (source.schema.serialize().to_pybytes(), purpose)
    if last := _remembered.get(key):
        answers, decision = last
        if all(votes.ask(question) == answer for question, answer in answers.items()) and votes.confirm():
            return decision
    while True:
        try:
            decision = decide(votes)
        except HifracError:
            if votes.confirm():
                raise
        else:
            if votes.confirm():
                break
    if len(_remembered) >= MOST_REMEMBERED:
        _remembered.clear()
    if purpose is not None and not votes.gave_advice:
        _remembered[key] = votes.answers, decision
    return decision
