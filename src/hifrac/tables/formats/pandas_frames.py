"""pandas frames to Arrow."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hifrac.tables.arrays import any_to_arrow, from_numpy

if TYPE_CHECKING:
    import pandas


def _column(values: "pandas.Series | pandas.Index") -> pa.Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        numbers = values.to_numpy()
        return from_numpy(numbers, np.isnan(numbers) if numbers.dtype.kind == "f" else None)
    return any_to_arrow(values.array if not isinstance(values.dtype, np.dtype) else values.to_numpy())


def frame_to_arrow(frame: "pandas.DataFrame") -> pa.Table:
    """A named index becomes a column; a column of mixed objects becomes text."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    return pa.Table.from_arrays([_column(values) for _, values in columns], [str(name) for name, _ in columns])
