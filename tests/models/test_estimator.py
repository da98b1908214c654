import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hifrac.models.estimator import MixtureRegressor

SMALL = {"members": 1, "components": 1}


@parametrize_with_checks([MixtureRegressor(**SMALL, steps=80)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline_recovers_a_known_line_and_scatter_from_limits_and_gaps():
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (600, 3))
    truth = 9 + 0.05 * (X[:, 0] - 50)
    y = truth + rng.normal(0, 0.3, len(X))
    X[::3, 1], X[:, 2] = np.nan, np.nan
    pipeline = make_pipeline(StandardScaler(), MixtureRegressor(**SMALL))
    with np.errstate(invalid="ignore"):
        pipeline.fit(X, np.maximum(y, 8.8), mixtureregressor__is_limit=y < 8.8)
    mean, std = pipeline.predict(X, return_std=True)
    # Taking the limits as values would put the mean 0.14 too high.
    assert np.mean(mean - truth) == pytest.approx(0, abs=0.06)
    assert np.median(std) == pytest.approx(0.3, abs=0.05)


def test_limits_alone_are_refused():
    with pytest.raises(ValueError, match="Every row is an upper limit"):
        MixtureRegressor().fit(np.eye(3), [1, 2, 3], is_limit=[True] * 3)
