import numpy as np
import pytest

from hifrac.paper.config import PROXY, TARGET
from hifrac.paper.sample import with_noise


def test_noise_follows_the_errors_into_the_proxy(sample):
    noisy = with_noise(sample.columns, 2, 0.1, seed=0)
    assert np.std(noisy["logSFRN"] - sample.columns["logSFRN"]) == pytest.approx(0.2, rel=0.1)
    assert np.nanstd(noisy[PROXY] - sample.columns[PROXY]) > 0.3
    assert (np.isnan(noisy["iMAG"]) == np.isnan(sample.columns["iMAG"])).all()
    assert (noisy[TARGET] == sample.columns[TARGET]).all()
