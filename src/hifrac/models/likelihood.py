"""The one likelihood, for HI measurements, upper limits, and catalogues that list only detections.

A model gives a galaxy with features x a density over y = log10 M_HI. It is a mixture of Gaussians, whose weights w,
means μ and widths σ all depend on x:

    p(y | x) = Σ_k w_k N(y; μ_k, σ_k²).

A survey detects a galaxy of mass y with the probability Φ((y − t) / s), where t is the `threshold` at that galaxy's
distance and s is its `softness`. They come from a stated limit or from `galaxies.line.detectable_mass`, and the
survey's selection enters through them alone. Integrated over p, the chance is

    P = Σ_k w_k Φ((μ_k − t) / √(σ_k² + s²)).

A measurement ŷ with the error e has the density p_e(ŷ) = Σ_k w_k N(ŷ; μ_k, σ_k² + e²). A row's likelihood is then:

    a detection, in an optically selected sample    L = p_e(ŷ)
    a non-detection, in such a sample (censored)    L = 1 − P
    a row of a catalogue of detections (truncated)  L = p_e(ŷ) / max(P, LEAST_DETECTED_SHARE)

A detection's L leaves out its chance of detection. That is taken as Φ((ŷ − t) / s), at the measured mass and not the
true one, so that it does not depend on the model. The approximation is good where e is small beside σ.

A member is one network of an ensemble, and each has its own mixture. For the default model this likelihood fits the
teachers of `fitting.teacher`, and the shipped network is then fitted to their predictions.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from hifrac.models.mixture_math import Components

# Without a floor on P, a model could explain a detections-only catalogue as the far tail of an unseen population.
LEAST_DETECTED_SHARE = 0.02


class HiOutcomes(NamedTuple):
    """What a survey reported for each galaxy, as arrays shaped (galaxies,). Build it with `outcomes`.

    A number that does not apply to a row is 0 and never NaN, which would spoil the gradient even where it is unused.
    """

    log_mhi: Any  # ŷ, in log10 M☉
    log_mhi_err: Any  # e, in dex
    threshold: Any  # t, in log10 M☉; None if no row needs it
    softness: Any  # s, in dex
    detected: Any
    truncated: Any  # a detection whose catalogue would not have listed it had it been missed


def outcomes(
    log_mhi: ArrayLike,
    log_mhi_err: ArrayLike = 0.0,
    threshold: ArrayLike = np.nan,
    softness: ArrayLike = 0.0,
    detections_only: ArrayLike = False,
) -> HiOutcomes:
    """Describe each row to the likelihood. The arguments broadcast against each other.

    A row with `log_mhi` is a detection, and a row with NaN there is a non-detection. An upper limit is a `threshold`
    with little `softness`. `detections_only` marks the rows of catalogues that list no non-detections.
    """
    log_mhi, log_mhi_err, threshold, softness, detections_only = np.broadcast_arrays(
        log_mhi, log_mhi_err, threshold, softness, detections_only
    )
    detected = np.isfinite(log_mhi)
    detections_only = detections_only.astype(bool)
    if not np.isfinite(threshold[~detected | detections_only]).all():
        raise ValueError("Non-detections and rows of a detections-only catalogue need a threshold.")

    def zero_if_missing(values: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(values), values, 0).astype(np.float32)

    return HiOutcomes(
        log_mhi=zero_if_missing(log_mhi),
        log_mhi_err=zero_if_missing(log_mhi_err),
        threshold=zero_if_missing(threshold),
        softness=zero_if_missing(softness),
        detected=detected,
        truncated=detections_only & detected,
    )


def log_likelihood(components: Components, hi: HiOutcomes) -> jax.Array:
    """Return ln L of each row under each member, shaped (members, galaxies).

    With nothing but exact measurements and one component, this is eq. 5 of the paper that `hifrac.paper` reproduces.
    """
    log_weights, means, sigmas = components  # each (members, components, galaxies)
    variance = sigmas**2 + hi.log_mhi_err**2
    log_density = -0.5 * ((hi.log_mhi - means) ** 2 / variance + jnp.log(2 * math.pi * variance))
    if hi.threshold is None:
        return jax.nn.logsumexp(log_weights + log_density, axis=1)

    sigmas_above_threshold = (means - hi.threshold) * jax.lax.rsqrt(sigmas**2 + hi.softness**2)
    # Each component's chance of what happened: its term of P for a detected row, and of 1 − P for the others.
    log_outcome_chance = _ln_phi(jnp.where(hi.detected, sigmas_above_threshold, -sigmas_above_threshold))
    log_numerator = jax.nn.logsumexp(log_weights + jnp.where(hi.detected, log_density, log_outcome_chance), axis=1)
    # This is P wherever it is used, since every truncated row is a detection.
    detection_chance = jnp.exp(log_weights + log_outcome_chance).sum(axis=1)
    return log_numerator - jnp.where(hi.truncated, jnp.log(jnp.maximum(detection_chance, LEAST_DETECTED_SHARE)), 0)


def _ln_phi(z: jax.Array) -> jax.Array:
    """Return ln Φ(z), continued below z = −8 as −z²/2 plus a constant.

    This is far cheaper to compile and to run than `log_ndtr`.
    """
    clipped = jnp.maximum(z, -8.0)
    return jnp.log(0.5 * jax.lax.erfc(-clipped / math.sqrt(2))) - 0.5 * (z**2 - clipped**2)


def without_unused_selection(hi: HiOutcomes) -> HiOutcomes:
    """Drop the threshold if no row is censored or truncated, so that a plain fit does not pay for computing P."""
    is_plain = hi.detected.all() and not hi.truncated.any()
    return hi._replace(threshold=None) if is_plain else hi
