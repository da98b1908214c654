"""Upper limits never count as detections, however a table marks them."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from hifrac.errors import HifracError
from tests.loading import load_columns

NAN = np.nan
BASE = {"log_mstar": [9.0, 9.5, 10, 10.5], "logMHI": [9.3, 9.4, 9.7, 9.1]}


def inputs(extra, columns=None, need=("hi",)):
    return load_columns(pa.table(BASE | extra), columns, need=need)[1]


def assert_last_two_are_limits(found):
    assert_allclose(found["log_mhi"], [9.3, 9.4, NAN, NAN])
    assert_allclose(found["log_mhi_limit"], [NAN, NAN, 9.7, 9.1])


@pytest.mark.parametrize("columns", [None, {"log_mhi": "logMHI"}])
@pytest.mark.parametrize(
    "extra",
    [
        {"upper_limit": [False, False, True, True]},
        {"is_UL": ["", None, "Y", "yes"]},
        {"HI_detected": [1, 1, 0, 0]},
        {"HI_nondetection": [0.0, NAN, 1, 1]},
        {"logMHI_lim": [0, 0, 1, 1]},
        {"logMHI_limit": ["False", "False", "True", "True"]},
        {"log_mhi_flag": ["det", "det", "UL", "UL"]},
        {"flag": ["", "", "<", "upper limit"]},
        {"l_logMHI": ["", ":", "<", "<"]},
        {"detected": ["T", "T", "F", "F"], "HI_flag": [1, 2, 3, 1]},
        {"logMHI": [9.3, 9.4, None, None], "logMHI_lim": [None, None, 9.7, 9.1]},
        {"logMHI": [9.3, 9.4, None, None], "MHI_UL": [0, 0, 10**9.7, 10**9.1]},
    ],
)
def test_plain_marks_are_read(extra, columns):
    assert_last_two_are_limits(inputs(extra, columns))


@pytest.mark.parametrize(
    ("name", "cells", "key", "codes"),
    [
        ("HI_flag", [0, 0, 1, 1], "hi_upper_limit", ""),
        ("Flag", [1, 1, 0, 0], "hi_detected", ""),
        ("Flag", [0, 3, 1, 1], "hi_upper_limit", ""),
        ("HI_det", ["x", "x", "", ""], "hi_detected", ""),
        ("upper_limit", [0, 0, 2, 3], "hi_upper_limit", "==2,3"),
    ],
)
def test_an_unclear_flag_stops_only_the_commands_that_use_hi(name, cells, key, codes):
    with pytest.raises(HifracError, match=f"--column {key}={name}{codes}"):
        inputs({name: cells})
    unwanted = inputs({name: cells}, need=("prediction",))["log_mhi"]
    assert not np.isinf(unwanted).any()
    assert np.isnan(unwanted[2:] if key == "hi_upper_limit" else unwanted[:2]).all()
    assert_last_two_are_limits(inputs({name: cells}, {key: name + codes}))
    assert_allclose(inputs({name: cells}, {"hi_upper_limit": ""})["log_mhi"], BASE["logMHI"])


def test_codes_other_than_1_mark_limits_only_if_they_are_listed():
    with pytest.raises(HifracError, match="--column hi_upper_limit=quality==2,3"):
        inputs({"quality": [0, 0, 2, 3]}, {"hi_upper_limit": "quality"})


def test_a_stray_mark_spoils_only_its_row():
    assert_allclose(inputs({"detected": ["1", "maybe", "0", "1"]})["log_mhi"], [9.3, np.inf, NAN, 9.1])


def test_other_flags_are_left_alone():
    others = {"CO_detected": [1, 0, 0, 1], "flag": [0, 4, 16, 2], "limit": [17.7] * 4, "HI_flag": [0] * 4}
    assert_allclose(inputs(others)["log_mhi"], BASE["logMHI"])
