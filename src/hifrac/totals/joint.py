"""Sums over joint draws, at a cost that falls for galaxies in a crowd.

Over thousands of galaxies, a sum is a smooth function of the member and the zero point, plus a small Gaussian scatter.
So such galaxies are drawn only a few times, across those two. A regression carries their sums to every draw, and its
residuals give the scatter. A galaxy that counts for more in any group is in every draw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hifrac.errors import HifracError
from hifrac.totals.draws import draw, zero_point_sigmas
from hifrac.totals.knowledge import HIPosterior

FEWEST_DRAWS, MOST_DRAWS = 40, 10_000
USUAL_DRAWS, FEWEST_DEFAULT_DRAWS, USUAL_VALUES = 2000, 200, 200_000_000
CROWD_SHARE = 1e-3  # a galaxy is in a crowd if it has less than this of the weight of each of its groups
FEWEST_CROWD_DRAWS, CROWD_REACH_SIGMAS = 24, 2.6
SLICE_VALUES = 500_000

# From some rows of a chunk and their draws, sums whose last axis is the draws.
AddUp = Callable[[np.ndarray, np.ndarray], np.ndarray]


def usual_draws(n_galaxies: int) -> int:
    """Fewer for a large sample, whose error is nearly all shared, and so is sampled evenly."""
    return int(np.clip(USUAL_VALUES // n_galaxies, FEWEST_DEFAULT_DRAWS, USUAL_DRAWS))


def check_draws(draws: int | None, seed: int) -> None:
    if draws is not None and not FEWEST_DRAWS <= draws <= MOST_DRAWS:
        raise HifracError(f"--draws takes {FEWEST_DRAWS} to {MOST_DRAWS:,}; got {draws:,}.")
    if seed < 0:
        raise HifracError(f"--seed takes a whole number from 0; got {seed}.")


@dataclass(frozen=True)
class JointDraws:
    n_draws: int
    n_members: int
    seed: int

    @cached_property
    def zero_points(self) -> np.ndarray:
        return zero_point_sigmas(self.n_draws, self.n_members, np.random.default_rng(self.seed))

    @cached_property
    def _crowd_zero_points(self) -> np.ndarray:
        n_draws = max(FEWEST_CROWD_DRAWS, 4 * self.n_members + 8)
        return np.linspace(-CROWD_REACH_SIGMAS, CROWD_REACH_SIGMAS, n_draws, dtype=np.float32)

    def _terms(self, zero_points: np.ndarray) -> np.ndarray:
        """A level and a slope for each member, and a curve that they share."""
        x = np.clip(zero_points.astype(float) / CROWD_REACH_SIGMAS, -1.1, 1.1)[:, None]
        members = np.arange(len(x))[:, None] % self.n_members == np.arange(self.n_members)
        return np.hstack([members, members * x, x ** [2, 3, 4]])

    @cached_property
    def _regression(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From a crowd's sums to the fit at every draw; to the residuals; and the scatter that each fit lacks."""
        terms = self._terms(self._crowd_zero_points)
        fit = (self._terms(self.zero_points) @ np.linalg.pinv(terms)).T
        residuals = np.linalg.svd(terms)[0][:, terms.shape[1] :]
        return fit, residuals, np.sqrt(np.maximum(1 - (fit**2).sum(axis=0), 0))

    def _to_every_draw(self, rng: np.random.Generator) -> np.ndarray:
        """Each column has unit length, so that every draw scatters as one of the crowd's own does."""
        fit, residuals, lacking = self._regression
        mixes = rng.standard_normal((residuals.shape[1], self.n_draws))
        return fit + residuals @ (mixes * lacking / np.linalg.norm(mixes, axis=0))

    def sums(self, known: HIPosterior, rows: np.ndarray, shares: np.ndarray, add_up: AddUp, chunk: int) -> np.ndarray:
        """`add_up` over some `rows` of a chunk, for every draw.

        `shares` is each one's largest share of a group's weight. `chunk` is any number that no other chunk has.
        """
        rng = np.random.Generator(np.random.SFC64([self.seed, 1, chunk]))

        def summed(these: np.ndarray, zero_points: np.ndarray) -> np.ndarray:
            parts = np.array_split(these, 1 + len(these) * len(zero_points) // SLICE_VALUES)
            return np.asarray(sum(add_up(part, draw(known, zero_points, rng, part)).astype(float) for part in parts))

        crowded = (shares < CROWD_SHARE) & (len(self._crowd_zero_points) < self.n_draws)
        total = summed(rows[~crowded], self.zero_points)
        if crowded.any():
            # A matrix product would start BLAS's threads, which then spin on the cores that other chunks need.
            total += np.einsum(
                "...c,cd->...d", summed(rows[crowded], self._crowd_zero_points), self._to_every_draw(rng)
            )
        return total
