import itertools

import numpy as np
import pandas as pd
import pytest

import hifrac
from hifrac.catalogues.boundary import to_measurements
from hifrac.surveys.duplicates import find_duplicates

ARCSEC = 1 / 3600
GALAXY = {"ra": 150.12345, "dec": 20.54321, "redshift": 0.03, "mag_r": 16.0, "mag_u": 18.0, "log_mhi": np.nan}


def counted(*changes):
    rows = pd.DataFrame([GALAXY | change for change in changes])
    return find_duplicates(to_measurements({name: rows[name].to_numpy(float) for name in rows})).first.tolist()


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        ({}, True),
        ({"dec": GALAXY["dec"] + ARCSEC, "redshift": 0.0303, "mag_r": 16.2, "mag_u": 19.0}, True),
        ({"redshift": np.nan}, True),
        ({"dec": GALAXY["dec"] + 4 * ARCSEC}, False),
        ({"redshift": 0.035}, False),
        ({"mag_r": 17.0, "mag_u": 19.0}, False),
        ({"ra": np.nan}, False),
    ],
)
def test_what_makes_two_rows_one_galaxy(change, is_same):
    assert (len(set(counted({}, change))) == 1) == is_same


def test_at_a_rounded_position_only_equal_rows_are_one_galaxy():
    place = {"ra": 150.12, "dec": 20.54}
    assert counted(place, place | {"mag_r": 16.1}, place) == [0, 1, 0]
    assert counted(place, place | {"log_mhi": 9.0}) == [1, 1]


def test_rows_at_a_placeholder_stay_apart():
    assert counted(*[{"ra": 0, "dec": 0}] * 3) == [0, 1, 2]
    assert counted(*({"redshift": 0.02 + 1e-5 * (row // 2)} for row in range(100))) == list(range(100))


def test_the_fullest_row_counts_in_any_order():
    changes = [{"mag_u": np.nan}, {"log_mhi": 9.0}, {"redshift": np.nan, "log_mhi": 9.0}, {}]
    assert (counted(*changes), counted(*changes[::-1])) == ([1] * 4, [2] * 4)


@pytest.fixture
def repeated(sky):
    """Every fourth galaxy again, from another catalogue that has no u band, and all shuffled."""
    again = sky[::4].assign(ra=sky.ra + 0.7 * ARCSEC, z=sky.z + 5e-5, modelMag_u=np.nan)
    return pd.concat([sky, again]).sample(frac=1, random_state=0)


def test_twins_share_one_match(cli, sky, repeated, tmp_path):
    once, found = hifrac.match(sky), hifrac.match(repeated)
    assert found.match_flags.str.contains("duplicate").equals(repeated.modelMag_u.isna())
    found["match_flags"] = found.match_flags.str.replace("duplicate", "").str.strip()
    new = once.columns.difference(sky.columns)
    pd.testing.assert_frame_equal(found[new], once.loc[repeated.index, new])
    repeated.assign(log_mhi=np.where(repeated.modelMag_u.isna(), 9, np.nan)).to_csv(tmp_path / "0.csv", index=False)
    for run in 0, 1:
        assert "repeat a galaxy: 150" in cli("match", tmp_path / f"{run}.csv", "-o", tmp_path / f"{run + 1}.csv").err
    assert (tmp_path / "1.csv").read_text() == (tmp_path / "2.csv").read_text()


def test_a_galaxy_is_observed_once_and_is_not_its_own_neighbour(sky, repeated):
    once, found = (hifrac.plan(table, telescope="gbt", hours=100) for table in (sky, repeated))
    assert sorted(found.table.index) == sorted(once.table.index)
    assert found.skipped["that repeat a galaxy"] == 150
    once, found = (hifrac.plan(table, telescope="gbt", minutes=5) for table in (sky, repeated))
    assert found.detections.expected == pytest.approx(once.detections.expected)
    assert found.table.plan_flags.str.contains("duplicate").sum() == 150
    np.testing.assert_equal(found.table.plan_neighbour_arcmin.values, once.table.plan_neighbour_arcmin[repeated.index])


def test_a_galaxy_is_summed_once_with_the_hi_of_either_row(repeated):
    is_twin = repeated.modelMag_u.isna()
    mass = np.where(is_twin | (repeated.index % 4 > 0), 9.0, np.nan)
    found = hifrac.census(repeated.assign(log_mhi=mass, log_mhi_err=0.01), draws=40, export_draws=2)
    assert (found.overall["n"], found.overall["n_measured"], found.overall["n_duplicate"]) == (750, 600, 150)
    assert found.overall["log_mhi_total"] == pytest.approx(9 + np.log10(600), abs=1e-3)
    assert (found.table.log_mhi_source == "duplicate").equals(is_twin)
    assert np.isnan(found.draws[:, 0]).tolist() == is_twin.tolist()


def test_twins_are_one_galaxy_beside_a_third_row_that_is_another():
    twin, behind = {"mag_r": 16.01, "redshift": 0.03001}, {"redshift": 0.12}
    for rows in itertools.permutations([{}, twin, behind]):
        first = counted(*rows)
        assert len(set(first)) == 2 and first.count(first[rows.index(behind)]) == 1
    # A row that could be either does not make them one.
    assert len(set(counted({}, behind, {"redshift": np.nan}))) == 3
