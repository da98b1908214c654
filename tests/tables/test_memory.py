import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time

from hifrac.errors import HifracError
from hifrac.tables.arrow import described_field, to_numpy
from hifrac.tables.memory import as_kind_of
from hifrac.tables.new_columns import OutputColumn, OutputColumns
from hifrac.tables.numbers import numbers_or_nan
from tests.loading import load_columns

NEW = pa.table(
    [[9.5, None], pa.array(["", "no_input"]).dictionary_encode()],
    schema=pa.schema(
        [
            described_field("log_mhi_p50", pa.float32(), "Median"),
            described_field("hifrac_flags", pa.dictionary(pa.int32(), pa.string()), "Flags"),
        ]
    ),
)


OURS = OutputColumns("hifrac_flags", [OutputColumn(name, "", None) for name in NEW.column_names])


def test_appending_twice_changes_nothing():
    once = OURS.after(pa.record_batch({"log_mhi_p50": [1, 2]}), NEW)
    assert once.schema.names == ["log_mhi_p50_input", "log_mhi_p50", "hifrac_flags"]
    assert OURS.after(once, NEW).equals(once, check_metadata=True)


def test_pandas_keeps_its_index_and_types():
    frame = pd.DataFrame(
        {"id": pd.array([2**62 + 1, None], "Int64"), "log_mhi_p50": [1, "x"], 3: pd.Categorical(["a", "b"])},
        index=[7, 7],
    )
    before = frame.copy()
    result = OURS.added_to(frame, NEW)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(result.iloc[:, :3], frame.rename(columns={"log_mhi_p50": "log_mhi_p50_input"}))
    assert result["hifrac_flags"].tolist() == ["", "no_input"]
    result.iloc[0, 3] = 1
    assert OURS.added_to(frame, NEW[:1], rows=[1])[3].tolist() == ["b"]
    assert as_kind_of(frame, pa.table({"id": [2**62 + 1, None]}))["id"][0] == 2**62 + 1


def test_pandas_columns_of_any_kind_are_read():
    frame = pd.DataFrame(
        {
            "z": np.array([0.02, np.nan, 0.04], ">f8"),
            "mag_r": [15, "faint", None],
            "r50": pd.array([1, None, 3], "Int64"),
            "axis_ratio": pd.Categorical(["0.5", "0.25", None]),
            "id": [2**70, 1, 2],
        }
    )
    expected = {
        "redshift": [0.02, np.nan, 0.04],
        "mag_r": [15, np.inf, np.nan],
        "r50_arcsec": [1, np.nan, 3],
        "axis_ratio": [0.5, 0.25, np.nan],
    }
    np.testing.assert_equal(load_columns(frame)[1], expected)


def test_astropy_keeps_its_class_units_masks_and_mixins():
    table = QTable(
        {
            "where": SkyCoord([10, 20], [-5, 5], unit="deg"),
            "when": Time([2020.0, 2021.0], format="jyear"),
            "distance": [5e4, 6e4] * u.kpc,
            "mag_r": [15, 16] * u.ABmag,
            "r50": MaskedColumn([1, 2], mask=[True, False], unit="arcmin"),
            "log_mhi_p50": [1, 2],
        },
        meta={"origin": "simulated"},
    )
    inputs = load_columns(table)[1]
    expected = {"ra": [10, 20], "dec": [-5, 5], "distance_mpc": [50, 60], "mag_r": [15, 16]}
    np.testing.assert_equal(inputs, expected | {"r50_arcsec": [np.nan, 120]})
    result = OURS.added_to(table, NEW)
    assert table.colnames[-1] == "log_mhi_p50" == table["log_mhi_p50"].name
    assert (type(result), result.meta, result["distance"].unit) == (QTable, table.meta, u.kpc)
    assert result["log_mhi_p50"].tolist() == [9.5, None]
    assert result["log_mhi_p50"].description == "Median"
    assert result["hifrac_flags"].tolist() == ["", "no_input"]


def test_float64_columns_are_not_copied():
    values = np.linspace(8, 11, 100)
    for table in (Table({"log_mstar": values}, copy=False), pa.table({"log_mstar": values})):
        assert np.shares_memory(load_columns(table)[1]["log_mstar"], values)


def test_a_path_gives_astropy(saved):
    result = OURS.added_to(saved("id,z\n007,0.02\nb,0.03\nc,0.04\n"), NEW, rows=[2, 0])
    assert (type(result), result["id"].tolist()) == (Table, ["c", "007"])


def test_other_objects_are_refused():
    with pytest.raises(HifracError, match="polars or Arrow table, not list"):
        load_columns([1, 2])


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", "f4"])
def test_nulls_are_filled_without_a_change_of_type(dtype):
    values, missing = (np.arange(20) % 3).astype(dtype), np.arange(20) % 4 == 0
    found = to_numpy(pa.array(values, mask=missing)[9:], 1)
    np.testing.assert_array_equal(found, np.where(missing, np.ones(1, dtype), values)[9:], strict=True)


def test_numeric():
    found = numbers_or_nan(pa.array([" 1.5", "−2", "1e3", "", None, "---", "-9999", "faint"], pa.string()))
    np.testing.assert_equal(found, [1.5, -2, 1000, *[np.nan] * 5])


def test_rows_can_be_picked_from_big_endian_frames_and_string_views():
    rows = np.array([2, 0])
    assert OURS.added_to(pd.DataFrame({"x": np.array([1, 2, 3], ">f8")}), NEW, rows)["x"].tolist() == [3, 1]
    views = pa.table({"name": pa.array(["a", "b", "c"], pa.string_view())})
    assert OURS.added_to(views, NEW, rows)["name"].to_pylist() == ["c", "a"]
