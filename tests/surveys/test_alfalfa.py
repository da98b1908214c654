from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import norm

from benchmarks import alfalfa_footprint, match_accuracy
from benchmarks.alfalfa_completeness import log_completeness_line
from hifrac.catalogues.boundary import to_measurements
from hifrac.galaxies import line as hi
from hifrac.galaxies.features import derive
from hifrac.sky.crossmatch import crossmatch
from hifrac.surveys import alfalfa
from hifrac.surveys.matching import alfalfa_positions, match_alfalfa


def galaxies(**columns):
    return derive(
        to_measurements(dict(zip(columns, np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True)))
    )


@pytest.fixture(scope="module")
def sources(real_data):
    return alfalfa.read_sources()


def test_footprint_has_its_notches_and_crosses_ra_zero():
    inside = [
        (180, 10),
        (0, 20),
        (360, 20),
        (359.9, 1),
        (-10, 20),
        (40, 30),
        (150, 21),
        (120, 27),
        (180, 35.9),
    ]
    outside = [
        (120, 21),
        (240, 21),
        (120, 35),
        (80, 10),
        (300, 10),
        (180, -1),
        (180, 36.5),
        (np.nan, 5),
        (5, np.nan),
    ]
    assert alfalfa.in_footprint(*np.transpose(inside)).all()
    assert not alfalfa.in_footprint(*np.transpose(outside)).any()


def test_band_leaves_out_the_milky_way_and_the_radar():
    cz_kms = np.array([-300, 1000, 14_900, -2500, 0, 15_600, 17_000, 30_000, np.nan])
    assert alfalfa.was_observed(180, 10, cz_kms).tolist() == [True] * 3 + [False] * 6


@pytest.fixture
def uncorrected(monkeypatch):
    """The threshold that the completeness line and the widths alone imply."""
    monkeypatch.setattr(alfalfa, "OWN_MASS_CORRECTION", (0, 0))


def test_the_measured_correction_lowers_and_softens_the_threshold(monkeypatch):
    galaxy, found = galaxies(distance_mpc=200.0, log_mstar=10.0), []
    for correction in ((0, 0), (-0.05, 0.2)):
        monkeypatch.setattr(alfalfa, "OWN_MASS_CORRECTION", correction)
        found.append(np.ravel(alfalfa.detection_threshold(galaxy)))
    assert found[1] == pytest.approx([found[0][0] - 0.1, np.hypot(found[0][1], 0.2)])


@pytest.mark.parametrize("code_1_only", [False, True])
@pytest.mark.parametrize(("log_mstar", "axis_ratio"), [(8.0, 0.9), (9.5, 0.3), (10.5, 0.6), (11.2, np.nan)])
def test_threshold_and_softness_describe_a_simulated_survey(log_mstar, axis_ratio, code_1_only, uncorrected):
    galaxy = galaxies(distance_mpc=100.0, log_mstar=log_mstar, axis_ratio=axis_ratio)
    (limit,), (softness,) = alfalfa.detection_threshold(galaxy, code_1_only=code_1_only)
    offset, roll_off = alfalfa.CODE_1_COMPLETENESS if code_1_only else alfalfa.KNOWN_REDSHIFT_COMPLETENESS
    scatter = hi.line_width_scatter_dex(axis_ratio) * np.random.default_rng(6).normal(size=20_000)

    def share_detected(log_mhi):
        line = log_completeness_line(hi.log_line_width(log_mstar, log_mhi, axis_ratio) + scatter + np.log10(1.02295))
        return norm.cdf(np.log10(hi.flux_from_log_mhi(log_mhi, 100, 0.02295)), line + offset, roll_off).mean()

    assert share_detected(limit) == pytest.approx(0.5, abs=0.03)
    # At the knee the true curve is skewed, so a Gaussian can match its width but not each side.
    assert share_detected(limit + softness) - share_detected(limit - softness) == pytest.approx(0.683, abs=0.03)


def test_threshold_follows_distance_and_noise_and_ignores_the_measured_hi(uncorrected):
    plain = galaxies(ra=180.0, dec=[9.0, 9, 1, 9], distance_mpc=[50.0, 100, 100, np.nan], log_mstar=11.0)
    near, far, noisy, unknown = limits = alfalfa.detection_threshold(plain)[0]
    assert far - near == pytest.approx(2 * np.log10(2), abs=0.01)
    assert noisy - far == pytest.approx(np.log10(3.0 / 2.34), abs=0.01)
    assert np.isnan(unknown)
    np.testing.assert_array_equal(alfalfa.detection_threshold(replace(plain, log_mhi=np.full(4, 10.5)))[0], limits)


def test_the_catalogues_traps(sources):
    assert (len(sources), np.sum(sources.code == 1)) == (31_502, 25_434)
    assert np.isnan(sources.optical_ra).sum() == np.isnan(sources.optical_dec).sum() == 344
    assert sources.agc[np.isnan(sources.flux_jy_kms)].tolist() == [1117, 715637]
    assert sources.agc[np.isnan(sources.log_mhi)].tolist() == [1117, 715637]


def test_formulas_reproduce_the_catalogue(sources):
    snr = alfalfa.signal_to_noise(sources.flux_jy_kms, sources.w50_kms, sources.rms_mjy)
    assert np.nanmedian(abs(snr / sources.snr - 1)) < 0.01
    log_mhi = hi.log_mhi_from_flux(sources.flux_jy_kms, sources.distance_mpc, 0)
    assert np.nanpercentile(abs(log_mhi - sources.log_mhi), 99) < 0.01


def test_strips_come_from_the_grid_list_and_hold_the_sources(sources):
    assert alfalfa_footprint.derive_strips() == alfalfa.STRIPS
    assert alfalfa.in_footprint(sources.ra, sources.dec).mean() > 0.98


def test_threshold_forecasts_which_xgass_galaxies_alfalfa_lists(real_data, sources):
    xgass = Table.read(real_data / "xgass/xGASS_representative_sample.fits")
    names = {"ra": "RA", "dec": "DEC", "redshift": "zSDSS", "log_mstar": "lgMstar", "axis_ratio": "expAB_r"}
    found = match_alfalfa(
        derive(to_measurements({ours: np.array(xgass[theirs], float) for ours, theirs in names.items()})), sources
    )
    rows = found.is_unbiased & (xgass["HIconf_flag"] < 1)
    forecast = norm.cdf(xgass["lgMHI"][rows], found.log_mhi_limit[rows], found.softness_dex[rows])
    assert forecast.mean() == pytest.approx(np.mean(found.detected[rows]), abs=0.06)


def test_centroids_beat_the_nearest_neighbour_on_eco_and_are_calibrated(sources):
    eco = match_accuracy.optical_samples()["ECO"]
    truth = match_accuracy.true_galaxies(sources, eco)
    found = crossmatch(*eco, alfalfa_positions(sources, centroids=True))
    ours = match_accuracy.score(match_accuracy.chosen_galaxies(sources, found), truth)
    assert ours.f1 > match_accuracy.score(match_accuracy.nearest_galaxies(sources, eco), truth).f1 > 0.98
    for _, _, n_pairs, probability, share_right in match_accuracy.reliability(found, truth):
        assert abs(share_right - probability) < 3 * np.sqrt(probability * (1 - probability) / n_pairs)
