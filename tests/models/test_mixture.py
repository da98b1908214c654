import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from hifrac import Mixture

LEVELS = np.array([0.001, 0.025, 0.16, 0.5, 0.84, 0.975, 0.999])


def random_mixture(seed, n=6, spread=1.0, shape=(4, 3)):
    rng = np.random.default_rng(seed)
    size = (n, *shape)
    return Mixture(rng.random(size) + 1e-3, rng.normal(9, spread, size), 10 ** rng.uniform(-1.7, 0, size))


def scipy_cdf(mixture, row):
    weights = mixture.weights[row].ravel() / mixture.n_members
    return lambda x: weights @ stats.norm.cdf(x, mixture.means[row].ravel(), mixture.sigmas[row].ravel())


@given(st.integers(0, 10_000), st.sampled_from([0.05, 1.0, 8.0]))
def test_quantiles_are_ordered_and_agree_with_root_finding(seed, spread):
    mixture = random_mixture(seed, n=2, spread=spread)
    found = mixture.ppf(LEVELS[:, None])
    assert (np.diff(found, axis=0) > 0).all()
    for row in range(len(mixture)):
        cdf = scipy_cdf(mixture, row)
        expected = [optimize.brentq(lambda x, q=q, cdf=cdf: cdf(x) - q, -60, 80) for q in LEVELS]
        np.testing.assert_allclose(found[:, row], expected, atol=1e-5)


def test_quantiles_of_two_distant_narrow_peaks():
    mixture = Mixture([[0.3, 0.7]], [[2.0, 11.0]], [[1e-4, 0.01]])
    expected = [stats.norm.ppf(0.16 / 0.3, 2, 1e-4), stats.norm.ppf(0.2 / 0.7, 11, 0.01)]
    np.testing.assert_allclose(mixture.ppf([0.16, 0.5]), expected, atol=1e-7)


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "logcdf", "sf"])
def test_one_gaussian_is_scipys(method):
    x = np.array([[-5.0], [9.2], [10.5]])
    ours, theirs = Mixture.gaussian([9, 10], [0.3, 0.5]), stats.norm([9, 10], [0.3, 0.5])
    np.testing.assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), rtol=1e-10)


def test_moments_are_the_integrals_of_the_density():
    mixture, x = random_mixture(1), np.linspace(0, 22, 40_001)[:, None]
    density = mixture.pdf(x)
    mean = integrate.trapezoid(x * density, x, axis=0)
    np.testing.assert_allclose(mixture.mean(), mean, rtol=1e-6)
    np.testing.assert_allclose(mixture.var(), integrate.trapezoid((x - mean) ** 2 * density, x, axis=0), rtol=1e-6)
    np.testing.assert_allclose(mixture.linear_mean(), integrate.trapezoid(10**x * density, x, axis=0), rtol=1e-5)


def test_variance_splits_as_in_the_papers_equation_9():
    mixture = Mixture(1, [[[9.0], [9.6]]], [[[0.3], [0.4]]])
    assert mixture.epistemic_std() == pytest.approx(0.3)
    assert mixture.aleatoric_std() == pytest.approx(np.sqrt((0.09 + 0.16) / 2))


def test_draws_follow_the_cdf_and_the_seed():
    mixture = random_mixture(2, n=3)
    draws = mixture.rvs(4000, random_state=5)
    assert draws.shape == (4000, 3)
    assert mixture.rvs(random_state=1).shape == (3,)
    assert all(stats.kstest(column, "uniform").pvalue > 0.001 for column in mixture.cdf(draws).T)
    np.testing.assert_array_equal(draws, mixture.rvs(4000, random_state=5))


def test_a_row_without_a_prediction_is_nan_and_leaves_the_others_alone():
    mixture = Mixture.gaussian([9, np.nan, 10], 0.3)
    np.testing.assert_allclose(mixture.median(), [9, np.nan, 10])
    assert np.isnan([mixture.cdf(9)[1], mixture.std()[1], mixture.rvs(random_state=0)[1]]).all()
    assert mixture[:0].median().shape == (0,)


def test_ends_of_the_unit_interval():
    np.testing.assert_array_equal(random_mixture(3, n=1).ppf([0, 1, 1.5]), [-np.inf, np.inf, np.nan])


@pytest.mark.parametrize(("weights", "sigmas"), [([[-1, 2]], 1), ([[0, 0]], 1), ([[1, 1]], 0)])
def test_impossible_parameters_are_refused(weights, sigmas):
    with pytest.raises(ValueError, match="non-negative"):
        Mixture(weights, 9, sigmas)
