"""A linear fit that allows for upper limits."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from hifrac.fitting.linear import LEAST_SIGMA_DEX, LinearModel, fit_linear
from hifrac.models.kernels import Components
from hifrac.models.likelihood import HiOutcomes, log_likelihood, outcomes


@jax.jit
@jax.value_and_grad
def _tobit_nll(theta: jax.Array, design: jax.Array, seen: HiOutcomes) -> jax.Array:
    means = (design @ theta[1:])[None, None]
    return -log_likelihood(Components(jnp.zeros_like(means), means, jnp.exp(theta[0])), seen).mean()


def fit_tobit(
    inputs: np.ndarray, log_mhi: np.ndarray, log_mhi_limit: ArrayLike = np.nan, softness_dex: ArrayLike = 0.0
) -> LinearModel:
    """Maximum likelihood with upper limits where `log_mhi` is NaN. Rows with neither are left out."""
    limit, softness = (np.broadcast_to(part, log_mhi.shape) for part in (log_mhi_limit, softness_dex))
    rows = np.isfinite(log_mhi) | np.isfinite(limit)
    inputs, log_mhi, limit = inputs[rows], log_mhi[rows], limit[rows]
    start = fit_linear(inputs, np.where(np.isfinite(log_mhi), log_mhi, limit))
    filled = np.where(np.isfinite(inputs), inputs, start.fill).astype(float)
    centre, scale = filled.mean(axis=0), np.where(filled.std(axis=0) > 1e-9, filled.std(axis=0), 1)
    design = np.column_stack([np.ones(len(filled)), (filled - centre) / scale])
    guess = np.array([np.log(start.sigma), start.intercept + centre @ start.slopes, *(start.slopes * scale)])
    bounds = [(np.log(LEAST_SIGMA_DEX), None)] + [(None, None)] * design.shape[1]
    with jax.enable_x64(True):
        data = jax.device_put((design, outcomes(log_mhi, threshold=limit, softness=softness[rows])))
        theta = optimize.minimize(
            lambda theta: jax.device_get(_tobit_nll(theta, *data)), guess, jac=True, bounds=bounds, tol=1e-12
        ).x
    slopes = theta[2:] / scale
    return LinearModel(float(theta[1] - centre @ slopes), slopes, float(np.exp(theta[0])), start.fill)
