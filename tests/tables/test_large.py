import numpy as np
import pyarrow as pa

from hifrac.tables.large import StreamedRows, concatenate_on_disk


def test_a_column_on_disk_acts_as_the_array_does():
    values = np.random.default_rng(0).normal(size=1000)
    column = concatenate_on_disk({"x": part} for part in np.array_split(values, 7))["x"]
    for use in (lambda a: a[10:20], lambda a: a[[5, 3]], lambda a: a[a > 0], lambda a: a + 1, lambda a: a[3], np.max):
        assert type(use(column)) is type(use(values))
        assert np.array_equal(use(column), use(values))


def test_tables_in_turn_are_cut_anywhere():
    whole = pa.table({"n": range(20)})
    joined = StreamedRows(whole[start : start + 3] for start in range(0, 20, 3))
    assert all(joined[span].equals(whole[span]) for span in (slice(0, 2), slice(2, 11), slice(11, 20)))
