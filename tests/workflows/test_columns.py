"""`hifrac columns` shows a reading, and the file that it writes reads the table in the same way."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import hifrac
from tests.loading import load_columns

EXAMPLE = Path(__file__).parents[2] / "examples" / "skyserver_simulated.csv"


def assert_round_trip(catalog, folder, **options):
    hifrac.columns(catalog, folder / "first.yaml", **options)
    hifrac.columns(catalog, folder / "second.yaml", conventions=folder / "first.yaml")
    expected = load_columns(catalog, need=(), **options)[1]
    for name in "first.yaml", "second.yaml":
        np.testing.assert_equal(load_columns(catalog, need=(), conventions=folder / name)[1], expected)


def test_it_shows_what_is_read_and_what_is_not(cli):
    finished = cli("columns", EXAMPLE)
    assert finished.status == 0
    assert ["mag_r", "modelMag_r"] in [line.split() for line in finished.out.splitlines()]
    assert "Not read: objID" in finished.out


def test_a_table_that_would_be_refused_is_described_and_its_file_can_be_mended(cli, saved, tmp_path):
    table, file = saved("name,z_best,bright\na,0.03,16\nb,0.02,15\n"), tmp_path / "mine.yaml"
    finished = cli("columns", table, "-o", file)
    assert finished.status == 0
    assert "--column redshift=z_best" in finished.out
    file.write_text(file.read_text().replace("columns:\n", "columns:\n  redshift: z_best\n  mag_r: bright\n"))
    named = hifrac.predict(table, columns={"redshift": "z_best", "mag_r": "bright"})
    assert list(hifrac.predict(table, conventions=file)["log_mhi_p50"]) == list(named["log_mhi_p50"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("z,g,r,M_r,dist,mstar\n0.03,16.5,16,-19.6,130,3e9\n0.03,16.5,16,-19.6,3,3e9", {}),
        ("z,rmag,dist\n0.03,16,130\n0.03,16,3", {"columns": {"distance": "dist"}}),
        (
            "cz [m/s],a,b,size,gmag\n9e6,16,9.1,2,17",
            {
                "columns": {"mag_r": "a", "log_mstar": "b", "r50": "size [kpc]", "mag_g": ""},
                "h0": 100,
                "mass_scale": "salpeter",
                "photometry": "hsc",
            },
        ),
        ("Z,LOGMSTAR,SFR\n0.03,9,1", {"conventions": "fastspecfit"}),
        ("z,B,R,logMHI,q\n0.03,17,16,9,2", {"columns": {"hi_upper_limit": "q==2", "ebv": "0"}}),
        ("z,yes,1.5,a: b\n0.03,16,17,9", {"columns": {"mag_r": "yes", "mag_g": "1.5", "log_mstar": "a: b"}}),
    ],
)
def test_the_file_reads_the_table_as_the_options_did(saved, tmp_path, text, options):
    assert_round_trip(saved(text), tmp_path, **options)


def test_an_edit_to_the_file_takes_effect(tmp_path):
    file = tmp_path / "mine.yaml"
    hifrac.columns(EXAMPLE, file)
    file.write_text(file.read_text().replace("mag_g: modelMag_g", "mag_g: modelMag_u"))
    assert hifrac.columns(EXAMPLE, conventions=file).inputs["mag_g"] == "modelMag_u"


def test_a_columns_name_stays_text(tmp_path):
    report = hifrac.columns({"log_mstar": [9.0], "x\nh0: 100\x1b[2J": [1]}, tmp_path / "mine.yaml")
    assert "h0" not in yaml.safe_load((tmp_path / "mine.yaml").read_text())
    assert "\x1b" not in str(report)


def test_the_output_is_yaml_and_replaces_no_input(saved, tmp_path):
    file = saved("title: mine", "mine.yaml")
    with pytest.raises(hifrac.HifracError, match=r"ends in \.yaml"):
        hifrac.columns(EXAMPLE, tmp_path / "mine.csv")
    with pytest.raises(hifrac.HifracError):
        hifrac.columns(EXAMPLE, file, conventions=file)
    assert file.read_text() == "title: mine"


def test_the_files_for_the_public_catalogues(real_data, tmp_path):
    names = "xgass/*.fits resolve/*.csv eco/*.csv sga/*.fits nsa/MKW* virgo/* lvg/*.dat mightee/* budhies/* evcc/*.dat"
    paths = [path for pattern in names.split() for path in real_data.glob(pattern)]
    assert len(paths) >= 13
    for path in paths:
        assert_round_trip(hifrac.read(path)[:200], tmp_path)
