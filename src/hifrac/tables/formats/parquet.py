"""Parquet in and out, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hifrac.tables.append import described
from hifrac.tables.arrays import is_text
from hifrac.tables.formats.astropy_header import astropy_header
from hifrac.tables.formats.stream import Stream, check_names, rows_per_batch

_ASTROPY_HEADER = b"table_meta_yaml"
_READ_BUFFER_BYTES = 256 << 10


def _from_astropy(schema: pa.Schema) -> tuple[pa.Schema, set[str]]:
    """astropy keeps units in a YAML header, and each mask in a column of its own."""
    import yaml

    header = yaml.load(schema.metadata[_ASTROPY_HEADER], yaml.BaseLoader)
    columns = {column["name"]: column for column in header["datatype"]}
    masked = {name for name in schema.names if f"{name}.mask" in schema.names}
    fields = [
        field
        if field.metadata or field.name not in columns
        else described(field.name, field.type, *map(columns[field.name].get, ("description", "unit")))
        for field in schema
        if not (field.name.endswith(".mask") and field.name.removesuffix(".mask") in masked)
    ]
    return pa.schema(fields), masked


def read_parquet(path: str) -> Stream:
    parquet = pq.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
    schema, n_rows = parquet.schema_arrow, parquet.metadata.num_rows
    check_names(schema.names)
    masked: set[str] = set()
    if _ASTROPY_HEADER in (schema.metadata or {}) and b"hifrac_version" not in schema.metadata:
        schema, masked = _from_astropy(schema)
    groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
    row_bytes = max(8 * len(schema), sum(group.total_byte_size for group in groups) / max(n_rows, 1))

    def column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name in masked and pa.types.is_boolean(batch[f"{field.name}.mask"].type):
            return pc.if_else(batch[f"{field.name}.mask"], pa.nulls(1, field.type)[0], batch[field.name])
        return batch[field.name]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in parquet.iter_batches(rows_per_batch(row_bytes)):
            yield pa.RecordBatch.from_arrays([column(batch, field) for field in schema], schema=schema)

    return Stream(schema, n_rows, batches)


def write_parquet(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], provenance: Mapping[str, str]
) -> None:
    added = {key.encode(): text.encode() for key, text in provenance.items()}
    added[_ASTROPY_HEADER] = astropy_header(schema, provenance).encode()
    schema = schema.with_metadata({**(schema.metadata or {}), **added})
    # Measurements seldom repeat, and trying a dictionary on them triples the time to write.
    repetitive = [field.name for field in schema if is_text(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer:
        for batch in batches:
            writer.write_batch(batch)
