from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from hifrac.fitting.loop import Schedule, TrainingRows, fit_network, predictive_mixture
from hifrac.models.bayesian import BayesianNetwork, kept_units, standard_normal
from hifrac.models.likelihood import outcomes


def test_noise_has_the_right_distribution_and_no_pattern():
    draw = jax.jit(
        lambda seed: [*(standard_normal(seed, s, (50_000,)) for s in (0, 1)), kept_units(seed, 2, (50_000,), 0.2)]
    )
    (first, other_stream, kept), (next_seed, *_) = draw(np.uint32(0)), draw(np.uint32(1))
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert np.mean(kept) == pytest.approx(0.8, abs=0.006)
    correlations = np.corrcoef([first, other_stream, next_seed, np.roll(first, 1)])
    assert correlations == pytest.approx(np.eye(4), abs=0.02)


def test_decoupled_heads_recover_a_varying_scatter_with_the_same_passes_for_every_row():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (4000, 1)).astype(np.float32)
    target = 9.5 + 0.5 * inputs[:, 0] + (0.25 + 0.15 * inputs[:, 0]) * rng.standard_normal(4000)
    network = BayesianNetwork(hidden=(32,), head_hidden=(32,), dropout=0.05, passes=20)
    params = fit_network(
        network, TrainingRows(inputs, outcomes(target)), schedule=Schedule(20, 128, 0.01), seed=0
    ).params
    found = predictive_mixture(network, params, np.array([[-0.7], [0.7], [-0.7]]))
    assert found.mean()[:2] == pytest.approx([9.15, 9.85], abs=0.05)
    assert found.std()[:2] == pytest.approx([0.145, 0.355], abs=0.04)
    assert found.n_members == 20
    assert (found.epistemic_std() > 0).all()
    assert found.means[0] == pytest.approx(found.means[2])


def test_the_variational_penalty_is_the_divergence_from_the_prior():
    network = BayesianNetwork(hidden=(1,), dropout=0, prior_scale=0.1, noise_dex=0.3, passes=50)
    params = network.init(np.random.default_rng(0), 1)
    params["core.0.weight"][:], params["mean.0.weight"][:] = 0.2, 0.1
    expected = sum(
        -posterior.entropy() - posterior.expect(stats.norm(0, 0.1).logpdf, lb=-1, ub=1, points=[posterior.mean()])
        for posterior in (stats.norm(0.2, 0.01), stats.norm(0.1, 0.01))
    )
    assert jax.jit(network.penalty, static_argnums=1)(params, 10) == pytest.approx(expected / 10, rel=1e-4)
    inputs = np.ones((1, 1))
    spread = network.target_scale * np.hypot(0.2 * 0.01, 0.1 * 0.01)
    assert predictive_mixture(network, params, inputs).epistemic_std() == pytest.approx(spread, rel=0.25)
    assert predictive_mixture(replace(network, passes=0), params, inputs).mean() == pytest.approx(9.51)
