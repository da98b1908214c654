import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Column, Table
from scipy import optimize

import hifrac
from hifrac.totals.weights import find_bright_limit, k_correction, range_without_outliers

COSMOLOGY = FlatLambdaCDM(70, 0.3)


def census(name, total, unit=None, **options):
    table = Table({"redshift": [0.02] * 4, "log_mstar": [9.5] * 4, "log_mhi": [9.0] * 4, "log_mhi_err": [0.001] * 4})
    table[name] = Column([total / 4] * 4, unit=unit)
    return hifrac.census(table, weights=name, **options)


@pytest.mark.parametrize("total", [0.01, 1, 4, 300])
def test_their_sum_alone_never_makes_weights_a_density(total):
    result = census("w", total)
    assert "Omega" not in str(result) and "Mpc3" not in str(result)
    assert ("log_mhi_density" in result.overall) == (total != 1)
    assert result.overall["mean_log_gs"] == pytest.approx(-0.5, abs=0.002)


@pytest.mark.parametrize(
    ("name", "total", "options"),
    [
        ("w", 0.05, {"per_mpc3": True}),
        ("w", 0.05, {"unit": "Mpc-3"}),
        ("inv_Vmax", 0.05, {}),
        ("w", 50, {"volume": 1000}),
    ],
)
def test_an_option_a_unit_or_a_name_does(name, total, options):
    result = census(name, total, **options)
    assert result.overall["log_mhi_density"] == pytest.approx(np.log10(0.05e9), abs=0.002)
    assert "Omega_HI: 3.68e-04" in str(result)


@pytest.mark.parametrize(
    ("name", "total", "options", "message"),
    [
        ("Vmax", 4e5, {}, "give 1/Vmax"),
        ("w", 0.05, {"unit": "Mpc-3", "volume": 10}, "leave out `volume=`"),
        ("w", 0.05, {"per_mpc3": True, "volume": 10}, "without `volume=`"),
    ],
)
def test_weights_that_cannot_be_what_is_said_stop_the_run(name, total, options, message):
    with pytest.raises(hifrac.HifracError, match=message):
        census(name, total, **options)


def volume(low, high):
    return np.ptp(COSMOLOGY.comoving_volume([low, high]).value) * 100 / 41_253


def test_vmax_ends_where_the_galaxy_fades_to_the_limit_or_the_sample_ends():
    table = pd.DataFrame(
        {"redshift": 0.1, "mag_r": [18.5, 14, 20.1, 19.0], "g_r": 0.95, "ext_r": [0, 0, 0, 0.5], "w": 2}
    )
    result = hifrac.census(table, magnitude_limit=20, area=100, redshift_range=(0.05, 0.3), draws=40)
    colour = hifrac.load().forecast(
        {name: table[name].to_numpy(float) for name in ("redshift", "mag_r", "g_r", "ext_r")}
    )

    def dimming(z):
        return COSMOLOGY.distmod(z).value + k_correction(np.array([z]), colour.galaxies.colour[:1], np.array(0))[0]

    farthest = optimize.brentq(lambda z: dimming(z) - dimming(0.1) - 1.5, 0.1, 0.3)
    found = result.table["hifrac_vmax_mpc3"]
    assert found[[0, 1]].tolist() == pytest.approx([volume(0.05, farthest), volume(0.05, 0.3)], rel=2e-3)
    assert found[3] == pytest.approx(found[0], rel=0.01)
    assert result.overall["n_no_weight"] == 1
    doubled = hifrac.census(table, magnitude_limit=20, area=100, redshift_range=(0.05, 0.3), draws=40, weights="w")
    assert doubled.overall["log_mhi_density"] - result.overall["log_mhi_density"] == pytest.approx(0.301, abs=1e-3)


def test_the_k_correction_undoes_the_one_that_gives_luminosities():
    z, g_r = np.array([0.02, 0.1, 0.2, 0.3]), np.array([0.4, 0.9, 0.7, 1.3])
    found = hifrac.load().forecast({"redshift": z, "mag_r": np.full(4, 19.0), "g_r": g_r, "ebv": 0 * z}).galaxies
    mag_r = found.features["absmag_r"] + COSMOLOGY.distmod(z).value + k_correction(z, found.colour, np.array(0))
    assert mag_r == pytest.approx(19, abs=0.04)


def test_a_few_outlying_redshifts_do_not_set_the_range():
    assert range_without_outliers(np.append(np.linspace(0.02, 0.05, 500), [0.001, 0.07, 0.3])) == (0.02, 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area": 10}, "needs both"),
        ({"magnitude_limit": -17, "area": 10}, "apparent r"),
        ({"magnitude_limit": 17, "area": 1e5}, "square degrees"),
        ({"magnitude_limit": 17, "area": 10, "volume": 5}, "leave out `volume=`"),
        ({"magnitude_limit": 12, "area": 10}, "brighter than r = 12"),
        ({"magnitude_limit": 17, "area": 10}, "no depth"),
        ({"magnitude_limit": 17, "area": 10, "redshift_range": (3000, 7000)}, "two ascending redshifts"),
    ],
)
def test_mistakes_in_a_magnitude_limit_are_refused(options, message):
    with pytest.raises(hifrac.HifracError, match=message):
        hifrac.census(pd.DataFrame({"redshift": [0.03], "mag_r": [16.0]}), **options)


def test_a_bright_limit_is_found_and_leaves_out_the_volume_nearby():
    rng = np.random.default_rng(0)
    mag_r = 17.7 + np.log10(rng.random(20_000)) / 0.6  # Euclidean counts
    assert (find_bright_limit(mag_r), find_bright_limit(mag_r[mag_r > 14.5])) == (0, pytest.approx(14.5, abs=0.03))
    table = {"redshift": 0.04, "mag_r": [15.0, 14.0], "g_r": 0.5, "ext_r": 0}
    found = hifrac.census(table, magnitude_limit=20, bright_limit=14.5, area=100, redshift_range=(0.01, 0.05), draws=40)
    assert found.table["hifrac_vmax_mpc3"] == pytest.approx([volume(0.0320, 0.05), np.nan], rel=0.01, nan_ok=True)


def test_a_density_from_vmax_has_the_error_of_counting():
    table = {"log_mstar": 9.0, "log_mhi": np.full(400, 9.0), "log_mhi_err": 0.01, "w": 1e-5}
    found = hifrac.census(table, weights="w", per_mpc3=True).overall
    half_width = (found["log_mhi_density_p84"] - found["log_mhi_density_p16"]) / 2
    assert half_width == pytest.approx(0.4343 / 20, rel=0.1)
