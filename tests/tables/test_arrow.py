import numpy as np
import pyarrow as pa
import pytest

from hifrac.tables.arrow import to_numpy


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", "f4"])
def test_nulls_are_filled_without_a_change_of_type(dtype):
    values, missing = (np.arange(20) % 3).astype(dtype), np.arange(20) % 4 == 0
    found = to_numpy(pa.array(values, mask=missing)[9:], 1)
    np.testing.assert_array_equal(found, np.where(missing, np.ones(1, dtype), values)[9:], strict=True)
