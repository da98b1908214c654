import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM

from hifrac.galaxies.flags import Flag
from hifrac.galaxies.properties import derive

COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)


def galaxies(**columns):
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.array(value, float)) for value in columns.values()))
    return derive(dict(zip(columns, arrays, strict=True)))


def test_distances_and_sizes_are_astropys():
    z = np.array([0.004, 0.03, 0.149])
    distance_mpc = COSMOLOGY.luminosity_distance(z).value
    r50_kpc = (5 * u.arcsec / COSMOLOGY.arcsec_per_kpc_proper(z)).to_value("kpc")
    for found in (galaxies(redshift=z, r50_arcsec=5), galaxies(distance_mpc=distance_mpc, r50_arcsec=5)):
        np.testing.assert_allclose(found.distance_mpc, distance_mpc, rtol=1e-4)
        np.testing.assert_allclose(found.r50_kpc, r50_kpc, rtol=2e-4)


def test_redshifts_go_to_the_cmb_frame_where_there_are_positions():
    apex = SkyCoord(264.021, 48.253, unit="deg", frame="galactic").icrs
    found = galaxies(redshift=0.02, ra=[apex.ra.deg, apex.ra.deg + 180, np.nan], dec=[apex.dec.deg, -apex.dec.deg, 0])
    shift_kms = 70 * (found.distance_mpc[:2] - found.distance_mpc[2])
    np.testing.assert_allclose(shift_kms, [370, -370], rtol=0.04)


def test_a_distance_wins_row_by_row():
    found = galaxies(redshift=0.004, distance_mpc=[30, np.nan])
    np.testing.assert_allclose(found.distance_mpc, [30, 17.18], atol=0.01)
    assert list(found.flags) == [0, Flag.NEARBY]


def test_luminosity_and_colour_by_hand():
    found = galaxies(distance_mpc=100, mag_g=16.7, mag_r=16.1, total_mag_r=[16, np.nan], ext_g=0.15, ext_r=0.1).features
    np.testing.assert_allclose(found["absmag_r"], [-19.1, -19.0], atol=1e-5)
    np.testing.assert_allclose(found["g_r"], 0.55, atol=1e-5)


def test_extinction_falls_back_on_other_bands_then_a_typical_value():
    found = galaxies(distance_mpc=100, mag_g=16, mag_r=16, ebv=[0.1, np.nan, np.nan], ext_r=[np.nan, 0.2285, np.nan])
    np.testing.assert_allclose(found.features["g_r"], [-0.1018, -0.1018, -0.0305], atol=1e-4)


def test_given_colours_and_absolute_magnitudes_win():
    found = galaxies(distance_mpc=100, mag_g=17, mag_r=16, ebv=0, g_r=[0.4, np.nan], absmag_r=[-20, np.nan]).features
    np.testing.assert_allclose([found["g_r"], found["absmag_r"]], [[0.4, 1], [-20, -19]], atol=1e-5)


@pytest.mark.parametrize("band", ["nuv", "u", "g", "i", "z"])
def test_any_one_band_gives_a_luminosity_with_an_error(band):
    found = galaxies(distance_mpc=100, **{f"mag_{band}": 16})
    assert -23.5 < found.features["absmag_r"][0] < -18
    assert found.errors["absmag_r"][0] > 0


@pytest.mark.parametrize(("g_r", "published"), [(0.5, 0.02), (1.0, 0.10)])
def test_k_correction_from_z_01_to_005_is_near_chilingarian_2010(g_r, published):
    """`published` is K(g−r) at z = 0.1 minus that of the same galaxy at 0.05, from their polynomials."""
    assert g_r - galaxies(redshift=0.1, g_r=g_r).features["g_r"][0] == pytest.approx(published, abs=0.025)


def test_a_surveys_masses_move_to_our_distance():
    found = galaxies(distance_mpc=100, log_mhi=9, log_mhi_distance_mpc=50, log_mstar=9, log_mstar_distance_mpc=50)
    np.testing.assert_allclose([found.log_mhi, found.features["log_mstar"]], 9.602, atol=1e-3)
