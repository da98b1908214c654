"""Linear models with Gaussian scatter: the baselines that the networks must beat, and the classical relations.

The model is y = intercept + x · slopes + ε, with ε ~ N(0, σ²). `fit_linear` fits it by least squares, and `fit_tobit`
by maximum likelihood when some y are upper limits. Inputs are shaped (galaxies, features), with NaN for missing values.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from hifrac.models.likelihood import HiOutcomes, log_likelihood, outcomes
from hifrac.models.mixture import Mixture
from hifrac.models.mixture_math import Components

# This keeps the likelihood of an exact fit finite.
LEAST_SIGMA_DEX = 0.01


@dataclass(frozen=True)
class LinearModel:
    """A plane with Gaussian scatter `sigma`. A missing input takes its value in `fill`, the training median."""

    intercept: float
    slopes: np.ndarray
    sigma: float
    fill: np.ndarray

    def predict(self, inputs: np.ndarray) -> Mixture:
        """Return each galaxy's Gaussian, for inputs shaped (galaxies, features)."""
        return Mixture.gaussian(self.intercept + _fill_missing(inputs, self.fill) @ self.slopes, self.sigma)


def fit_linear(inputs: np.ndarray, target: np.ndarray) -> LinearModel:
    """Fit by least squares. With no features, shape (galaxies, 0), the result is the target's mean and scatter."""
    medians = _feature_medians(inputs)
    filled = _fill_missing(inputs, medians).astype(float)
    centre = filled.mean(axis=0)
    slopes = np.linalg.lstsq(filled - centre, target - target.mean())[0]
    sigma = max(float(np.std(target - filled @ slopes)), LEAST_SIGMA_DEX)
    return LinearModel(intercept=float(target.mean() - centre @ slopes), slopes=slopes, sigma=sigma, fill=medians)


def fit_tobit(
    inputs: np.ndarray, log_mhi: np.ndarray, log_mhi_limit: ArrayLike = np.nan, softness_dex: ArrayLike = 0.0
) -> LinearModel:
    """Fit by maximum likelihood, with upper limits (a Tobit model).

    With μ the plane's value, a detection has the likelihood N(log_mhi; μ, σ²). A row whose `log_mhi` is NaN has
    Φ((log_mhi_limit − μ) / √(σ² + softness_dex²)). Rows with neither a mass nor a limit are left out.
    """
    from scipy import optimize  # It is slow to import, and `evaluate` needs only `fit_linear`.

    usable = np.isfinite(log_mhi) | np.isfinite(log_mhi_limit)
    limit = np.broadcast_to(log_mhi_limit, log_mhi.shape)[usable]
    softness = np.broadcast_to(softness_dex, log_mhi.shape)[usable]
    inputs = inputs[usable]
    log_mhi = log_mhi[usable]

    # The search starts from a fit that takes the limits as values, and runs on standardised inputs.
    start = fit_linear(inputs, np.where(np.isfinite(log_mhi), log_mhi, limit))
    filled = _fill_missing(inputs, start.fill).astype(float)
    centre = filled.mean(axis=0)
    scale = np.where(filled.std(axis=0) > 1e-9, filled.std(axis=0), 1)
    design = np.column_stack([np.ones(len(filled)), (filled - centre) / scale])
    guess = np.array([np.log(start.sigma), start.intercept + centre @ start.slopes, *(start.slopes * scale)])
    bounds = [(np.log(LEAST_SIGMA_DEX), None)] + [(None, None)] * design.shape[1]
    with jax.enable_x64(True):
        data = jax.device_put((design, outcomes(log_mhi, threshold=limit, softness=softness)))
        theta = optimize.minimize(
            lambda theta: jax.device_get(_tobit_nll(theta, *data)), guess, jac=True, bounds=bounds, tol=1e-12
        ).x
    slopes = theta[2:] / scale
    intercept = float(theta[1] - centre @ slopes)
    return LinearModel(intercept=intercept, slopes=slopes, sigma=float(np.exp(theta[0])), fill=start.fill)


@jax.jit
@jax.value_and_grad
def _tobit_nll(theta: jax.Array, design: jax.Array, hi_outcomes: HiOutcomes) -> jax.Array:
    """Return the mean NLL and its gradient. `theta` holds ln σ, and then a coefficient for each column of `design`."""
    means = (design @ theta[1:])[None, None]  # one member with one component
    gaussian = Components(log_weights=jnp.zeros_like(means), means=means, sigmas=jnp.exp(theta[0]))
    return -log_likelihood(gaussian, hi_outcomes).mean()


def _feature_medians(inputs: np.ndarray) -> np.ndarray:
    """Return each feature's median, or 0 for a feature that no galaxy has."""
    finite_values = (column[np.isfinite(column)] for column in inputs.T)
    return np.array([np.median(values) if len(values) else 0.0 for values in finite_values])


def _fill_missing(inputs: np.ndarray, fill: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(inputs), inputs, fill)
