"""Ctrl-C and SIGTERM, which may arrive between any two instructions.

In Python they raise, so the few steps that must not be cut short run under `interrupts_held`. The command line does
not unwind at all, since imports and finalisers swallow exceptions and threads may be slow to stop. It calls
`abandon_work` and exits on the spot.
"""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# A closed terminal sends the last, which Windows lacks.
STOP_SIGNALS = tuple(number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP"))

_holding = threading.RLock()
_temporary_paths: list[Path] = []
_unfinished: list[str] = []


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off the signals that stop a run until the block ends. It must be brief."""
    heard: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                # The handler is None where a host program set it in C, and then it cannot be put back.
                for number in (number for number in STOP_SIGNALS if signal.getsignal(number) is not None):
                    handler = signal.signal(number, lambda number, _: heard.append(number))
                    stack.callback(signal.signal, number, handler)
            with _holding:
                yield
    finally:
        for received in heard:
            signal.raise_signal(received)


def remove(path: Path) -> None:
    """Remove a file or a folder of ours, if it is there and can be."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Remove whatever is at `path` when the block ends, or when the work is abandoned."""
    _temporary_paths.append(path)
    try:
        yield path
    finally:
        with interrupts_held():
            remove(path)
            _temporary_paths.remove(path)


@contextmanager
def unfinished(remains: str) -> Iterator[None]:
    """Mark a block whose output cannot be taken back. `remains` tells the user what an interruption of it leaves."""
    _unfinished.append(remains)
    try:
        yield
    finally:
        _unfinished.remove(remains)


def abandon_work() -> str:
    """Remove every temporary file, and say what is left. The process must exit next: no thread can finish a file."""
    _holding.acquire()
    for path in _temporary_paths.copy():
        remove(path)
    return next(iter(_unfinished), "no partial output was left")
