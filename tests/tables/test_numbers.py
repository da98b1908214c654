import numpy as np
import pyarrow as pa

from hifrac.tables.numbers import numbers_or_nan


def test_any_column_gives_numbers_or_nan():
    found = numbers_or_nan(pa.array([" 1.5", "−2", "1e3", "", None, "---", "-9999", "faint"], pa.string()))
    np.testing.assert_equal(found, [1.5, -2, 1000, *[np.nan] * 5])
