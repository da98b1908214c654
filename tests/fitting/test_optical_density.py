import numpy as np
import pytest

from hifrac.fitting.optical_density import OpticalDensity


def test_density_ties_together_features_and_sees_through_noise():
    rng = np.random.default_rng(0)
    truth = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 6000)
    scores, errors = truth.copy(), np.zeros_like(truth)
    scores[:2000, 1] = np.nan
    errors[2000:5000, 1] = 0.7
    scores += errors * rng.standard_normal(truth.shape)
    density = OpticalDensity.fit(scores, errors, np.ones(len(scores)), 2, 8, rng)
    draws = density.impute(np.array([[1.0, np.nan]]), np.zeros((1, 2)), 4000, rng)[0]
    assert (draws[:, 0] == 1).all()
    assert draws[:, 1].mean() == pytest.approx(0.8, abs=0.05)
    assert draws[:, 1].std() == pytest.approx(0.6, abs=0.05)
