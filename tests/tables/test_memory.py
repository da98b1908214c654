"""One galaxy, and each kind of table in memory, comes back as it came."""

import math

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Row, Table
from astropy.time import Time

import hifrac
from hifrac.catalogues.loading import load_catalog
from hifrac.errors import HifracError
from hifrac.tables.memory import as_kind_of
from tests.loading import load_columns
from tests.tables.samples import NEW, OURS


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
        assert np.shares_memory(load_catalog(table).measurements.log_mstar.value, values)


def test_a_path_gives_astropy(saved):
    result = OURS.added_to(saved("id,z\n007,0.02\nb,0.03\nc,0.04\n"), NEW, rows=[2, 0])
    assert (type(result), result["id"].tolist()) == (Table, ["c", "007"])


def test_other_objects_are_refused():
    with pytest.raises(HifracError, match="polars or Arrow table, not list"):
        load_columns([1, 2])


def test_rows_can_be_picked_from_big_endian_frames_and_string_views():
    rows = np.array([2, 0])
    assert OURS.added_to(pd.DataFrame({"x": np.array([1, 2, 3], ">f8")}), NEW, rows)["x"].tolist() == [3, 1]
    views = pa.table({"name": pa.array(["a", "b", "c"], pa.string_view())})
    assert OURS.added_to(views, NEW, rows)["name"].to_pylist() == ["c", "a"]


GALAXY = {"name": "A", "cz_kms": 9000.0, "mag_r": 16.4, "mag_g": 16.9}
ROWS = [GALAXY, GALAXY | {"name": "B", "mag_r": 16.1}]
EXPECTED = hifrac.predict(pa.Table.from_pylist(ROWS))["log_mhi_p50"].to_pylist()


@pytest.mark.parametrize(
    ("galaxy", "kind"),
    [
        (GALAXY, dict),
        (GALAXY | {"cz_kms": 9e6 * u.m / u.s, "mag_r": np.float32(16.4), "mag_u": None}, dict),
        (pd.DataFrame(ROWS).iloc[0], pd.Series),
        (Table(ROWS)[0], Row),
        (QTable(ROWS[::-1], units={"cz_kms": "km/s"})[-1], Row),
    ],
)
def test_one_galaxy_comes_back_as_it_came(galaxy, kind):
    found = hifrac.predict(galaxy)
    assert type(found) is kind
    assert (found["name"], found["hifrac_flags"]) == ("A", "")
    assert found["log_mhi_p50"] == pytest.approx(EXPECTED[0], abs=1e-5)
    assert found["log_mhi_p50"] - found["hifrac_log_mstar"] == pytest.approx(found["log_gs_p50"], abs=1e-5)
    assert hifrac.load().distribution(galaxy).median() == pytest.approx(EXPECTED[:1], abs=1e-3)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: {"cz_kms": 9000 * u.km / u.s, "mag_r": np.array([16.4, 16.1], ">f8"), "mag_g": [16.9, 16.9]}, dict),
        (lambda: {name: column for name, column in pd.DataFrame(ROWS).items()}, dict),  # noqa: C416
        (lambda: pl.DataFrame(ROWS).with_columns(pl.col("name").cast(pl.Categorical)), pl.DataFrame),
        (lambda: pa.Table.from_pylist(ROWS).to_reader(), pa.Table),
        (lambda: Table(ROWS).as_array(), Table),
        (lambda: list(Table(ROWS)), Table),
    ],
)
def test_other_tables(make, kind, tmp_path):
    found = hifrac.predict(make())
    assert type(found) is kind
    assert np.array(found["log_mhi_p50"]) == pytest.approx(EXPECTED)
    assert np.array(found["mag_r"]) == pytest.approx([16.4, 16.1])
    assert hifrac.predict(make(), tmp_path / "out.fits") == 2
    assert type(hifrac.census(make()).table) is kind


def test_a_list_of_dicts_may_have_gaps_and_keeps_each_rows_own_names():
    rows = [*ROWS, {"log_mhi_mean": "mine", "mag_r": 15}]
    found = hifrac.predict(rows)
    assert [row["log_mhi_p50"] for row in found[:2]] == EXPECTED
    assert math.isnan(found[2]["log_mhi_p50"])
    assert (found[2]["log_mhi_mean_input"], "name" in found[2]) == ("mine", False)
    assert rows[0] == GALAXY


def test_a_second_prediction_replaces_the_first():
    once = hifrac.predict(GALAXY)
    assert hifrac.predict(once).keys() == once.keys()


@pytest.mark.parametrize(
    ("catalog", "words"),
    [
        ({"redshift": [0.02, 0.03], "mag_r": [15]}, "differ in length"),
        ([{"cz": 9000 * u.km / u.s}, {"cz": 3 * u.kpc}], "do not convert"),
        ({}, "lacks a column"),
        ([1, 2], "must be a path"),
    ],
)
def test_what_is_no_table_is_refused(catalog, words):
    with pytest.raises(hifrac.HifracError, match=words):
        hifrac.predict(catalog)
