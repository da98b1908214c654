"""The one likelihood, for measurements, upper limits and detections-only catalogues."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from hifrac.models.kernels import Components

# Without a floor, a model could explain a detections-only catalogue as the far tail of an unseen population.
LEAST_DETECTED_SHARE = 0.02


class HiOutcomes(NamedTuple):
    """What a survey reported for each galaxy. Build it with `outcomes`, which leaves no NaN in it."""

    log_mhi: Any
    log_mhi_err: Any
    threshold: Any
    softness: Any
    detected: Any
    truncated: Any


def outcomes(
    log_mhi: ArrayLike,
    log_mhi_err: ArrayLike = 0.0,
    threshold: ArrayLike = np.nan,
    softness: ArrayLike = 0.0,
    detections_only: ArrayLike = False,
) -> HiOutcomes:
    """Describe each row to the likelihood.

    A row with `log_mhi` is a detection, and a row with NaN there is a non-detection. The survey detects mass
    y with probability Φ((y − threshold)/softness), so an upper limit is a threshold with little softness.
    `detections_only` marks rows whose catalogue would not have listed them had they been undetected.
    """
    *numbers, truncated = np.broadcast_arrays(log_mhi, log_mhi_err, threshold, softness, detections_only)
    detected, truncated = np.isfinite(numbers[0]), truncated.astype(bool)
    if not np.isfinite(numbers[2][~detected | truncated]).all():
        raise ValueError("Non-detections and rows of a detections-only catalogue need a threshold.")
    value, error, limit, soft = (np.where(np.isfinite(n), n, 0).astype(np.float32) for n in numbers)
    return HiOutcomes(value, error, limit, soft, detected, truncated & detected)


def _log_normal_cdf(z: jax.Array) -> jax.Array:
    # One erfc, continued by the tail's own parabola: far cheaper to compile and run than `log_ndtr`.
    inner = jnp.maximum(z, -8.0)
    return jnp.log(0.5 * jax.lax.erfc(-inner / math.sqrt(2))) - 0.5 * (z**2 - inner**2)


def log_likelihood(components: Components, seen: HiOutcomes) -> jax.Array:
    """ln L of each row under each member, shaped (members, galaxies).

    With nothing but exact measurements and one component, this is the paper's eq. 5.
    """
    log_weights, means, sigmas = components
    variance = sigmas**2 + seen.log_mhi_err**2
    log_density = -0.5 * ((seen.log_mhi - means) ** 2 / variance + jnp.log(2 * math.pi * variance))
    if seen.threshold is None:
        return jax.nn.logsumexp(log_weights + log_density, axis=1)
    margin = (means - seen.threshold) * jax.lax.rsqrt(sigmas**2 + seen.softness**2)
    # The chance of what happened: detection for a detected row, and a miss for the others.
    log_chance = _log_normal_cdf(jnp.where(seen.detected, margin, -margin))
    numerator = jax.nn.logsumexp(log_weights + jnp.where(seen.detected, log_density, log_chance), axis=1)
    detected_share = jnp.exp(log_weights + log_chance).sum(axis=1)
    return numerator - jnp.where(seen.truncated, jnp.log(jnp.maximum(detected_share, LEAST_DETECTED_SHARE)), 0)


def without_unused_selection(seen: HiOutcomes) -> HiOutcomes:
    """Drop the selection terms where no row uses them, so that a plain fit does not pay for them."""
    plain = seen.detected.all() and not seen.truncated.any()
    return seen._replace(threshold=None) if plain else seen
