"""`hifrac predict`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hifrac.cli import options
from hifrac.cli.options import option
from hifrac.errors import HifracError
from hifrac.notebook import aligned
from hifrac.progress import notes

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN = ("log_mhi_p50", "log_mhi_p16", "log_mhi_p84", "log_gs_p50", "hifrac_distance_mpc", "hifrac_flags")
TERMINAL_ROWS = 50
PIPE_ROWS = 100_000
WIDEST_CELL = 40


def command(
    catalog: Annotated[str | None, options.CATALOG] = None,
    output: options.FileOption = None,
    galaxy: Annotated[str | None, option("NAME=VALUE,...", "One galaxy in place of a catalogue, and why.")] = None,
    model: options.ModelOption = "population",
    columns: options.ColumnOption = None,
    h0: options.H0Option = None,
    mass_scale: options.MassScaleOption = None,
    photometry: options.PhotometryOption = None,
    evolution: options.EvolutionOption = None,
    no_environment: options.NoEnvironmentOption = False,
    scheduler: Annotated[str | None, option("ADDRESS", "A Dask scheduler, for a folder of Parquet files.")] = None,
) -> None:
    """Give each galaxy's HI mass, with its interval. Without -o, show them in the terminal."""
    arguments = options.keywords(locals())
    from hifrac.catalogues.choices import ColumnChoices
    from hifrac.models.explanation import explained
    from hifrac.models.model import load
    from hifrac.models.predictor import read_inputs
    from hifrac.models.streaming import predicted_rows
    from hifrac.tables.source import open_catalog
    from hifrac.workflows.predict import predict

    if (catalog is None) == (galaxy is None):
        raise HifracError("Give either a CATALOG, or one galaxy, as in --galaxy redshift=0.03,mag_r=16.4.")
    if galaxy is not None:
        arguments["catalog"] = _one_galaxy(arguments.pop("galaxy"))
    if output is not None or scheduler is not None or (catalog is not None and Path(catalog).is_dir()):
        n_rows = predict(**arguments)
        notes.info("Wrote %s rows to %s", f"{n_rows:,}", output)
        return
    predictor, most = load(model), TERMINAL_ROWS if sys.stdout.isatty() else PIPE_ROWS
    choices = ColumnChoices(arguments.get("columns"), h0, mass_scale, photometry, evolution, not no_environment)
    with open_catalog(arguments["catalog"]) as source:
        reading = read_inputs(predictor, source, choices)
        schema, batches = predicted_rows(predictor, source, reading)
        names = list(dict.fromkeys([*schema.names[: galaxy is None], *SHOWN]))
        rows, n_rows = [names], 0
        for batch in batches:
            shown = batch.slice(0, max(most - n_rows, 0))
            rows += map(list, zip(*(_cells(shown[name], name) for name in names), strict=True))
            n_rows += len(batch)
    print(aligned(rows))
    if galaxy is not None:
        if unread := [name for name in source.schema.names if name not in reading.source_columns]:
            notes.warning("Not read: %s", ", ".join(unread))
        if batch["log_mhi_p50"].null_count == 0:
            print(f"\n{explained(predictor, reading.apply(source.read_all()))}")
    if n_rows > most:
        notes.info("Showing %s of %s rows. Use -o FILE for all rows and columns.", f"{most:,}", f"{n_rows:,}")


def _one_galaxy(text: str) -> dict[str, str]:
    """Pairs lie between commas or semicolons. A comma before a digit is a decimal one."""
    galaxy: dict[str, str] = {}
    for pair in filter(str.strip, re.split(r";|,(?!\d+\s*(?:[,;]|$))", text)):
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value) or "=" in value or name in galaxy:
            raise HifracError(f"--galaxy takes each NAME=VALUE once, as in redshift=0.03,mag_r=16.4; got {pair!r}.")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", value):
            raise HifracError(f"--galaxy {pair}: that comma could mark decimals or thousands. Use a point, or nothing.")
        galaxy[name] = value
    return galaxy


def _cells(column: "pa.Array", name: str) -> list[str]:
    if name == "hifrac_flags":
        return column.to_pylist()
    texts = ("-" if value is None else f"{value:.2f}" if name in SHOWN else str(value) for value in column.to_pylist())
    # A cell's control characters must not reach the terminal.
    return [(text if text.isprintable() else ascii(text))[:WIDEST_CELL] for text in texts]
