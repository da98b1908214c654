import numpy as np
import pytest
from scipy import special, stats

from hifrac.observing.yields import INTERVAL_LEVELS, forecast_yield


def forecast(posterior, threshold, log_floor=0.0):
    softness = np.full(len(threshold), 0.1)
    return forecast_yield(
        posterior.detection_probability(threshold, softness), posterior, (threshold, softness), log_floor
    )


def ends(found):
    return [found.p025, found.p16, found.p84, found.p975]


@pytest.mark.parametrize("n", [1, 7, 400])
def test_like_galaxies_and_a_sure_model_give_the_binomial(make_posterior, n):
    found = forecast(make_posterior(n), np.full(n, 9.0))
    assert ends(found) == stats.binom.ppf(INTERVAL_LEVELS, n, found.expected / n).tolist()


def test_the_models_own_error_widens_the_interval_as_in_a_simulation(make_posterior):
    n, trials, offsets, rng = 1000, 3000, np.array([-0.05, 0, 0.08]), np.random.default_rng(0)
    threshold = rng.uniform(8, 10, n)
    shift = rng.choice(offsets, (trials, 1)) + rng.normal(0, 0.1, (trials, 1))
    chances = sum(
        weight * special.ndtr((mean + shift - threshold) / sigma)  # less the shared error, plus the softness
        for weight, mean, sigma in ((0.7, 9.3, 0.3), (0.3, 8.2, 0.5))
    )
    counts = (rng.random((trials, n)) < chances).sum(axis=1)
    shared, alone = forecast(make_posterior(n, 0.1, offsets), threshold), forecast(make_posterior(n), threshold)
    assert ends(shared) == pytest.approx(np.quantile(counts, INTERVAL_LEVELS), abs=7)
    assert shared.p84 - shared.p16 > 3 * (alone.p84 - alone.p16)


@pytest.mark.parametrize(("threshold", "log_floor"), [(7.5, 8.4), (8.8, 8.4), (7.5, np.nan)])
def test_the_part_from_the_prior_lies_between_the_threshold_and_the_floor(make_posterior, threshold, log_floor):
    rng, n = np.random.default_rng(0), 200_000
    masses = np.where(rng.random(n) < 0.7, rng.normal(9.3, 0.3, n), rng.normal(8.2, 0.5, n)) + rng.normal(0, 0.1, n)
    found = forecast(make_posterior(100), np.full(100, threshold), log_floor)
    assert found.from_prior == pytest.approx(100 * np.mean((masses > threshold) & (masses < log_floor)), abs=0.3)
