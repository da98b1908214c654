import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM

from hifrac.catalogues.boundary import to_measurements
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.properties import derive

COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)


def galaxies(**columns):
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.array(value, float)) for value in columns.values()))
    return derive(to_measurements(dict(zip(columns, arrays, strict=True))))


def test_distances_and_sizes_are_astropys():
    z = np.array([0.004, 0.03, 0.149, 0.499])
    distance_mpc = COSMOLOGY.luminosity_distance(z).value
    r50_kpc = (5 * u.arcsec / COSMOLOGY.arcsec_per_kpc_proper(z)).to_value("kpc")
    for found in (galaxies(redshift=z, r50_arcsec=5), galaxies(distance_mpc=distance_mpc, r50_arcsec=5)):
        np.testing.assert_allclose(found.distance_mpc, distance_mpc, rtol=1e-4)
        np.testing.assert_allclose(found.r50_kpc, r50_kpc, rtol=3e-4)


def test_redshifts_go_to_the_cmb_frame_where_there_are_positions():
    apex = SkyCoord(264.021, 48.253, unit="deg", frame="galactic").icrs
    found = galaxies(redshift=0.02, ra=[apex.ra.deg, apex.ra.deg + 180, np.nan], dec=[apex.dec.deg, -apex.dec.deg, 0])
    shift_kms = 70 * (found.distance_mpc[:2] - found.distance_mpc[2])
    np.testing.assert_allclose(shift_kms, [370, -370], rtol=0.04)


def test_a_distance_wins_row_by_row():
    found = galaxies(redshift=0.004, distance_mpc=[30, np.nan])
    np.testing.assert_allclose(found.distance_mpc, [30, 17.18], atol=0.01)
    assert list(found.flags) == [0, Flag.NEARBY]


def test_a_surveys_masses_move_to_our_distance():
    found = galaxies(distance_mpc=100, log_mhi=9, log_mhi_distance_mpc=50, log_mstar=9, log_mstar_distance_mpc=50)
    np.testing.assert_allclose([found.log_mhi, found.features["log_mstar"]], 9.602, atol=1e-3)


def test_a_major_axis_is_no_circular_radius():
    found = galaxies(r50_major_kpc=2, axis_ratio=[1, 0.25], r50_kpc=np.nan)
    np.testing.assert_allclose(found.r50_kpc, [2 * 0.79, 2 * 0.79 * 0.25**0.2], rtol=1e-5)
    assert galaxies(r50_major_kpc=2, r50_kpc=1.1).r50_kpc[0] == pytest.approx(1.1)


def test_an_isophote_grows_back_by_what_dust_took():
    found = galaxies(distance_mpc=10, mag_b=13, d25_arcsec=206.265, ebv=[0, 0.2]).features["log_d25_kpc"]
    np.testing.assert_allclose(found, [1, 1 + 0.09 * 0.2 * 3.626], atol=2e-3)
