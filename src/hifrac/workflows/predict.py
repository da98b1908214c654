"""Append each galaxy's HI mass distribution to a catalogue."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from hifrac import __version__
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
) -> Any:
    """Predict for a file or an in-memory table.

    With `output`, stream to that file and return the number of rows. Without it, return the table with the
    output columns appended, as the kind that was given (astropy for a path).
    """
    predictor = load(model)
    if output is None:
        return predictor.predict(catalog, columns, h0=h0, mass_scale=mass_scale)
    with open_catalog(catalog, output=output) as source:
        reading = predictor.read_columns(source, columns, h0=h0, mass_scale=mass_scale)
        schema, batches = predicted_rows(predictor, source, reading)
        return write_batches(output, schema, batches, provenance(predictor, reading))


def provenance(model: Model, reading: ColumnReading) -> dict[str, str]:
    return {"hifrac_version": __version__, "hifrac_model": model.label, "hifrac_columns": reading.describe()}


def predicted_rows(
    model: Model, source: Source, reading: ColumnReading
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The output's schema, and its rows as a stream that ends by noting how many were flagged."""

    def batches() -> Iterator[pa.RecordBatch]:
        counts: Counter[str] = Counter()
        for rows, new in model.predict_batches(source, reading):
            counts += outputs.count_flags(new)
            yield append_columns(rows, new)
        for flag, meaning in MEANINGS.items():
            if count := counts[words(flag)]:
                notes.info("%s flagged %s: %s", f"{count:,} row{'s' * (count > 1)}", words(flag), meaning)

    empty = (pa.Table.from_batches([], schema) for schema in (source.schema, outputs.SCHEMA))
    return append_columns(*empty).schema, batches()
