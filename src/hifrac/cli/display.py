"""Notes and progress on stderr, and tables on stdout."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, TextIO, Unpack

from hifrac.keywords import in_command_line_words
from hifrac.notebook import aligned
from hifrac.progress import Advance, notes, show_progress_with

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.progress import Progress

    from hifrac.catalogues.options import ReadingOptions
    from hifrac.tables.memory import Catalog

SHOWN_PREDICTIONS = ("log_mhi_p50", "log_mhi_p16", "log_mhi_p84", "log_gs_p50", "hifrac_distance_mpc", "hifrac_flags")
TERMINAL_ROWS = 50
PIPE_ROWS = 100_000
WIDEST_CELL = 40
QUIET_START_S = 1.0
LOG_LINE_EVERY_S = 10.0
STDERR = 2
ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looks up sys.stderr each time, since a live progress bar replaces it.
        print(in_command_line_words(record.getMessage()), file=sys.stderr)


def report_to_stderr() -> None:
    """Send the notes and the progress of every later job to stderr."""
    notes.handlers = [_NoteHandler()]
    notes.setLevel(logging.INFO)
    show_progress_with(_bar if sys.stderr.isatty() else _log_lines)


def show(summary: object, file: TextIO | None = None) -> None:
    """Print a result's summary, with any keyword that it names as an option."""
    print(in_command_line_words(str(summary)), file=file)


def show_table(table: "pa.Table") -> None:
    """Print a table's main columns, aligned."""
    from hifrac.tables.display import main_cells

    print(aligned(main_cells(table)))


def show_predictions(
    catalog: "Catalog", is_one_galaxy: bool, model: str = "population", **options: "Unpack[ReadingOptions]"
) -> None:
    """Print the main predictions for the first rows of a catalogue. For one galaxy, also print what each input adds."""
    from hifrac.catalogues.boundary import to_measurements
    from hifrac.models.explanation import explained
    from hifrac.models.model import load
    from hifrac.models.predictor import read_inputs
    from hifrac.models.streaming import predicted_rows
    from hifrac.tables.source import open_catalog

    loaded_model = load(model)
    most_rows = TERMINAL_ROWS if sys.stdout.isatty() else PIPE_ROWS
    with open_catalog(catalog) as source:
        reading = read_inputs(loaded_model, source, options)
        schema, batches = predicted_rows(loaded_model, source, reading)
        identifier = [] if is_one_galaxy else schema.names[:1]
        names = list(dict.fromkeys([*identifier, *SHOWN_PREDICTIONS]))
        lines = [names]
        n_rows = 0
        for batch in batches:
            shown = batch.slice(0, max(most_rows - n_rows, 0))
            lines += map(list, zip(*(_cells(shown[name], name) for name in names), strict=True))
            n_rows += len(batch)
    print(aligned(lines))
    if is_one_galaxy:
        if unread := [name for name in source.schema.names if name not in reading.source_columns]:
            notes.warning("Not read: %s", ", ".join(unread))
        if batch["log_mhi_p50"].null_count == 0:
            measurements = to_measurements(reading.apply(source.read_all()))
            print(f"\n{explained(loaded_model, measurements)}")
    if n_rows > most_rows:
        notes.info("Showing %s of %s rows. Use -o FILE for all rows and columns.", f"{most_rows:,}", f"{n_rows:,}")


def _cells(column: "pa.Array", name: str) -> list[str]:
    """Return a column as text that is safe to print: a cell's control characters must not reach the terminal."""
    values = column.to_pylist()
    if name == "hifrac_flags":
        return values
    number_format = ".2f" if name in SHOWN_PREDICTIONS else ""
    texts = ("-" if value is None else format(value, number_format) for value in values)
    return [(text if text.isprintable() else ascii(text))[:WIDEST_CELL] for text in texts]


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
    """Show a progress bar, which appears only once the job has proved slow."""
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
    """Show progress as an occasional line, for a batch job whose stderr is a file."""
    shown, done = time.monotonic(), 0.0

    def advance(amount: float) -> None:
        nonlocal shown, done
        done += amount
        if time.monotonic() - shown > LOG_LINE_EVERY_S:
            shown = time.monotonic()
            notes.info("%s: %s", description, f"{done / total:.0%}" if total else f"{done:,.0f}")

    yield advance
