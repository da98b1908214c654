"""Simple models for the networks to beat. Inputs are shaped (galaxies, features), with NaN for gaps."""

from dataclasses import dataclass

import numpy as np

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
