import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from hifrac.fitting.linear import fit_linear, fit_tobit
from hifrac.paper.gas_fractions import surface_brightness, zhang_2009


@pytest.fixture
def plane():
    rng = np.random.default_rng(0)
    inputs = rng.normal([10, 0.5], [0.7, 0.2], (5000, 2))
    return inputs, 4 + inputs @ [0.6, -1.5] + rng.normal(0, 0.3, 5000)


def test_least_squares_agrees_with_scikit_learn(plane):
    expected = LinearRegression().fit(*plane).predict(plane[0])
    assert fit_linear(*plane).predict(plane[0]).mean() == pytest.approx(expected)


def test_without_features_it_is_the_dummy(plane):
    guess = fit_linear(plane[0][:, :0], plane[1]).predict(np.empty((1, 0)))
    assert (guess.mean()[0], guess.std()[0]) == pytest.approx((plane[1].mean(), plane[1].std()))


def test_tobit_recovers_a_half_censored_plane(plane):
    inputs, truth = plane
    inputs = np.column_stack([inputs, np.full(len(truth), np.nan)])
    model = fit_tobit(inputs, np.where(truth > 9.25, truth, np.nan), 9.25)
    assert [*model.slopes, model.sigma] == pytest.approx([0.6, -1.5, 0, 0.3], abs=0.04)
    assert model.predict(np.full((1, 3), np.nan)).mean() == pytest.approx(9.25, abs=0.03)


def test_zhang_relation():
    mu_i = surface_brightness(np.array([15.0]), np.array([10 / np.sqrt(2 * np.pi)]))
    assert mu_i == pytest.approx(20)
    assert zhang_2009(np.array([0.5]), mu_i).mean() == pytest.approx(-0.64706)
