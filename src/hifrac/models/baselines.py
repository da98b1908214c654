"""Simple models for the networks to beat. Inputs are shaped (galaxies, features), with NaN for gaps."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from hifrac.models.engine import keep_compiled_code
from hifrac.models.kernels import Components
from hifrac.models.likelihood import Outcomes, log_likelihood, outcomes
from hifrac.models.mixture import Mixture

LEAST_SIGMA_DEX = 0.01


@dataclass(frozen=True)
class LinearModel:
    """A plane with Gaussian scatter. A gap takes `fill`, the training median of its feature."""

    intercept: float
    slopes: np.ndarray
    sigma: float
    fill: np.ndarray

    def predict(self, inputs: np.ndarray) -> Mixture:
        filled = np.where(np.isfinite(inputs), inputs, self.fill)
        return Mixture.gaussian(self.intercept + filled @ self.slopes, self.sigma)


def _medians(inputs: np.ndarray) -> np.ndarray:
    known = (column[np.isfinite(column)] for column in inputs.T)
    return np.array([np.median(values) if len(values) else 0.0 for values in known])


def fit_linear(inputs: np.ndarray, target: np.ndarray) -> LinearModel:
    """Least squares. With no features, shape (galaxies, 0), this is the dummy: the mean and the scatter."""
    fill = _medians(inputs)
    filled = np.where(np.isfinite(inputs), inputs, fill).astype(float)
    centre = filled.mean(axis=0)
    slopes = np.linalg.lstsq(filled - centre, target - target.mean())[0]
    sigma = max(float(np.std(target - filled @ slopes)), LEAST_SIGMA_DEX)
    return LinearModel(float(target.mean() - centre @ slopes), slopes, sigma, fill)


@jax.jit
@jax.value_and_grad
def _tobit_nll(theta: jax.Array, design: jax.Array, seen: Outcomes) -> jax.Array:
    means = (design @ theta[1:])[None, None]
    return -log_likelihood(Components(jnp.zeros_like(means), means, jnp.exp(theta[0])), seen).mean()


def fit_tobit(inputs: np.ndarray, log_mhi: np.ndarray, log_mhi_limit: ArrayLike = np.nan) -> LinearModel:
    """Maximum likelihood with upper limits where `log_mhi` is NaN. Rows with neither are left out."""
    limit = np.broadcast_to(log_mhi_limit, log_mhi.shape)
    rows = np.isfinite(log_mhi) | np.isfinite(limit)
    inputs, log_mhi, limit = inputs[rows], log_mhi[rows], limit[rows]
    start = fit_linear(inputs, np.where(np.isfinite(log_mhi), log_mhi, limit))
    filled = np.where(np.isfinite(inputs), inputs, start.fill).astype(float)
    centre, scale = filled.mean(axis=0), np.where(filled.std(axis=0) > 1e-9, filled.std(axis=0), 1)
    design = np.column_stack([np.ones(len(filled)), (filled - centre) / scale])
    guess = np.array([np.log(start.sigma), start.intercept + centre @ start.slopes, *(start.slopes * scale)])
    bounds = [(np.log(LEAST_SIGMA_DEX), None)] + [(None, None)] * design.shape[1]
    keep_compiled_code()
    with jax.enable_x64(True):
        data = jax.device_put((design, outcomes(log_mhi, threshold=limit)))
        theta = optimize.minimize(
            lambda theta: jax.device_get(_tobit_nll(theta, *data)), guess, jac=True, bounds=bounds, tol=1e-12
        ).x
    slopes = theta[2:] / scale
    return LinearModel(float(theta[1] - centre @ slopes), slopes, float(np.exp(theta[0])), start.fill)


def surface_brightness(magnitude: np.ndarray, r50_arcsec: np.ndarray) -> np.ndarray:
    """The mean surface brightness inside the half-light radius, in mag/arcsec²."""
    return magnitude + 2.5 * np.log10(2 * np.pi * r50_arcsec**2)


def zhang_2009(g_r: np.ndarray, mu_i: np.ndarray) -> Mixture:
    """log10(M_HI/M*) as Zhang et al. (2009) published it, with their scatter of 0.31 dex."""
    return Mixture.gaussian(-1.73238 * g_r + 0.215182 * mu_i - 4.08451, 0.31)
