"""The columns that a command adds: how each is described and worked out, and what happens to earlier ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from hifrac.tables.append import append_columns, described
from hifrac.tables.arrays import ArrowRows
from hifrac.tables.memory import with_columns
from hifrac.tables.source import Catalog

Found = TypeVar("Found")

QUANTILES = {"p025": 0.025, "p16": 0.16, "p50": 0.5, "p84": 0.84, "p975": 0.975}
CENTRAL_QUANTILES = {name: QUANTILES[name] for name in ("p16", "p50", "p84")}
MEDIAN_COLUMN, MODEL_COLUMN = "log_mhi_p50", "hifrac_model"
# Predictions that pass through `plan` or `census` keep the name of the model that made them.
_EARLIER_MODEL = f"{MODEL_COLUMN}_input"


def words(codes: np.ndarray, vocabulary: Sequence[str]) -> pa.DictionaryArray:
    """Each row's entry of `vocabulary`."""
    indices = pa.array(codes.astype(np.int32, copy=False))
    return pa.DictionaryArray.from_arrays(indices, pa.array(vocabulary, pa.string()), safe=False)


@dataclass(frozen=True)
class OutputColumn(Generic[Found]):
    """`values` takes what the command found, and gives None where this run has no such column."""

    name: str
    description: str
    values: Callable[[Found], Any]
    type: pa.DataType = field(default_factory=pa.float32)
    unit: str = ""
    beside: str = ""  # a marker of its own, where the command's does not show that this column is ours
    main: str = ""  # its heading in LaTeX, for one of the few columns that a printed table shows

    @cached_property
    def arrow_field(self) -> pa.Field:
        return described(self.name, self.type, self.description, self.unit, self.main)

    def array(self, found: Found) -> pa.Array | None:
        """With NaN as null."""
        values = self.values(found)
        if isinstance(values, np.ndarray):
            values = pa.array(values, from_pandas=True)
        return values if values is None or values.type == self.type else values.cast(self.type, safe=False)


@dataclass(frozen=True)
class OutputColumns(Generic[Found]):
    """One command's columns. A CSV file cannot say who wrote a column, so they are known again by `marker`."""

    marker: str
    columns: Sequence[OutputColumn[Found]]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(column.arrow_field for column in self.columns)

    def table(self, found: Found) -> pa.Table:
        written = [(column.arrow_field, array) for column in self.columns if (array := column.array(found)) is not None]
        return pa.Table.from_arrays([array for _, array in written], schema=pa.schema(part for part, _ in written))

    def kept_names(self, new: Sequence[str], existing: Sequence[str]) -> list[str | None]:
        """What each existing column is called once `new` is added: None for ours, and NAME_input for a user's."""
        ours = {
            column.name
            for column in self.columns
            if column.name.startswith("hifrac_") or (column.beside or self.marker) in existing
        }
        if MEDIAN_COLUMN in new:
            ours.add(_EARLIER_MODEL)
        elif MEDIAN_COLUMN in existing and _EARLIER_MODEL not in existing:
            ours.discard(MODEL_COLUMN)
        taken = {*existing, *new}

        def unused(name: str) -> str:
            while name in taken:
                name += "_input"
            taken.add(name)
            return name

        return [None if name in ours else unused(name) if name in new else name for name in existing]

    def after(self, rows: ArrowRows, new: ArrowRows) -> ArrowRows:
        """`rows` followed by `new`, which came from `table`."""
        return append_columns(rows, new, partial(self.kept_names, new.schema.names))

    def added_to(
        self, catalog: Catalog, new: pa.Table, rows: np.ndarray | None = None, read: pa.Table | None = None
    ) -> Any:
        """The same, as the kind of table that `catalog` is, and for only its `rows` if those are given."""
        return with_columns(catalog, new, partial(self.kept_names, new.schema.names), rows, read)
