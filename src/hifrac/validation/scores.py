"""How well a distribution foretold each galaxy's measurement or upper limit."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from hifrac.models.compiled import in_blocks
from hifrac.models.mixture import MIXTURE_CHUNK_ROWS, Mixture
from hifrac.threads import map_chunks


@dataclass(frozen=True)
class GalaxyScores:
    """Arrays with one entry a galaxy; `scores[rows]` selects galaxies.

    `truth` is NaN for a non-detection and `limit` for a detection. A detection's probability integral
    transform (PIT) is `pit_low == pit_high`; a limit's is uniform between them, on [0, F(limit)].
    A point prediction has no `std`, and NaN in every probabilistic score.
    """

    truth: np.ndarray
    limit: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    nll: np.ndarray
    nll_gaussian: np.ndarray
    crps: np.ndarray
    pit_low: np.ndarray
    pit_high: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> "GalaxyScores":
        return GalaxyScores(*(getattr(self, part.name)[rows] for part in fields(self)))

    @classmethod
    def concatenate(cls, parts: list["GalaxyScores"]) -> "GalaxyScores":
        """The galaxies of several sets of scores, such as the folds of a cross-validation."""
        return cls(*(np.concatenate([getattr(part, name.name) for part in parts]) for name in fields(cls)))

    @property
    def scored(self) -> np.ndarray:
        """The galaxies that have both a prediction and HI data. Summaries leave the others out."""
        return np.isfinite(self.mean) & (np.isfinite(self.truth) | np.isfinite(self.limit))

    @property
    def residual(self) -> np.ndarray:
        """Predicted mean minus measurement, for detections."""
        return self.mean - self.truth

    def shifted(self, dex: ArrayLike) -> "GalaxyScores":
        """`shifted(-log_mstar)` scores log(G/S). A galaxy whose shift is NaN is no longer scored."""
        shift = np.asarray(dex, dtype=float)
        return replace(self, truth=self.truth + shift, limit=self.limit + shift, mean=self.mean + shift)

    def pit_below(self, level: float) -> np.ndarray:
        """The chance that each galaxy's PIT is at most `level`: 0 or 1 for a detection."""
        width = self.pit_high - self.pit_low
        spread = np.clip(level - self.pit_low, 0, width) / np.where(width > 0, width, 1)
        return np.where(width == 0, self.pit_high <= level, spread)

    def covered(self, confidence: float) -> np.ndarray:
        """The chance that each galaxy lies in its central interval: 0 or 1 for a detection."""
        return self.pit_below((1 + confidence) / 2) - self.pit_below((1 - confidence) / 2)


def _mean_absolute(mean: jax.Array, variance: jax.Array) -> jax.Array:
    """E|X| for a Gaussian X."""
    scaled = mean * jax.lax.rsqrt(2 * variance)
    return mean * jax.lax.erf(scaled) + jnp.sqrt(2 / math.pi * variance) * jnp.exp(-(scaled**2))


@jax.jit
def _crps(weights: jax.Array, errors: jax.Array, variances: jax.Array) -> jax.Array:
    """E|X − y| − E|X − X′|/2, for arrays shaped (components, galaxies)."""

    def add_pairs(total: jax.Array, component: tuple) -> tuple:
        weight, error, variance = component
        return total + weight * weights * _mean_absolute(errors - error, variances + variance), None

    spread, _ = jax.lax.scan(add_pairs, jnp.zeros_like(errors), (weights, errors, variances))
    return (weights * _mean_absolute(errors, variances) - spread / 2).sum(axis=0)


def crps(mixture: Mixture, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score in dex, in closed form."""
    parts = mixture.weights / mixture.n_members, mixture.means - truth[:, None, None], mixture.sigmas**2
    n_components = math.prod(mixture.means.shape[1:])
    flat = (part.reshape(len(mixture), n_components).T.astype(np.float32) for part in parts)
    return in_blocks(_crps, *flat, block_rows=512).astype(float)


def _censored_nll(mixture: Mixture, truth: np.ndarray, limit: np.ndarray) -> np.ndarray:
    nll, censored = -mixture.logpdf(truth), np.isfinite(limit)
    nll[censored] = -mixture[censored].logcdf(limit[censored])
    return nll


def _score_rows(mixture: Mixture, truth: np.ndarray, limit: np.ndarray) -> GalaxyScores:
    mean, std = mixture.mean(), mixture.std()
    pit_high = mixture.cdf(np.where(np.isnan(truth), limit, truth))
    return GalaxyScores(
        truth,
        limit,
        mean,
        std,
        nll=_censored_nll(mixture, truth, limit),
        nll_gaussian=_censored_nll(Mixture.gaussian(mean, std), truth, limit),
        crps=crps(mixture, truth),
        pit_low=np.where(np.isfinite(truth), pit_high, 0 * pit_high),
        pit_high=pit_high,
    )


def score_galaxies(
    prediction: Mixture | np.ndarray, log_mhi: ArrayLike, log_mhi_limit: ArrayLike = np.nan
) -> GalaxyScores:
    """Score a distribution, or an array of point predictions. Where both are given, `log_mhi` wins.

    The NLL is censored: −ln p(y) for a detection, and −ln F(limit) for a limit.
    """
    truth, limit = (
        np.broadcast_to(np.asarray(part, dtype=float), len(prediction)) for part in (log_mhi, log_mhi_limit)
    )
    truth = np.where(np.isfinite(truth), truth, np.nan)
    limit = np.where(np.isfinite(limit) & np.isnan(truth), limit, np.nan)
    if not isinstance(prediction, Mixture):
        unknown = [np.full(len(truth), np.nan)] * 6
        return GalaxyScores(truth, limit, np.asarray(prediction, dtype=float), *unknown)
    every = [np.arange(len(truth))]
    parts = map_chunks(lambda rows: _score_rows(prediction[rows], truth[rows], limit[rows]), every, MIXTURE_CHUNK_ROWS)
    return GalaxyScores.concatenate(list(parts))
