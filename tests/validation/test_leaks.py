import numpy as np
import pytest

from hifrac import HifracError
from hifrac.validation.leaks import leak_reason, measure_distance_leak, refuse_leaks
from hifrac.validation.splits import random_split


@pytest.mark.parametrize(
    "name", ["logMHI", "e_logMHI", "log_mhi_limit", "W50", "SNR", "HIflux", "Flag", "match_probability"]
)
def test_the_answer_is_refused(name):
    with pytest.raises(HifracError, match=name):
        refuse_leaks(["iMAG", name])


def test_optical_columns_are_allowed():
    assert not any(map(leak_reason, ["iMAG", "e_logMsT", "Dist", "g-i", "petroFlux_r", "logSFR22"]))


def test_an_absolute_and_an_apparent_magnitude_reveal_distance():
    rng = np.random.default_rng(0)
    distance, absolute = rng.uniform(20, 200, 1000), rng.normal(-20, 1, 1000)
    inputs, split = np.column_stack([absolute, absolute + 5 * np.log10(distance)]), random_split(1000, 0.2, 0.1, 0)
    assert [len(part) for part in split] == pytest.approx([700, 200, 100], abs=1)
    assert measure_distance_leak(inputs, distance, split, 0).linear_r2 == pytest.approx(1)
    assert measure_distance_leak(inputs[:, :1], distance, split, 0).trees_r2 < 0.05
