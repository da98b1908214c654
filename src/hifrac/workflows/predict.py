"""Append each galaxy's HI mass distribution to a catalogue."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from hifrac import __version__
from hifrac.errors import HifracError
from hifrac.galaxies.flags import MEANINGS, words
from hifrac.models import outputs
from hifrac.models.model import Model, load
from hifrac.progress import notes
from hifrac.tables.append import append_columns
from hifrac.tables.reading import ColumnReading
from hifrac.tables.source import Catalog, Source, open_catalog
from hifrac.tables.writing import write_batches


def predict(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    model: str | os.PathLike | Model = "population",
    columns: Mapping[str, str] | None = None,
    h0: float | None = None,
    mass_scale: str | float | None = None,
    scheduler: Any = None,
) -> Any:
    """Predict for a file or an in-memory table.

    With `output`, stream to that file and return the number of rows. Without it, return the table with the
    output columns appended, as the kind that was given (astropy for a path, and lazily for Dask or lsdb).

    A folder of Parquet files gives a folder, and a second run completes only what is missing. `scheduler`, the
    address of a Dask scheduler or a client, spreads its files over a cluster.
    """
    predictor = load(model)
    if isinstance(catalog, str | os.PathLike) and os.fspath(catalog) and Path(catalog).expanduser().is_dir():
        from hifrac.workflows.predict_folder import predict_folder

        return predict_folder(catalog, output, predictor, scheduler, columns, h0=h0, mass_scale=mass_scale)
    if scheduler is not None:
        raise HifracError("--scheduler spreads a folder of Parquet files over a cluster, and this is no folder.")
    if output is None:
        return predictor.predict(catalog, columns, h0=h0, mass_scale=mass_scale)
    with open_catalog(catalog, output=output) as source:
        reading = predictor.read_columns(source, columns, h0=h0, mass_scale=mass_scale)
        schema, batches = predicted_rows(predictor, source, reading)
        return write_batches(output, schema, batches, provenance(predictor, reading))


def provenance(model: Model, reading: ColumnReading) -> dict[str, str]:
    return {"hifrac_version": __version__, "hifrac_model": model.label, "hifrac_columns": reading.describe()}


def note_flags(counts: Counter[str]) -> None:
    for flag, meaning in MEANINGS.items():
        if count := counts[words(flag)]:
            notes.info("%s flagged %s: %s", f"{count:,} row{'s' * (count > 1)}", words(flag), meaning)


def predicted_rows(
    model: Model, source: Source, reading: ColumnReading, report: Callable[[Counter[str]], None] = note_flags
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The output's schema, and its rows as a stream that ends by reporting how many were flagged."""

    def batches() -> Iterator[pa.RecordBatch]:
        counts: Counter[str] = Counter()
        for rows, new in model.predict_batches(source, reading):
            counts += outputs.count_flags(new)
            yield append_columns(rows, new)
        report(counts)

    empty = (pa.Table.from_batches([], schema) for schema in (source.schema, outputs.SCHEMA))
    return append_columns(*empty).schema, batches()
