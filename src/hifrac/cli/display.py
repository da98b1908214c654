"""Notes and progress on stderr, and tables on stdout."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hifrac.keywords import in_command_line_words
from hifrac.notebook import aligned
from hifrac.progress import Advance, notes, show_progress_with

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.progress import Progress

QUIET_START_S = 1.0
LOG_LINE_EVERY_S = 10.0
STDERR = 2
ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looks up sys.stderr each time, since a live progress bar replaces it.
        print(in_command_line_words(record.getMessage()), file=sys.stderr)


def report_to_stderr() -> None:
    notes.handlers = [_NoteHandler()]
    notes.setLevel(logging.INFO)
    show_progress_with(_bar if sys.stderr.isatty() else _log_lines)


def show_table(table: "pa.Table") -> None:
    """Its main columns, aligned."""
    from hifrac.tables.display import main_cells

    print(aligned(main_cells(table)))


def show_groups(tables: "list[pa.Table]", output: str | None) -> None:
    """Say where a report is or, without one, show its main tables."""
    if output is not None:
        notes.info("See %s", Path(output, "report.html") if Path(output).expanduser().is_dir() else output)
        return
    for table in tables:
        print()
        show_table(table)
    notes.info("Use -o DIR for the whole table, and figures.")


def last_words(text: str) -> None:
    """Print from a signal handler, when the locks of sys.stderr and of the progress bars may be held."""
    tidy = ERASE_LINE_AND_SHOW_CURSOR if _bars.cache_info().currsize else ""
    os.write(STDERR, f"{tidy}{text}\n".encode())


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True)


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[Advance]:
    """A bar that appears only once the job has proved slow."""
    started, done, task = time.monotonic(), 0.0, None
    with ExitStack() as stack:

        def advance(amount: float) -> None:
            nonlocal done, task
            done += amount
            if task is None and time.monotonic() - started > QUIET_START_S:
                if not _bars().tasks:
                    stack.enter_context(_bars())
                task = _bars().add_task(description, total=total)
                stack.callback(_bars().remove_task, task)
            if task is not None:
                _bars().update(task, completed=done)

        yield advance


@contextmanager
def _log_lines(description: str, total: float | None) -> Iterator[Advance]:
    """An occasional line, for a batch job whose stderr is a file."""
    shown, done = time.monotonic(), 0.0

    def advance(amount: float) -> None:
        nonlocal shown, done
        done += amount
        if time.monotonic() - shown > LOG_LINE_EVERY_S:
            shown = time.monotonic()
            notes.info("%s: %s", description, f"{done / total:.0%}" if total else f"{done:,.0f}")

    yield advance
