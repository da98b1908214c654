import numpy as np
import pytest
from scipy import stats

from hifrac.models.mixture import Mixture
from hifrac.validation.calibration import check_calibration
from hifrac.validation.cross_validation import folds_of
from hifrac.validation.scores import score_galaxies
from hifrac.validation.selection import given_detection


def test_a_sharp_threshold_gives_scipys_truncated_normal():
    mixture, truth = Mixture.gaussian(np.full(3, 9.0), 0.4), np.array([9.2, 9.5, 10.0])
    scores = given_detection(score_galaxies(mixture, truth), mixture, np.array([9.1, 9.1, np.nan]), np.zeros(3))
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
    assert check_calibration(given_detection(plain, mixture, 9.1 * ones, softness * ones)).passed


def test_rows_of_one_galaxy_share_a_fold():
    folds = folds_of(np.tile(np.arange(100), 2), seed=3)
    np.testing.assert_array_equal(folds[:100], folds[100:])
    assert np.bincount(folds).tolist() == [40] * 5
