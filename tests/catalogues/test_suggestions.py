"""What a reading tells its user: in short, what was read, and what else might be."""

import re
import shlex

import pyarrow as pa
import pytest
from pytest import approx

from benchmarks.simulated import skyserver_table
from hifrac.errors import HifracError
from tests.loading import load_columns


def offered(line):
    return dict(option.split("=") for option in shlex.split(line[line.index("--column") :])[1::2])


def test_a_refusal_offers_the_likeliest_columns_ready_to_paste():
    noise = {f"junk{n}": [1.0, 2] for n in range(60)}
    table = pa.table({**noise, "logM_halo": [11.5, 12], "z_best": [0.02, 0.03], "logM_fit": [9.0, 10], "D": [88, 130]})
    with pytest.raises(HifracError) as refusal:
        load_columns(table)
    options = offered(str(refusal.value).splitlines()[1])
    assert options == {"redshift": "z_best", "distance_mpc": "D", "log_mstar": "logM_fit"}
    assert load_columns(table, options)[1]["log_mstar"] == approx([9, 10])


def test_unused_columns_are_named_if_they_agree_with_the_rest():
    table = pa.table(
        {
            **{"z": [0.02, 0.03], "rmag": [15.0, 16], "dist_group": [0.5, 1.2], "ellip_out": [0.4, 0.1]},
            **{"SFR_Ha": [10.0, 0.1], "SFR_Ha_err": [1.0, 0.1], "gmag_fiber": [18.5, 19], "gmag_auto": [15.6, 16.5]},
        }
    )
    options = offered(load_columns(table)[2].remarks[-1])
    assert options == {"mag_g": "gmag_auto", "ellipticity": "ellip_out", "log_sfr": "SFR_Ha [Msun/yr]"}
    _, inputs, reading = load_columns(table, options)
    assert (inputs["log_sfr"], inputs["axis_ratio"]) == (approx([1, -1]), approx([0.6, 0.9]))
    assert len(reading.remarks) == len(load_columns(table, dict.fromkeys(options, ""))[2].remarks) == 1


def test_the_note_is_short_and_the_provenance_is_whole():
    assert "mag_{u,g,r,i,z} = modelMag_*" in load_columns(skyserver_table(3))[2].remarks[0]
    bands = [[50.0, 80, 200, 700, 1100, 1400, 1600]]
    atlas = {"NSAID": [1], "RA": [150.0], "Z": [0.03], "ZDIST": [0.03], "SERSICFLUX": bands, "SERSICFLUX_IVAR": bands}
    atlas |= {"EXTINCTION": [[0.1] * 7], "PETROTH50": [5.0], "PETROTH90": [12.0], "BA90": [0.5], "MASS": [3e9]}
    reading = load_columns(pa.table(atlas))[2]
    assert len(reading.remarks[0]) < 250
    assert re.search(r"mag_r = mag\(SERSICFLUX\[4\]\);.*aperture = nsa", reading.describe())
