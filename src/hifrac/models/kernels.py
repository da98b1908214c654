"""Moments and quantiles of Gaussian mixtures, for arrays laid out as (members, components, galaxies).

Galaxies come last so that XLA vectorises across them.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

NEWTON_STEPS = 10
MAX_STEPS = 200


class Components(NamedTuple):
    """Each member's mixture for each galaxy. Weights sum to one within a member."""

    log_weights: jax.Array
    means: jax.Array
    sigmas: jax.Array


def moments(weights: Any, means: Any, sigmas: Any) -> tuple[Any, Any, Any]:
    """The mean, and the aleatoric and epistemic variances (the paper's eqs. 8 and 9), in NumPy or JAX."""
    member_means = (weights * means).sum(axis=1)
    member_variances = (weights * (sigmas**2 + (means - member_means[:, None]) ** 2)).sum(axis=1)
    mean = member_means.mean(axis=0)
    return mean, member_variances.mean(axis=0), ((member_means - mean) ** 2).mean(axis=0)


def quantiles(
    weights: jax.Array, means: jax.Array, sigmas: jax.Array, levels: jax.Array, normal_scores: jax.Array
) -> jax.Array:
    """Invert the CDF at `levels`, shaped (levels, galaxies or 1); `normal_scores` is their probit.

    Newton's method inside a bracket, with bisection wherever it misbehaves. A row stops moving once it
    has converged, so its answer does not depend on its neighbours.
    """
    mean, aleatoric, epistemic = moments(weights, means, sigmas)
    weights = weights / weights.shape[0]
    weights, means, sigmas = (part.reshape(-1, 1, part.shape[-1]) for part in (weights, means, sigmas))
    inverse_widths = 1 / (math.sqrt(2) * sigmas)
    tolerance = sigmas.min(axis=0) * (0.02 if means.dtype == jnp.float32 else 1e-6)
    component_quantiles = means + normal_scores * sigmas
    low, high = component_quantiles.min(axis=0), component_quantiles.max(axis=0)
    guess = jnp.clip(mean + normal_scores * jnp.sqrt(aleatoric + epistemic), low, high)

    def refine(state: tuple) -> tuple:
        step, guess, low, high, done = state
        scaled = (guess - means) * inverse_widths
        excess = 0.5 * (weights * jax.lax.erf(scaled)).sum(axis=0) + (0.5 - levels)
        density = (weights * inverse_widths * jnp.exp(-(scaled**2))).sum(axis=0) / math.sqrt(math.pi)
        low, high = jnp.where(excess < 0, guess, low), jnp.where(excess < 0, high, guess)
        newton = guess - excess / density
        settled = jnp.abs(newton - guess) < tolerance
        trusted = (newton > low) & (newton < high) & ((step < NEWTON_STEPS) | (step % 2 == 1))
        better = jnp.where(settled | trusted, newton, (low + high) / 2)
        finished = done | settled | (high - low < tolerance / 50)
        return step + 1, jnp.where(done, guess, better), low, high, finished

    def unfinished(state: tuple) -> jax.Array:
        return (state[0] < MAX_STEPS) & ~state[-1].all()

    return jax.lax.while_loop(unfinished, refine, (0, guess, low, high, ~(high > low)))[1]
