import numpy as np
import pyarrow as pa
import pytest

from hifrac import HifracError
from hifrac.totals.groups import group_by_column


def labels_of(cells, bins=None):
    grouping = group_by_column("x", pa.chunked_array([cells]), bins)
    return [grouping.labels[index] for index in grouping.index]


def test_every_value_has_a_bin_and_the_last_edge_is_closed():
    expected = ["below 8", "[8, 9)", "[9, 10]", "[9, 10]", "above 10", "(missing)", "(missing)"]
    assert labels_of([7.0, 8, 9, 10, 11, None, -9999], [8, 9, 10]) == expected
    assert labels_of(["7", "8,0", "9,0", "10", "11", "", "bad"], [8, 9, 10]) == expected


def test_a_number_of_bins_fills_them_equally():
    assert np.unique(labels_of(np.arange(1000.0) ** 2, 4), return_counts=True)[1].tolist() == [250] * 4


def test_text_flags_and_a_few_numbers_are_categories():
    assert labels_of(["field", " cluster", None, "", "field"]) == [
        "field",
        "cluster",
        "(missing)",
        "(missing)",
        "field",
    ]
    assert labels_of([True, False]) == ["true", "false"]
    assert labels_of([2, 1, None]) == ["2", "1", "(missing)"]


@pytest.mark.parametrize(
    ("cells", "bins", "message"),
    [
        ([f"NGC {n}" for n in range(501)], None, "501 distinct values"),
        (["a", "b"], 3, "not numeric"),
        ([1.0, 2.0], [3, 1], "ascending"),
        ([1.0, 2.0], 0, "1 to 500 bins"),
        ([[1.0, 2.0]], None, "several values"),
    ],
)
def test_what_cannot_be_divided_is_refused(cells, bins, message):
    with pytest.raises(HifracError, match=message):
        labels_of(cells, bins)
