"""The balanced choices that set the members apart. test_population.py fits the teacher itself."""

import numpy as np
import pytest

from hifrac.fitting.teacher import balanced_deviates, half_sample_weights, resample_rows


def test_the_members_means_average_to_the_whole_and_scatter_by_its_standard_error():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 2, (400, 3000))
    means = half_sample_weights(4, 400, rng) @ values / 400
    assert means.mean(axis=0) == pytest.approx(values.mean(axis=0))
    assert np.sqrt(means.var(axis=0).mean()) == pytest.approx(2 / np.sqrt(400), rel=0.05)


@pytest.mark.parametrize("n_members", [1, 2, 3, 4])
def test_any_number_of_members_is_balanced(n_members):
    rng = np.random.default_rng(0)
    deviates = balanced_deviates(n_members, 5, rng)
    assert deviates.mean(axis=0) == pytest.approx(0)
    assert deviates.std(axis=0) == pytest.approx(1 if n_members > 1 else 0)
    assert half_sample_weights(n_members, 50, rng).mean(axis=0) == pytest.approx(1)


def test_rows_are_repeated_in_proportion_and_never_without_weight():
    weights = np.array([0, 36, 0, 0.3, 11.7, 0])
    counts = np.bincount(resample_rows(weights, 96, np.random.default_rng(0)), minlength=6)
    assert (abs(counts - 2 * weights) < 1).all()
