"""How many detections a set of observations will bring.

Galaxies scatter independently about the model, but its own error is the same for all of them. So the count is
worked out for each member of the model and each error in its zero point, and those outcomes are pooled.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from hifrac.observing.footprints import covered_shares
from hifrac.tables.new_columns import QUANTILES
from hifrac.totals.knowledge import HIPosterior

LEVELS = tuple(QUANTILES[name] for name in ("p025", "p16", "p84", "p975"))
MOST_GALAXIES = 4000  # of a larger plan, this many are enough to tell the spread
ZERO_POINT_NODES = (-3, -2, -1.25, -0.6, 0, 0.6, 1.25, 2, 3)
ZERO_POINTS = special.ndtri((np.arange(200) + 0.5) / 200)


@dataclass(frozen=True)
class Yield:
    """The number of detections that some observations will bring.

    Attributes
    ----------
    targets : int
        The galaxies observed.
    expected : float
        The mean number detected.
    p025, p16, p84, p975 : int
        Its quantiles, which allow for the errors that the galaxies share.
    from_prior : float
        The part of `expected` that has less HI than the training surveys could see, and so rests on the model's prior.

    Examples
    --------
    >>> print(Yield(45, 40.2, 35, 38, 42, 44))
    40.2 (68%: 38 to 42; 95%: 35 to 44)
    """

    targets: int
    expected: float
    p025: int
    p16: int
    p84: int
    p975: int
    from_prior: float = 0.0

    def __str__(self) -> str:
        return f"{self.expected:,.1f} (68%: {self.p16:,} to {self.p84:,}; 95%: {self.p025:,} to {self.p975:,})"


NO_YIELD = Yield(0, 0.0, 0, 0, 0, 0)


def representatives(n_targets: int) -> np.ndarray:
    """The targets to pass to `forecast_yield`."""
    return np.sort(np.random.default_rng(0).choice(n_targets, min(n_targets, MOST_GALAXIES), replace=False))


def forecast_yield(
    chances: np.ndarray,
    known: HIPosterior,
    log_floor: np.ndarray,
    threshold: np.ndarray,
    softness_dex: np.ndarray,
    sky_share: float = 1.0,
) -> Yield:
    """`chances` is for every target; the other arguments are for the `representatives` of them.

    The chances allow for `sky_share`, that of being observed at all, and the interval for not knowing where.
    `log_floor` is the least mass that the model's training surveys could see.
    """
    n_targets, expected = len(chances), float(chances.sum(dtype=float))
    if expected == 0:
        return Yield(n_targets, 0.0, 0, 0, 0, 0)
    moments = np.empty((len(ZERO_POINT_NODES), 2, known.mixture.n_members))
    for node, member in np.ndindex(len(ZERO_POINT_NODES), known.mixture.n_members):
        chance = known.if_true(member, ZERO_POINT_NODES[node]).chance(threshold, softness_dex)
        moments[node, :, member] = chance.mean(), (chance**2).mean()
    pooled = np.apply_along_axis(partial(np.interp, ZERO_POINTS, ZERO_POINT_NODES), 0, moments)
    mean, mean_square = np.maximum(np.moveaxis(pooled, 1, 0).reshape(2, -1), 1e-12)
    # Each outcome is taken as the binomial with its mean and variance, which is exact for equal chances.
    success = np.clip(mean_square / mean, 1e-9, 1 - 1e-9)
    trials = expected * mean / mean.mean() / success
    if sky_share < 1:
        trials *= covered_shares(known.galaxies.ra, known.galaxies.dec, sky_share, len(trials)) / sky_share
    p025, p16, p84, p975 = _quantiles(trials, success, n_targets)
    found, above_floor = (
        known.chance(least, softness_dex).sum() for least in (threshold, np.fmax(threshold, log_floor))
    )
    return Yield(n_targets, expected, p025, p16, p84, p975, expected * float((found - above_floor) / (found or 1)))


def _quantiles(trials: np.ndarray, success: np.ndarray, most: int) -> list[int]:
    low, high = np.zeros(len(LEVELS), int), np.full(len(LEVELS), most)
    while (low < high).any():
        middle = (low + high) // 2
        failures = np.maximum(trials - middle[:, None], 1e-12)
        enough = special.betainc(failures, middle[:, None] + 1, 1 - success).mean(axis=1) >= LEVELS
        low, high = np.where(enough, low, np.minimum(middle + 1, high)), np.where(enough, middle, high)
    return high.tolist()
