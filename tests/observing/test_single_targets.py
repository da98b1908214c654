from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from hifrac.observing.single_targets import SKIPPED, InOrderAllocator, MostDetectionsAllocator

SECONDS = np.array([240, 480, 1320, 3720])


def spent(levels):
    return np.append(SECONDS, 0)[levels].sum(axis=-1)


def gained(chances, levels):
    return np.pad(chances, ((0, 0), (0, 1)))[np.arange(len(chances)), levels].sum(axis=-1)


@given(st.integers(0, 10_000), st.integers(0, 20_000))
def test_the_plan_keeps_its_budget_and_matches_an_exhaustive_search(seed, budget):
    rng = np.random.default_rng(seed)
    chances = special.ndtr(rng.normal(-0.5, 1.2, (5, 1)) + np.log(SECONDS / 240) * rng.uniform(0.3, 1.2, (5, 1)))
    levels = MostDetectionsAllocator(chances, SECONDS).allocate(budget)
    every = np.array(list(product(range(SKIPPED, len(SECONDS)), repeat=5)))
    assert spent(levels) <= budget
    assert gained(chances, levels) >= gained(chances, every[spent(every) <= budget]).max() - 0.002


@given(st.integers(0, 10_000), st.integers(0, 6000))
def test_each_galaxy_may_have_its_own_cost(seed, budget):
    rng = np.random.default_rng(seed)
    chances, seconds = rng.uniform(0.1, 1, 6), 60 * rng.integers(4, 40, 6)
    chosen = MostDetectionsAllocator(chances[:, None], seconds[:, None]).allocate(budget) != SKIPPED
    every = np.array(list(product((0, 1), repeat=6)))
    assert seconds[chosen].sum() <= budget
    assert chances[chosen].sum() >= (every @ chances)[every @ seconds <= budget].max() - 0.002


def test_a_faint_galaxy_gets_the_long_time_that_it_needs_and_a_hopeless_one_gets_none():
    chances = np.array([[0.99, 0.99, 0.99, 0.99], [0, 0, 0.1, 0.9], [0, 0, 0, 0]])
    assert MostDetectionsAllocator(chances, SECONDS).allocate(100_000).tolist() == [0, 3, SKIPPED]


@pytest.mark.parametrize(("budget", "levels"), [(5000, [3, 1, 0]), (4000, [3, SKIPPED, 0]), (800, [SKIPPED, 1, 0])])
def test_a_ranking_is_followed_past_targets_that_do_not_fit(budget, levels):
    chances = np.array([[0, 0.1, 0.5, 0.9], [0.5, 0.85, 0.9, 1], [0.9, 1, 1, 1]])
    assert InOrderAllocator(chances, SECONDS, 0.84).allocate(budget).tolist() == levels
