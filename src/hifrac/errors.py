"""The error that a user can act on."""

import difflib
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType


class HifracError(ValueError):
    """A mistake in the input or the request. The command line prints it and exits with status 2.

    Examples
    --------
    >>> try:
    ...     hifrac.read("missing.csv")
    ... except hifrac.HifracError as error:
    ...     print(error)
    Cannot read missing.csv: No such file or directory.
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HifracError(
            f'This needs {module}, which is not installed. In the hifrac folder, run: pip install ".[{extra}]"'
        ) from error


_NAMES_SHOWN = 40


def listed(names: Sequence[str]) -> str:
    """Return the names with commas between them, cut short if there are many."""
    rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(name[:60] for name in names[:_NAMES_SHOWN]) + rest


def unknown_name(name: str, known: Sequence[str]) -> str:
    """Return the end of a message about a name that is not among `known`: the nearest one, and the choices."""
    close = difflib.get_close_matches(name, known, 1)
    return (f"Did you mean {close[0]}? " if close else "") + f"The choices are: {listed(known)}."
