"""What the results of `plan`, `census`, `stack` and `evaluate` share: how they print, display and are written."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from hifrac.report.folder import check_folder_or_table, check_format, staged_report
from hifrac.tables.display import summary_as_html
from hifrac.tables.memory import Catalog, as_kind_of, is_path
from hifrac.tables.writing import write_table


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """What a command found. It prints as a summary, and a notebook shows its main table below that.

    Every table that a result hands out is of the kind that the caller brought, or astropy's for a path.
    """

    _catalog: Catalog = field(repr=False)

    def __post_init__(self) -> None:
        # A table in memory is copied now, since the caller may change it before asking for ours.
        if not is_path(self._catalog) and hasattr(type(self), "table"):
            _ = self.table  # type: ignore[attr-defined]

    @abstractmethod
    def _summary_lines(self) -> Sequence[str]:
        """Return the lines that `print` shows."""

    @abstractmethod
    def _main_table(self) -> pa.Table:
        """Return the table that a notebook shows."""

    def _in_callers_kind(self, table: pa.Table | None) -> Any:
        return None if table is None else as_kind_of(self._catalog, table)

    def __str__(self) -> str:
        return "\n".join(self._summary_lines())

    def _repr_html_(self) -> str:
        return summary_as_html(str(self), self._main_table())


@dataclass(frozen=True)
class Destination:
    """Where a result that is divided into groups goes: a report's folder, one LaTeX file, or nowhere."""

    output: str | os.PathLike | None
    folder: Path | None
    table_format: str
    inputs: Sequence[Any]

    @classmethod
    def checked(
        cls, output: str | os.PathLike | None, table_format: str, file_names: Sequence[str], inputs: Sequence[Any]
    ) -> "Destination":
        """Return the destination, or refuse before any work one whose files cannot be written or are `inputs`."""
        check_format(table_format)
        return cls(output, check_folder_or_table(output, inputs, ["report.html", *file_names]), table_format, inputs)

    @contextmanager
    def staging_folder(self, kind: str) -> Iterator[Path | None]:
        """Give an empty folder whose files replace the last report of this `kind` on success; None for no report."""
        if self.folder is None:
            yield None
            return
        with staged_report(self.folder, kind, self.inputs) as (staging_folder, _):
            yield staging_folder


@dataclass(frozen=True, kw_only=True)
class GroupedResult(Result):
    """A result with a row for each group of galaxies, which is written as a folder with a report."""

    _provenance: Mapping[str, str] = field(repr=False)

    def _tables_to_print(self) -> list[pa.Table]:
        """Return the tables that the command line shows when it writes none: the groups, if there are any."""
        table = self._main_table()
        return [table] if len(table) > 1 else []

    @abstractmethod
    def _write_report(self, folder: Path, table_format: str) -> None:
        """Write the page, its figures and the tables into an empty folder."""

    def _write(self, destination: Destination, staging_folder: Path | None) -> None:
        """Write the whole report if the destination is a folder, and the main table alone if it is a file."""
        if staging_folder is not None:
            self._write_report(staging_folder, destination.table_format)
        elif destination.output is not None:
            write_table(destination.output, self._main_table(), self._provenance)
