"""95% intervals that hold on a handful of galaxies too, where a plain bootstrap's are far too narrow."""

import numpy as np
from scipy import special

from hifrac.tables.new_columns import QUANTILES

_LEVELS = QUANTILES["p025"], QUANTILES["p975"]
_SIGMAS = float(special.ndtri(_LEVELS[1]))


def share_interval(shares: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for the mean of values from 0 to 1. Fractions scatter less, and so count as more trials."""
    padded = np.append(shares, [0, 1])  # so that values that happen to agree do not look exact
    n = len(shares) * padded.mean() * (1 - padded.mean()) / padded.var()
    share, pull = shares.mean(), _SIGMAS**2 / n
    half_width = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-half_width, half_width])) / (1 + pull), 0, 1)
    return float(low), float(high)


def bootstrap_interval(value: float, resampled: np.ndarray, n: int) -> tuple[float, float]:
    """The percentiles, stretched as Student's t stretches a Gaussian's."""
    resampled = resampled[np.isfinite(resampled)]
    if n < 2 or not len(resampled):
        return np.nan, np.nan
    ends, stretch = np.quantile(resampled, _LEVELS), special.stdtrit(n - 1, _LEVELS[1]) / _SIGMAS * (n / (n - 1)) ** 0.5
    low, high = value + stretch * (ends - value)
    return float(low), float(high)


def gaussian_scatter_interval(value: float, n: int) -> tuple[float, float]:
    """Of a width that was measured from n Gaussian residuals."""
    high, low = value * np.sqrt(n / special.chdtri(n, 1 - np.array(_LEVELS)))
    return float(low), float(high)


def gaussian_nll_interval(value: float, n_detections: int, n: int) -> tuple[float, float]:
    """Of a mean NLL, if each detection's scattered only as under a calibrated Gaussian: by √½."""
    half_width = _SIGMAS * (n_detections / 2) ** 0.5 / n
    return value - half_width, value + half_width
