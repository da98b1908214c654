import numpy as np
import pytest

from hifrac.observing.stack_sums import LINE_EDGE_KMS, line_variance_kms2, mean_share_in_window, share_in_window


@pytest.mark.parametrize(("window", "error", "offset"), [(300, 35, 0), (100, 0, 0), (400, 150, 260), (50, 20, -90)])
def test_the_share_in_a_window_is_that_of_sampled_gas(window, error, offset):
    rng = np.random.default_rng(0)
    gas = offset + rng.uniform(-100, 100, 200_000) + rng.normal(0, np.hypot(error, LINE_EDGE_KMS), 200_000)
    found = share_in_window(window, np.array([200.0]), np.array([error]), np.array([offset]))
    assert found == pytest.approx(np.mean(abs(gas) < window / 2), abs=0.004)


def test_widths_that_scatter_give_the_mean_line():
    rng, line = np.random.default_rng(0), np.array([[200.0], [0.18], [35.0]])
    gas = rng.uniform(-100, 100, 200_000) * 10 ** rng.normal(0, 0.18, 200_000) + rng.normal(0, 36.4, 200_000)
    assert mean_share_in_window(300, *line) == pytest.approx(np.mean(abs(gas) < 150), abs=0.01)
    assert line_variance_kms2(*line) == pytest.approx(gas.var(), rel=0.02)
