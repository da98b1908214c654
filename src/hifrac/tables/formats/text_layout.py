"""Find the separator, the header and the units in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from hifrac.errors import HifracError
from hifrac.tables.formats.stream import check_width
from hifrac.tables.units import is_unit

WHITESPACE = " "
MAX_LINE_CHARS = 1_000_000

_NUMBER = re.compile(r"\s*[+\-−]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?\s*|\s*[+\-−]?\d+[: ]\d+[: ][\d.,]+\s*")
_RULE = re.compile(r"\s*[-=:+_]*\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    units: list[str]
    first_data_line: int  # Counted from 0.
    fit: float  # How well this separator explains the lines.


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    next_line: int
    commented: bool

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def n_numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)

    @property
    def is_rule(self) -> bool:
        """A line of dashes under the header."""
        return all(_RULE.fullmatch(cell) for cell in self.cells)

    @property
    def is_units(self) -> bool:
        stated = [cell for cell in self.cells if not _RULE.fullmatch(cell)]
        return self.n_numbers == 0 and 3 * sum(map(is_unit, stated)) >= max(len(stated), 1)


def split_lines(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, with the number of lines read so far."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((cells, reader.line_num) for cells in reader)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    commented = [line.lstrip().startswith("#") for line in lines]
    # A comment's stray quote must not swallow the lines below it.
    bare = (
        line.lstrip().lstrip("#").replace('"', "") if hashed else line
        for line, hashed in zip(lines, commented, strict=True)
    )
    rows = (
        _Row([cell.strip() for cell in cells], end, commented[end - 1])
        for cells, end in split_lines(bare, separator)
    )
    return [row for row in rows if row.n_filled]


def _header(rows: list[_Row], separator: str) -> _Row | None:
    plain = [row for row in rows if not row.commented]
    if not plain:
        return None
    later = plain[len(plain) // 2 :]
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    enough_numbers = max(1, median(row.n_numbers for row in later) / 2)
    enough_cells = min(width, max(2, median(row.n_filled for row in later) * 0.6))
    data = (row for row in plain if row.n_numbers >= enough_numbers and row.n_filled >= enough_cells)
    above = [row for row in rows[: rows.index(next(data, plain[-1])) + 1] if not row.is_rule]
    wordy = [row for row in above if row.n_numbers < enough_numbers and 2 * row.n_numbers < row.n_filled]
    candidates = [row for row in wordy if not row.is_units] or wordy
    exact = [row for row in candidates if len(row.cells) == width]
    if separator == WHITESPACE:
        return exact[-1] if exact else None
    full = [row for row in candidates if not row.commented and 2 * row.n_filled >= width]
    if full:
        return max(full, key=lambda row: min(row.n_filled - row.n_numbers, width))
    return max(reversed(exact), key=lambda row: row.n_filled, default=None)


def _layout(lines: list[str], separator: str) -> Layout | None:
    rows = _rows(lines, separator)
    header = _header(rows, separator)
    if header is None:
        return None
    names, units, last = list(header.cells), [""] * len(header.cells), header
    if header.commented and not names[0] and separator != WHITESPACE:
        names[0] = "#"  # A column of row numbers.
    below = rows[rows.index(header) + 1 :]
    for row in below[:3]:
        if row.is_units and (not row.commented or len(row.cells) == len(names)):
            units = [re.sub(r"^[\[(](.*)[\])]$|^-+$", r"\1", cell) for cell in row.cells] + units
        elif not (row.is_rule and (last is not header or max(map(len, row.cells)) > 3)):
            break
        last = row
    body = [row for row in below if row.next_line > last.next_line and not row.commented]
    fit = 1.0 if len(names) > 1 else 0.0
    if body:
        fit *= sum(1 if len(row.cells) == len(names) else 0.5 for row in body) / len(body)
        fit += sum(row.n_numbers for row in body) / sum(row.n_filled for row in body) / 2
    fit -= 0.2 * (separator == WHITESPACE)
    return Layout(separator, names, units[: len(names)], last.next_line, fit)


def find_layout(lines: list[str]) -> Layout:
    """The best reading of a file's first lines."""
    text = "".join(lines)
    if not re.search(r"(?m)^\s*[^#\s]", text):
        raise HifracError("it is empty: there is no header and no row.")
    separators = [separator for separator in "\t;|" if separator in text] + [",", WHITESPACE]
    layouts = [layout for separator in separators if (layout := _layout(lines, separator))]
    if not layouts:
        raise HifracError(
            "it has no header that matches its rows. Put one line of column names above the numbers, "
            "separated like them by commas, tabs, semicolons, bars or spaces."
        )
    best = max(layouts, key=lambda layout: layout.fit)
    check_width(len(best.names))
    return best
