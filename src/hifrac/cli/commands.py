"""What each command prints once its Python function has run. The options come from that function's signature."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import hifrac
from hifrac.cli.display import show, show_predictions, show_table
from hifrac.cli.signatures import command_from
from hifrac.errors import HifracError
from hifrac.progress import notes

Keywords = dict[str, Any]


def build_command(name: str) -> click.Command:
    """Return one command. Only now is the code behind it imported, so that no command waits for the others'."""
    if name == "data":
        return _data_commands()
    if name == "predict":
        galaxy = click.Option(
            ["--galaxy"], metavar="NAME=VALUE,...", help="One galaxy in place of a catalogue, and why."
        )
        return command_from(hifrac.predict, _predict, extra=[galaxy], optional=["catalog"])
    runners: dict[str, Callable[[Keywords], None]] = {
        "columns": _columns,
        "match": _match,
        "plan": _plan,
        "train": _train,
        "reproduce": _reproduce,
    }
    function = getattr(hifrac, name)
    # A table or a model that is returned and not written would be lost.
    required = ["output"] if name in ("match", "train") else []
    return command_from(function, runners.get(name, partial(_report_on_groups, function)), required=required)


def _predict(keywords: Keywords) -> None:
    galaxy = keywords.pop("galaxy", None)
    if ("catalog" in keywords) == (galaxy is not None):
        raise HifracError("Give either a CATALOG, or one galaxy, as in --galaxy redshift=0.03,mag_r=16.4.")
    catalog: Any = keywords.pop("catalog") if galaxy is None else _parse_galaxy(galaxy)
    if "output" in keywords or "scheduler" in keywords or (galaxy is None and Path(catalog).is_dir()):
        n_rows = hifrac.predict(catalog, **keywords)
        notes.info("Wrote %s rows to %s", f"{n_rows:,}", keywords["output"])
    else:
        show_predictions(catalog, is_one_galaxy=galaxy is not None, **keywords)


def _parse_galaxy(text: str) -> dict[str, str]:
    """Return the pairs of `--galaxy`, between commas or semicolons. A comma before digits is a decimal one."""
    galaxy: dict[str, str] = {}
    for pair in filter(str.strip, re.split(r";|,(?!\d+\s*(?:[,;]|$))", text)):
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value) or "=" in value or name in galaxy:
            raise HifracError(f"--galaxy takes each NAME=VALUE once, as in redshift=0.03,mag_r=16.4; got {pair!r}.")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", value):
            raise HifracError(f"--galaxy {pair}: that comma could mark decimals or thousands. Use a point, or nothing.")
        galaxy[name] = value
    return galaxy


def _columns(keywords: Keywords) -> None:
    show(hifrac.columns(**keywords))
    if "output" in keywords:
        notes.info("Wrote %s", keywords["output"])


def _match(keywords: Keywords) -> None:
    hifrac.match(**keywords)


def _plan(keywords: Keywords) -> None:
    result = hifrac.plan(**keywords)
    output = keywords.get("output")
    show(result, sys.stderr if output == "-" else sys.stdout)
    if output is not None:
        notes.info("Wrote %s rows to %s", f"{result.new_columns.num_rows:,}", output)
    elif first_targets := result.head():
        print(f"\n{first_targets}", flush=True)
    if "report" in keywords:
        notes.info("Wrote %s", Path(keywords["report"], "report.html"))
    elif output is None:
        notes.info("Use -o FILE to write the rows.")
    if "source_list" in keywords:
        notes.info("Wrote %s", keywords["source_list"])


def _report_on_groups(function: Callable[..., Any], keywords: Keywords) -> None:
    """Run `census`, `stack` or `evaluate`. Say where the report is or, without one, show its main tables."""
    result = function(**keywords)
    show(result)
    if (output := keywords.get("output")) is not None:
        notes.info("See %s", Path(output, "report.html") if Path(output).expanduser().is_dir() else output)
        return
    for table in result._tables_to_print():
        print()
        show_table(table)
    notes.info("Use -o DIR for the whole table, and figures.")


def _train(keywords: Keywords) -> None:
    from hifrac.validation.summary import HEADLINE_METRICS

    model = hifrac.train(**keywords)
    if held_out := model.file.training.get("held_out"):
        print(f"{'held out':8}", *(f"{metric:>11}" for metric in ("n", *HEADLINE_METRICS)))
        for when, scores in reversed(held_out.items()):
            print(f"{when:8} {scores['n']:11,}", *(f"{scores[metric]:11.3f}" for metric in HEADLINE_METRICS))
    notes.info("Wrote %s to %s", model.label, keywords["output"])


def _reproduce(keywords: Keywords) -> None:
    reproduction = hifrac.reproduce(**keywords)
    print(f"{reproduction.summary}\nThe report is {reproduction.report}")


def _data_commands() -> click.Group:
    print_sql = click.Option(["--print-sql"], is_flag=True, help="Print the query for CasJobs, and contact nothing.")
    commands = [
        command_from(hifrac.data.list, _list_files),
        command_from(hifrac.data.download, _download),
        command_from(hifrac.data.verify, _verify),
        command_from(hifrac.data.sdss, _query_sdss, extra=[print_sql]),
    ]
    return click.Group("data", commands, help="List, download and verify the public catalogues; query SDSS.")


def _list_files(keywords: Keywords) -> None:
    for copy in hifrac.data.list(*keywords.get("names", ())):
        print(f"{copy.file.name} ({copy.file.size_bytes / 1e6:.2f} MB): {copy.file.publication}")
        print(f"    {copy.path or f'not downloaded; from {copy.file.url}'}")


def _download(keywords: Keywords) -> None:
    print(*hifrac.data.download(*keywords.get("names", ())), sep="\n")


def _verify(keywords: Keywords) -> None:
    for copy in hifrac.data.verify(*keywords.get("names", ())):
        print(f"{'ok' if copy.path else 'not downloaded':14}  {copy.file.name}")


def _query_sdss(keywords: Keywords) -> None:
    if keywords.pop("print_sql"):
        selection = {name: keywords[name] for name in ("ra", "dec", "redshift", "skip_cuts") if name in keywords}
        print(hifrac.data.sdss_sql(**selection))
        return
    if "output" not in keywords:
        raise HifracError("Give -o FILE for the result, or --print-sql to see the query.")
    table = hifrac.data.sdss(**keywords)
    notes.info("Wrote %s rows to %s.", f"{len(table):,}", keywords["output"])
