"""Moments and quantiles of Gaussian mixtures, for arrays laid out as (members, components, galaxies).

Galaxies come last so that XLA vectorises across them.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

GUESSING_STEPS = 8
NEWTON_STEPS = 10
MAX_STEPS = 200
LONGEST_CHAIN = 16


class Components(NamedTuple):
    """Each member's mixture for each galaxy. Weights sum to one within a member."""

    log_weights: jax.Array
    means: jax.Array
    sigmas: jax.Array


def total(terms: Any) -> Any:
    """The sum along the first axis. XLA fuses a short chain of additions with what feeds it, but not a reduction."""
    return sum(terms[1:], terms[0]) if len(terms) <= LONGEST_CHAIN else terms.sum(axis=0)


def moments(weights: Any, means: Any, sigmas: Any) -> tuple[Any, Any, Any]:
    """The mean, and the aleatoric and epistemic variances (the paper's eqs. 8 and 9), in NumPy or JAX."""
    weights, means, sigmas = (part.swapaxes(0, 1) for part in (weights, means, sigmas))
    member_means = total(weights * means)
    member_variances = total(weights * (sigmas**2 + (means - member_means) ** 2))
    mean = total(member_means) / len(member_means)
    return mean, total(member_variances) / len(member_means), total((member_means - mean) ** 2) / len(member_means)


def _bracket(means: jax.Array, sigmas: jax.Array, probits: Any) -> tuple[jax.Array, jax.Array]:
    """A mixture's quantiles lie among its components'. One pair of bounds serves all of a galaxy's levels."""
    reach = jnp.where(jnp.isfinite(probits), jnp.abs(probits), 0).max(axis=0) * sigmas + sigmas / 4
    return (means - reach).min(axis=0), (means + reach).max(axis=0)


def _guess(weights: jax.Array, means: jax.Array, sigmas: jax.Array, levels: Any, probits: Any) -> jax.Array:
    """The average member's quantiles, by bisection: Newton's method is slow to cross the gap between two peaks."""
    weights, means, sigmas = (total(part)[:, None] / len(part) for part in (weights, means, sigmas))
    low, high = _bracket(means, sigmas, probits)
    inverse_widths, span = 1 / (math.sqrt(2) * sigmas), high - low
    middle = jnp.broadcast_to(low + span / 2, (len(levels), span.shape[-1]))

    def halve(_: jax.Array, state: tuple) -> tuple:
        guess, share = state
        erfs = (
            weight * jax.lax.erf((guess - mean) * scale)
            for weight, mean, scale in zip(weights, means, inverse_widths, strict=True)
        )
        return guess + span * jnp.where(sum(erfs) < 2 * levels - 1, share, -share), share / 2

    return jax.lax.fori_loop(0, GUESSING_STEPS, halve, (middle, jnp.array(0.25, span.dtype)))[0]


def quantiles(weights: jax.Array, means: jax.Array, sigmas: jax.Array, levels: Any, probits: Any) -> jax.Array:
    """Invert the CDF at `levels`, shaped (levels, galaxies or 1); `probits` is their probit.

    Halley's method inside a bracket, with bisection wherever it misbehaves. A row stops moving once it has converged,
    so its answer does not depend on its neighbours.
    """
    guess = _guess(weights, means, sigmas, levels, probits)
    weights, means, sigmas = (part.reshape(-1, 1, part.shape[-1]) for part in (weights / len(weights), means, sigmas))
    inverse_widths = 1 / (math.sqrt(2) * sigmas)
    peaks = weights * inverse_widths * (2 / math.sqrt(math.pi))
    # A last step of s widths leaves an error of about s³ widths.
    slack = 0.15 if means.dtype == jnp.float32 else 1e-4
    tolerance = slack * jnp.minimum(sigmas.min(axis=0), 0.3)
    low, high = (jnp.broadcast_to(end, guess.shape) for end in _bracket(means, sigmas, probits))
    is_finite = jnp.isfinite(probits + guess)

    def refine(state: tuple) -> tuple:
        count, guess, low, high, done = state
        scaled = (guess - means) * inverse_widths
        densities = peaks * jnp.exp(-(scaled**2))
        slope = total(densities) + 1e-30
        newton = (2 * levels - 1 - total(weights * jax.lax.erf(scaled))) / slope
        bend = (newton * total(densities * scaled * inverse_widths) / slope).clip(-0.5, 0.5)
        # The barrier keeps XLA from working the sums out again for each use below.
        step = jax.lax.optimization_barrier(newton / (1 - bend))
        low, high = jnp.where(step > 0, guess, low), jnp.where(step > 0, high, guess)
        settled = jnp.abs(step) < tolerance
        trusted = (guess + step > low) & (guess + step < high) & ((count < NEWTON_STEPS) | (count % 2 == 1))
        better = jnp.where(settled | trusted, guess + step, (low + high) / 2)
        return (
            count + 1,
            jnp.where(done, guess, better),
            low,
            high,
            done | settled | (high - low < slack**2 * tolerance),
        )

    def unfinished(state: tuple) -> jax.Array:
        return (state[0] < MAX_STEPS) & ~state[-1].all()

    solved = jax.lax.while_loop(unfinished, refine, (0, guess, low, high, ~is_finite))[1]
    return jnp.where(is_finite, solved, probits + guess)
