"""A catalogue's rows with their predictions, as a stream that is ready to write."""

from collections import Counter
from collections.abc import Callable, Iterator

import pyarrow as pa

from hifrac.catalogues.reading import ColumnReading
from hifrac.galaxies.flags import Flag
from hifrac.models.model import Model
from hifrac.models.outputs import PREDICTION_COLUMNS
from hifrac.models.predictor import predict_batches
from hifrac.progress import notes
from hifrac.tables.new_columns import count_flags
from hifrac.tables.source import OpenCatalog


def note_flags(counts: Counter[str]) -> None:
    for flag in Flag:
        if count := counts[flag.word]:
            meaning = f"no result: {flag.meaning}" if flag.bars else flag.meaning
            notes.info("%s flagged %s: %s", f"{count:,} rows" if count > 1 else "1 row", flag.word, meaning)


def predicted_rows(
    model: Model, source: OpenCatalog, reading: ColumnReading, report: Callable[[Counter[str]], None] = note_flags
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The output's schema, and its rows as a stream that ends by reporting how many were flagged."""

    def batches() -> Iterator[pa.RecordBatch]:
        counts: Counter[str] = Counter()
        for rows, new in predict_batches(model, source, reading):
            counts += count_flags(new["hifrac_flags"])
            yield PREDICTION_COLUMNS.after(rows, new)
        report(counts)

    empty = (pa.Table.from_batches([], schema) for schema in (source.schema, PREDICTION_COLUMNS.schema))
    return PREDICTION_COLUMNS.after(*empty).schema, batches()
