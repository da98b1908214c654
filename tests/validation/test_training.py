import numpy as np

from hifrac.validation.training import assign_folds


def test_rows_of_one_galaxy_share_a_fold():
    folds = assign_folds(np.tile(np.arange(100), 2), seed=3)
    np.testing.assert_array_equal(folds[:100], folds[100:])
    assert np.bincount(folds).tolist() == [40] * 5
