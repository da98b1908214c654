import numpy as np
import pytest
from scipy import stats

from hifrac.models.mixture import Mixture
from hifrac.validation.scores import condition_on_detection, score_galaxies
from hifrac.validation.summary import check_calibration, summarise


def test_a_limit_scores_its_integral():
    scores = score_galaxies(Mixture.gaussian([9, 9, 9, np.nan], 0.5), [np.nan, 9, np.nan, 9], [9, 8, np.nan, 8])
    assert scores.scored.tolist() == [True, True, False, False]
    assert scores.nll[:2] == pytest.approx([np.log(2), -stats.norm.logpdf(0, scale=0.5)])
    assert scores.covered(0.68)[:2] == pytest.approx([(0.5 - 0.16) / 0.5, 1])
    summary = summarise(scores)
    assert (summary.n, summary.n_detections) == (2, 1)
    assert summary["mean_pit"].value == pytest.approx((0.25 + 0.5) / 2)
    assert summary["rmse"].value == 0


def test_a_sharp_threshold_gives_scipys_truncated_normal():
    mixture, truth = Mixture.gaussian(np.full(3, 9.0), 0.4), np.array([9.2, 9.5, 10.0])
    scores = condition_on_detection(score_galaxies(mixture, truth), mixture, np.array([9.1, 9.1, np.nan]), np.zeros(3))
    expected = stats.truncnorm([0.25, 0.25, -np.inf], np.inf, 9, 0.4)
    np.testing.assert_allclose(scores.nll, -expected.logpdf(truth))
    np.testing.assert_allclose(scores.pit_high, expected.cdf(truth))


@pytest.mark.parametrize("softness", [0.0, 0.2])
def test_the_true_model_is_calibrated_on_detections_only_once_selection_is_allowed_for(softness):
    rng = np.random.default_rng(0)
    truth = rng.normal(9, 0.4, 8000)
    truth = truth[truth > rng.normal(9.1, softness, len(truth))]
    mixture, ones = Mixture.gaussian(np.full(len(truth), 9.0), 0.4), np.ones(len(truth))
    plain = score_galaxies(mixture, truth)
    assert not check_calibration(plain).passed
    assert check_calibration(condition_on_detection(plain, mixture, 9.1 * ones, softness * ones)).passed
