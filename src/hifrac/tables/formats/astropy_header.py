"""The header from which astropy takes descriptions in FITS, and units too in Parquet."""

import json
from collections.abc import Iterable, Mapping

import pyarrow as pa

from hifrac.tables.append import field_text


def astropy_header(fields: Iterable[pa.Field], meta: Mapping[str, str]) -> str:
    """One line of JSON, which is a subset of the YAML that astropy expects."""
    columns = [
        {"name": field.name} | {key: text for key in ("unit", "description") if (text := field_text(field, key))}
        for field in fields
    ]
    return json.dumps({"datatype": columns, "meta": dict(meta)}, ensure_ascii=False)
