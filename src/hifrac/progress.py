"""Notes and progress, for any layer to report and the command line to show."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

notes = logging.getLogger("hifrac")


@contextmanager
def _silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = _silent


def show_progress_with(display: Display) -> None:
    """Send every later `track` to this display."""
    global _display
    _display = display


def track(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Follow a long job: `with track("Reading", n_rows) as advance: ...; advance(rows_done_just_now)`."""
    return _display(description, total)
