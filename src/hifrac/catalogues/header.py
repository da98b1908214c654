"""Find a table's columns by name, as people vary it, and in the unit that we want."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from hifrac.catalogues.terms import ABSENT, Cells, Matching, ShownMark, Term, Unclear, first, formula
from hifrac.catalogues.votes import Question, Votes
from hifrac.cosmology import distance_ratio
from hifrac.tables import units
from hifrac.tables.arrow import field_metadata, is_text, is_vector
from hifrac.tables.numbers import trimmed, without_missing
from hifrac.tables.source import OpenCatalog, open_catalog

_JOIN_SUFFIX = re.compile(r"(?i)_([1-9xy])$")
_NAMED_HOURS = re.compile(r"al2000|ra(j?2000)?(h|hr|hrs|hours?)")  # HyperLeda's is al2000.
_SAME_POSITION_DEG = 0.01
NEARLY_ALL, HALF = 0.9, 0.5


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower().replace("*", "star"))


@lru_cache(maxsize=4096)
def _all_simplified(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(simplified, names))


@lru_cache(maxsize=4096)
def _spellings(name: str) -> tuple[dict[str, int], str]:
    """The tier in which each spelling finds this column, and the unit in its name."""
    unjoined = _JOIN_SUFFIX.sub("", name)
    stem, unit = units.split_unit(unjoined)
    spellings = [(2, unjoined), (1 if unjoined == name else 2, stem), (0, name)]
    return {simplified(text): tier for tier, text in spellings}, unit


def _excess_difference(ours: np.ndarray, theirs: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    return abs(ours - theirs) - (tolerance + 1e-4 * abs(theirs))


def _is_unreadable(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values) | (values <= -99), np.nan, np.isinf(values))


class Header:
    """A source's columns, with the `Votes` of its rows to tell one meaning from another."""

    def __init__(self, source: OpenCatalog, votes: Votes | None = None) -> None:
        self._source, self.votes = source, votes or Votes(source)
        self.names: list[str] = source.schema.names
        self._units: dict[str, str] = {}
        self._text = {field.name for field in source.schema if is_text(field.type)}
        # From the closest kind of match to the loosest: as named, without a unit, without a join's suffix.
        self._tiers: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        for field in source.schema:
            tiers, named_unit = _spellings(field.name)
            self._units[field.name] = (
                named_unit if units.is_blank(declared := field_metadata(field, "unit")) else declared
            )
            for key, tier in tiers.items():
                self._tiers[tier][key].append(field.name)
        self._closest = {key: names for tier in reversed(self._tiers) for key, names in tier.items()}

    def called(self, alias: str) -> list[str]:
        """The columns that match `alias` most closely."""
        return self._closest.get(simplified(alias), [])

    def has_any(self, *aliases: str) -> bool:
        return not self._closest.keys().isdisjoint(_all_simplified(aliases))

    def among(self, index: Mapping[str, Iterable[str]]) -> set[str]:
        """What `index` lists under the simplified names that this table has."""
        return {item for name in self._closest if name in index for item in index[name]}

    def has(self, *aliases: str) -> bool:
        return all(map(self.called, aliases))

    def unit(self, name: str) -> str:
        return self._units[name]

    def of_first_rows(self) -> "Header":
        """For advice, which is not worth a pass over the table."""
        self.votes.gave_advice = True
        header = Header(open_catalog(self._source.sample))
        header._units |= self._units
        return header

    def declare(self, name: str, unit: str) -> None:
        self._units[name] = unit

    def hide(self, name: str) -> None:
        """No alias finds this column any more."""
        for tier in self._tiers:
            for key in [key for key, names in tier.items() if name in names]:
                tier[key].remove(name)
        self._closest = {key: names for tier in reversed(self._tiers) for key, names in tier.items() if names}

    def mostly(self, term: Term, low: float, high: float, share: float = HALF, fewest: int = 1) -> bool:
        """Whether this share of the term's values, and at least `fewest`, lie strictly between the bounds."""
        return bool(term) and self.votes.ask(Question(term, low, high, share, fewest))

    def suits(self, term: Term, low: float, high: float, share: float = HALF) -> bool:
        """Like `mostly`, for a column whose name is reason enough unless its values speak against it."""
        return self.mostly(term, low, high, share) or (bool(term) and not self.has_values(term))

    def has_values(self, term: Term, above: float = -math.inf, fewest: int = 1) -> bool:
        return self.mostly(term, above, math.inf, 0, fewest)

    def is_text(self, name: str) -> bool:
        return name in self._text

    def unreadable(self, cells: Cells) -> Term:
        """1 for a cell of text that is no number, and 0 for a number."""
        return formula(_is_unreadable, "{}", replace(cells, sentinels=False), spreads=False)

    def holds_vectors(self, name: str) -> bool:
        if not self.is_text(name):
            return is_vector(self._source.schema.field(name).type)
        return not self.has_values(self.cells(name)) and self.has_values(Matching(name, pattern=r"^[\[(]"), above=0)

    def cells(self, name: str, index: int | None = None) -> Cells:
        """A column as it stands."""
        if not self.is_text(name):
            return Cells(name, index)
        mark = field_metadata(self._source.schema.field(name), "decimal_mark")
        if not mark and index is None and self.has_values(Matching(name, pattern=","), above=0):
            # The column's own cells tell if they can, and otherwise those of another.
            shown = (ShownMark(other) for other in (name, *sorted(self.names)) if self.is_text(other))
            mark = "," if self.mostly(next(filter(self.has_values, shown), ABSENT), 0, math.inf) else "."
        return Cells(name, index, mark or ".")

    def converted(self, name: str, unit: str | None, index: int | None = None) -> Term:
        """A column in `unit`, which it is taken to have unless it declares another."""
        cells = self.cells(name, index)
        declared, per_h = units.without_little_h(self.unit(name))
        if unit is None or units.is_blank(declared):
            return cells * (1e-3 if declared == "mmag" else 1)
        factor = units.conversion_factor(declared, unit)
        if factor is None:
            return Unclear(f"{name} is in {self.unit(name)}, which does not convert to {unit}", ())
        return cells * (factor * (distance_ratio(100) if per_h else 1))

    def angle(self, name: str, hours_if_sexagesimal: bool) -> Term:
        declared = self.unit(name)
        scale = 1.0 if units.is_blank(declared) else units.conversion_factor(declared, "deg")
        if units.is_blank(declared) and _NAMED_HOURS.fullmatch(simplified(_JOIN_SUFFIX.sub("", name))):
            scale = 1.0 if self.mostly(self.cells(name), 24, math.inf) else 15.0
        if scale is None:
            return Unclear(f"{name} is in {declared}, which is not an angle", ())
        cells = replace(self.cells(name), angle_scales=(scale, 15 if hours_if_sexagesimal else 1))
        if (
            hours_if_sexagesimal
            and self.is_text(name)
            and self.mostly(self.unreadable(self.cells(name)), 0, 2, NEARLY_ALL)
        ):
            return replace(cells, angle_scales=(scale, 1)) if self.mostly(cells, 360, math.inf) else cells
        return cells

    def choose(self, aliases: tuple[str, ...], read: Callable[[str], Term | None], tolerance: float = 0) -> Term:
        """The first alias that matches a column which `read` accepts."""
        for alias in filter(self.called, aliases):
            exact = [alias] if alias in self.called(alias) else []
            for names in [exact, *(t.get(simplified(alias), []) for t in self._tiers)]:
                if options := {name: term for name in names if (term := read(name))}:
                    return self.agreed(options, tolerance)
        return ABSENT

    def agreed(self, options: dict[str, Term], tolerance: float = 0) -> Term:
        """Columns that say the same, as a join's do, fill each other's gaps. Otherwise the user chooses."""
        leader, *others = options.values()
        for other in others:
            excess = formula(_excess_difference, "{} - {}", leader, other, tolerance)
            if self.mostly(excess, 0, math.inf, 1 - NEARLY_ALL, fewest=2) or self.mostly(excess, 0, math.inf, 1):
                return Unclear(f"it could be {' or '.join(options)}, and they differ", tuple(options))
        return first(leader, *others)

    def find(self, *aliases: str, unit: str | None = None) -> Term:
        """The first of these columns that the table has, or `ABSENT`."""
        return self.choose(aliases, lambda name: self.converted(name, unit))

    def find_between(self, low: float, high: float, *aliases: str) -> Term:
        """For names that only the values tell apart, such as `imag` and `iMAG`."""

        def read(name: str) -> Term:
            return self.cells(name) if self.mostly(self.cells(name), low, high) else ABSENT

        return self.choose(aliases, read)

    def find_ra(self, *aliases: str) -> Term:
        return self.choose(aliases, lambda name: self.angle(name, True), _SAME_POSITION_DEG)

    def find_dec(self, *aliases: str) -> Term:
        return self.choose(aliases, lambda name: self.angle(name, False), _SAME_POSITION_DEG)

    def first_text(self, name: str) -> str:
        """An example of the text in a column, for a message."""
        cells = (without_missing(trimmed(batch[name])).drop_null() for batch in self._source.batches())
        return str(next(filter(len, cells))[0])
