"""What every format's reader returns, and the limits that they share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from hifrac.errors import HifracError

MAX_COLUMNS = 10_000
BATCH_ROWS = 131_072
BATCH_BYTES = 16 << 20

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Stream:
    schema: pa.Schema
    n_rows: int | None
    batches: Callable[[], Iterator[pa.RecordBatch]]  # Each call starts from the first row.
    table: pa.Table | None = None  # The whole, where it is in memory anyway.

    @classmethod
    def of(cls, table: pa.Table) -> "Stream":
        return cls(table.schema, len(table), lambda: iter(table.to_batches(BATCH_ROWS)), table)


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise HifracError(f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HifracError(f"it has duplicate column names: {', '.join(repeated[:10])}. Rename or remove the repeats.")
