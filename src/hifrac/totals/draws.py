"""Joint draws of a whole sample's HI masses.

One draw takes one member of the model and one error in its zero point for every galaxy, and then scatters
each galaxy on its own. A galaxy's draws follow its distribution, and the model's error does not average away.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np
from scipy import special

from hifrac.totals.knowledge import LN10, HIPosterior, own_sigmas

DEEPEST_CUT_SIGMAS = -11.0  # keeps the probability below a limit within single precision
_TINY = np.float32(1e-37)


def zero_point_sigmas(n_draws: int, n_members: int, rng: np.random.Generator) -> np.ndarray:
    """A standard normal value for each draw; draw j uses member j % n_members.

    The values are evenly spaced quantiles, dealt round the members, so that few draws give steady intervals.
    """
    values = special.ndtri((np.arange(n_draws) + 0.5) / n_draws).astype(np.float32)
    for member in range(n_members):
        rng.shuffle(values[member::n_members])
    return values


def draw(
    known: HIPosterior, zero_points: np.ndarray, rng: np.random.Generator, rows: np.ndarray | None = None
) -> np.ndarray:
    """log10 M_HI in single precision, shaped (galaxies or `rows`, draws); NaN for a row of which nothing is known."""
    mixture, n_members = known.mixture, known.mixture.n_members
    rows = np.arange(len(mixture)) if rows is None else rows
    draws = np.empty((len(rows), len(zero_points)), np.float32)
    is_measured, is_cut = known.measured[rows], known.limited[rows]
    mean, sigma = (part[rows[is_measured], 0, :1].astype(np.float32) for part in (mixture.means, mixture.sigmas))
    draws[is_measured] = mean + sigma * rng.standard_normal((len(mean), len(zero_points)), np.float32)
    for places, cut in (np.flatnonzero(~is_measured & ~is_cut), False), (np.flatnonzero(is_cut), True):
        if not len(these := rows[places]):
            continue
        shared, limit = (part[these].astype(np.float32) for part in (known.shared_error_dex, known.limit))
        # Galaxies come last, so that NumPy's inner loops are long however few the draws are.
        parts = [np.moveaxis(part[these], 0, -1) for part in (mixture.weights, mixture.means, mixture.sigmas)]
        weights, means, sigmas = np.array(parts, np.float32)[..., None, :]
        sigmas, drawn = own_sigmas(sigmas, shared), np.empty((len(zero_points), len(these)), np.float32)
        for member in range(min(n_members, len(drawn))):
            own, shift = (weights[member], means[member], sigmas[member]), shared * zero_points[member::n_members, None]
            drawn[member::n_members] = _below(own, shift, limit, rng) if cut else _free(own, shift, rng)
        draws[places] = drawn.T
    return draws


def linear_masses(known: HIPosterior, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The draws of `rows` in solar masses. Scatter in dex would raise a measured mass's mean, so that is undone."""
    excess = np.where(known.measured[rows], 0.5 * (LN10 * known.mixture.sigmas[rows, 0, 0]) ** 2, 0)
    return np.exp(np.float32(LN10) * draws - excess.astype(np.float32)[:, None])


def _free(parts: Sequence[np.ndarray], shift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights, means, sigmas = parts
    mean, sigma = _choose(weights, rng.random(shift.shape, np.float32), means, sigmas)
    return mean + shift + sigma * rng.standard_normal(shift.shape, np.float32)


def _below(parts: Sequence[np.ndarray], shift: np.ndarray, limit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights, means, sigmas = parts
    allowed = special.ndtr(np.maximum((limit - shift - means) / sigmas, DEEPEST_CUT_SIGMAS))
    mean, sigma, share = _choose(weights * allowed, rng.random(shift.shape, np.float32), means, sigmas, allowed)
    level = np.maximum(share * rng.random(shift.shape, np.float32), _TINY)
    return np.minimum(mean + shift + sigma * special.ndtri(level), limit)


def _choose(weights: np.ndarray, uniform: np.ndarray, *by_component: np.ndarray) -> list[np.ndarray]:
    """Each array's value at a component that is picked in proportion to its weight."""
    *edges, total = accumulate(weights)
    target = uniform * total
    index = sum((target > edge for edge in edges), np.zeros(target.shape, np.int16))
    # Multiplying by masks is several times as fast as selecting by them.
    masks = [(index == component).astype(np.float32) for component in range(len(weights))]
    return [reduce(np.add, map(np.multiply, masks, values)) for values in by_component]
