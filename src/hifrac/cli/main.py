"""The `hifrac` program: its list of commands, its exit status, and how it stops when it is interrupted."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

import click

from hifrac import __version__
from hifrac.cli.commands import build_command
from hifrac.cli.display import last_words, report_to_stderr
from hifrac.errors import HifracError
from hifrac.interrupts import STOP_SIGNALS, abandon_work
from hifrac.keywords import in_command_line_words
from hifrac.models.compilation_cache import allow_cache

COMMANDS = {
    "predict": "Give each galaxy's HI mass, with its interval.",
    "columns": "Show how a table is read, and write that as a file to edit.",
    "match": "Append what ALFALFA, or another survey, saw at each galaxy.",
    "plan": "Choose 21 cm targets and times, or forecast a survey.",
    "census": "Sum HI over a population, with errors.",
    "stack": "Forecast a stack of 21 cm spectra.",
    "evaluate": "Score a model against HI data, and give deficiencies.",
    "train": "Adapt a model to your own surveys, or fit a new one.",
    "reproduce": "Run every method and experiment of the paper.",
    "data": "List, download and verify the public catalogues; query SDSS.",
}


class _LazyCommands(click.Group):
    """The commands, of which only the one that is run gets built. Listing them imports no scientific library."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return build_command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="hifrac %(version)s")
def _hifrac() -> None:
    """Calibrated HI masses, 21 cm observing plans and population totals from optical galaxy catalogues."""


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    report_to_stderr()
    try:
        _hifrac(list(arguments), prog_name="hifrac")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (HifracError, OSError) as error:
        print(in_command_line_words(f"hifrac: {error}"), file=sys.stderr)
        return 2
    return 0


def _stop(*_: object) -> None:
    """End the process at once on Ctrl-C or SIGTERM, after removing whatever was half written."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # With SIG_IGN, Python would complain of one already on its way.
    try:
        last_words(f"hifrac: interrupted; {abandon_work()}.")
    finally:
        os._exit(128 + signal.SIGINT)


def main() -> None:
    """Run the program. Unlike `run`, this sets the signal handlers and JAX's cache, which the whole process shares."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    allow_cache()
    os.environ.setdefault("MPLBACKEND", "Agg")
    status = run(sys.argv[1:])
    gc.freeze()  # Collecting the libraries' objects on the way out takes a sixth of a short run.
    sys.exit(status)
