"""A whole catalogue in memory with a model, as `plan` and `census` begin."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hifrac.errors import HifracError
from hifrac.galaxies.flags import Flag
from hifrac.models import outputs
from hifrac.models.model import DISTANCE_FEATURE, Model
from hifrac.observing.knowledge import Sample
from hifrac.progress import notes
from hifrac.tables.append import append_columns, field_text
from hifrac.tables.arrays import Column, from_numpy
from hifrac.tables.choices import their_column
from hifrac.tables.header import Header
from hifrac.tables.memory import like, with_columns
from hifrac.tables.numbers import element
from hifrac.tables.reading import read_columns
from hifrac.tables.source import Catalog, is_path, open_catalog
from hifrac.workflows.new_columns import Description, flag_words, words
from hifrac.workflows.predict import provenance

MODEL_COLUMNS: dict[str, Description] = {
    field.name: (field_text(field, "description"), field_text(field, "unit"))
    for field in outputs.SCHEMA
    if field.name.startswith("hifrac_")
}


@dataclass(frozen=True)
class Loaded:
    catalog: Catalog
    table: pa.Table
    header: Header
    sample: Sample
    provenance: dict[str, str]

    def column(self, name: str, wanted_by: str) -> Column:
        """A column of the user's, found as `--column` finds it."""
        exact, index = their_column(self.header, name, wanted_by)
        return self.table[exact] if index is None else element(self.table[exact], index)

    def model_columns(self, distance_mpc: np.ndarray, flags: np.ndarray) -> dict[str, Any]:
        return {
            "hifrac_distance_mpc": distance_mpc.astype(np.float32),
            "hifrac_model": words(np.zeros(len(flags), np.int8), [self.sample.model.label]),
            "hifrac_flags": flag_words(flags, Flag),
        }

    def extended(self, new: pa.Table, rows: np.ndarray | None = None) -> pa.Table:
        return append_columns(self.table if rows is None else self.table.take(from_numpy(rows)), new)

    def extended_as_given(self, new: pa.Table, rows: np.ndarray | None = None) -> Any:
        """As the kind of table that the caller brought. A pipe cannot be read a second time."""
        if is_path(self.catalog) and not Path(self.catalog).expanduser().is_file():
            return like(self.catalog, self.extended(new, rows))
        return with_columns(self.catalog, new, rows)


def load_sample(
    catalog: Catalog,
    output: str | os.PathLike | None,
    model: Model,
    columns: Mapping[str, str] | None,
    *,
    need: tuple[str, ...] = (),
    ignore_hi: bool = False,
    **scales: Any,
) -> Loaded:
    with open_catalog(catalog, output=output) as source:
        header = Header(source)
        # Asking for HI turns a column that cannot be read into an error, where it would be passed over.
        has_hi = any(header.has(name) and name not in (columns or {}) for name in ("log_mhi", "log_mhi_limit"))
        needs = tuple(dict.fromkeys((*model.needs, *need, *["hi"] * (has_hi and not ignore_hi))))
        reading = read_columns(source, columns, raw=model.raw_columns, need=needs, **scales)
        reading.announce()
        table = source.read_all()
    if not table.num_rows:
        raise HifracError(f"{source.label} has no rows.")
    if DISTANCE_FEATURE in model.features:
        notes.info("%s describes galaxies that were detected, and overestimates the HI of others.", model.name)
    sample = Sample(model, reading.apply(table))
    return Loaded(catalog, table, header, sample.without_hi() if ignore_hi else sample, provenance(model, reading))
