import numpy as np
import pytest
from scipy import integrate, stats

from hifrac.fitting.loop import Schedule, TrainingRows, fit_network, predictive_mixture
from hifrac.models.likelihood import log_likelihood, outcomes
from hifrac.models.mixture_math import Components
from hifrac.models.networks import MixtureEnsemble

WEIGHTS, MEANS, SIGMAS = np.array([0.3, 0.7]), np.array([8.2, 9.4]), np.array([0.5, 0.25])
COMPONENTS = Components(*(part[None, :, None] for part in (np.log(WEIGHTS), MEANS, SIGMAS)))


def density(y):
    return WEIGHTS @ stats.norm.pdf(y, MEANS, SIGMAS)


def integral(function):
    return integrate.quad(lambda y: density(y) * function(y), 4, 13, points=[9.1, 9.5])[0]


def likelihood(*arguments, **options):
    return np.exp(log_likelihood(COMPONENTS, outcomes(*arguments, **options))).item()


def test_each_kind_of_row_is_its_integral():
    detected_share = integral(lambda y: stats.norm.cdf(y, 9.1, 0.15))
    assert likelihood([9.5]) == pytest.approx(density(9.5), rel=1e-4)
    assert likelihood([9.5], 0.1) == pytest.approx(integral(lambda y: stats.norm.pdf(9.5, y, 0.1)), rel=1e-4)
    assert likelihood([np.nan], threshold=9.1) == pytest.approx(integral(lambda y: y < 9.1), rel=1e-4)
    assert likelihood([np.nan], threshold=9.1, softness=0.15) == pytest.approx(1 - detected_share, rel=1e-4)
    truncated = likelihood([9.5], threshold=9.1, softness=0.15, detections_only=True)
    assert truncated == pytest.approx(density(9.5) / detected_share, rel=1e-4)


def test_a_limit_far_below_the_model_stays_finite():
    assert -100 > log_likelihood(COMPONENTS, outcomes([np.nan], threshold=0.0)).item() > -200


def test_a_non_detection_needs_a_threshold():
    with pytest.raises(ValueError, match="need a threshold"):
        outcomes([9.0, np.nan])


def true_mean(x):
    return 9.2 + 0.5 * x[:, 0] - 0.15 * x[:, 1] ** 2


def largest_error_dex(use_limits, know_selection):
    """Fit a simulated flux-limited survey, and compare with the truth where it detects about half."""
    rng, network = np.random.default_rng(0), MixtureEnsemble(members=1, hidden=(16,), components=1)
    x = rng.uniform(-1.5, 1.5, (40_000, 2)).astype(np.float32)
    log_mhi = true_mean(x) + rng.normal(0, 0.3, len(x))
    threshold = 9.1 + 2 * np.log10(rng.uniform(0.3, 1.6, len(x)))
    detected = log_mhi > threshold + rng.normal(0, 0.1, len(x))
    kept = np.flatnonzero(detected | use_limits)[:16_000]
    seen = outcomes(
        np.where(detected, log_mhi, np.nan)[kept], 0, threshold[kept], 0.1, know_selection and not use_limits
    )
    params = fit_network(network, TrainingRows(x[kept], seen), schedule=Schedule(30, 256, 0.02), seed=0).params
    probes = x[:2000][(true_mean(x[:2000]) > 8.9) & (abs(x[:2000]) < 1.3).all(axis=1)]
    found = predictive_mixture(network, params, probes)
    return max(abs(found.mean() - true_mean(probes)).max(), abs(found.std() - 0.3).max())


def test_training_recovers_the_truth_behind_a_flux_limit_unless_it_ignores_selection():
    assert largest_error_dex(use_limits=True, know_selection=True) < 0.05
    assert largest_error_dex(use_limits=False, know_selection=True) < 0.05
    assert largest_error_dex(use_limits=False, know_selection=False) > 0.1


def test_a_listed_galaxy_gains_no_more_than_the_floor_allows():
    """A mean far below the threshold must not explain a catalogue of detections."""
    far_below = Components(*(np.full((1, 1, 1), value, np.float32) for value in (0, 8.0, 0.25)))
    plain, listed = (log_likelihood(far_below, outcomes([9.1], 0, 9.0, 0.05, only)) for only in (False, True))
    assert (listed - plain).item() == pytest.approx(-np.log(0.02), abs=1e-4)
