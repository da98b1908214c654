import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hifrac
from benchmarks.simulated import skyserver_table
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


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def frame():
    return skyserver_table(300).to_pandas()


def test_a_dask_frame_equals_the_pandas_result_with_empty_partitions(frame):
    parts = [frame[:0], frame[:2], frame[:0], frame[2:]]
    lazy = hifrac.predict(dd.from_map(lambda index: parts[index], range(len(parts)), meta=frame[:0]))
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), hifrac.predict(frame), check_exact=True)


def test_every_partition_is_read_as_the_whole_would_be():
    # Alone, the last row's z would be taken for a magnitude.
    frame = pd.DataFrame({"z": [0.02, 0.03, 0.04, 15.0], "mag_r": 15.0})
    result = hifrac.load().predict(dd.from_pandas(frame, npartitions=4)).compute()
    pd.testing.assert_frame_equal(result, hifrac.predict(frame), check_exact=True)


def test_two_models_or_readings_of_one_frame_stay_apart(frame):
    lazy = dd.from_pandas(frame, npartitions=2)
    options = {}, {"model": "alfalfa-detected"}, {"columns": {"log_mstar": ""}}
    results = dask.compute(*(hifrac.predict(lazy, **one)["log_mhi_p50"] for one in options))
    for result, one in zip(results, options, strict=True):
        np.testing.assert_array_equal(result, hifrac.predict(frame, **one)["log_mhi_p50"])


def test_a_missing_column_is_reported_before_anything_is_computed(frame):
    with pytest.raises(hifrac.HifracError, match="Missing"):
        hifrac.predict(dd.from_pandas(frame[["ra", "dec"]], npartitions=2))


@pytest.mark.filterwarnings("ignore:::lsdb", "ignore:::hats", "ignore:::nested_pandas")  # Their own use of pandas.
def test_a_hats_catalogue_survives_a_query_prediction_and_saving(frame, tmp_path):
    import lsdb

    catalog = lsdb.from_dataframe(frame, lowest_order=0, highest_order=0, margin_threshold=3600)
    predicted = hifrac.predict(catalog.query("dec > 20"))
    assert isinstance(predicted, lsdb.Catalog)
    predicted.write_catalog(tmp_path / "hats", progress_bar=False)
    result = lsdb.open_catalog(tmp_path / "hats").compute().sort_values("objID")
    expected = hifrac.predict(frame[frame["dec"] > 20])
    for name in "objID", "log_mhi_p16", "log_mhi_std", "hifrac_flags":
        assert result[name].tolist() == expected[name].tolist()
    assert hifrac.predict(tmp_path / "hats", tmp_path / "again") == len(expected)
