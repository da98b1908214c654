"""The error that a user can act on."""

from importlib import import_module
from types import ModuleType


class HifracError(ValueError):
    """A mistake in the input or the request. The command line prints it and exits with status 2."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HifracError(
            f'This needs {module}, which is not installed. In the hifrac folder, run: pip install ".[{extra}]"'
        ) from error
