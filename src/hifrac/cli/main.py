"""The `hifrac` command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from hifrac import __version__
from hifrac.cli.display import last_words, report_to_stderr
from hifrac.errors import HifracError
from hifrac.interrupts import STOP_SIGNALS, abandon_work
from hifrac.keywords import in_command_line_words
from hifrac.models.cache import allow_cache

# Each is a module of this package, with a `command` that is a function or a group.
COMMANDS = ("predict", "match", "plan", "census", "stack", "evaluate", "train", "reproduce", "data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hifrac {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Calibrated HI masses, 21 cm observing plans and population totals from optical galaxy catalogues."""


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Building only the command that was asked for shortens a cold start.
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        command = import_module(f"hifrac.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, short_help=command.__doc__.splitlines()[0])(command)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    report_to_stderr()
    try:
        _application(arguments)(list(arguments), prog_name="hifrac")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (HifracError, OSError) as error:
        print(in_command_line_words(f"hifrac: {error}"), file=sys.stderr)
        return 2
    return 0


def _stop(*_: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # With SIG_IGN, Python would complain of one already on its way.
    try:
        last_words(f"hifrac: interrupted; {abandon_work()}.")
    finally:
        os._exit(128 + signal.SIGINT)


def main() -> None:
    """The program itself, which unlike `run` may change what belongs to the whole process."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    allow_cache()
    os.environ.setdefault("MPLBACKEND", "Agg")
    status = run(sys.argv[1:])
    gc.freeze()  # Collecting the libraries' objects on the way out takes a sixth of a short run.
    sys.exit(status)
