"""Sharing a budget of telescope time among galaxies.

`chances` has shape (galaxies, levels): each galaxy's chance of detection at each integration time on offer,
which costs `seconds`, ascending. An allocation is a level for each galaxy, or SKIPPED.
"""

import numpy as np

SKIPPED = -1
# Below a detection in a thousand hours, time is better left unspent.
LEAST_GAIN_PER_SECOND = 1e-3 / 3600
STEPS_AT_THE_MARGIN = 2000


class MostDetections:
    """Maximises the expected detections: a knapsack with one choice a galaxy.

    Each galaxy's choices are cut to the upper concave hull of chance against cost, and the steps along all
    the hulls are bought in order of gain per second. That is optimal for the time that it spends, so the
    result is within one step, less than one detection, of the best possible.
    """

    def __init__(self, chances: np.ndarray, seconds: np.ndarray) -> None:
        # Level SKIPPED indexes the last column: no chance, at no cost.
        self._chances, self._seconds = np.pad(chances, ((0, 0), (0, 1))), np.append(seconds, 0)
        rows, levels, costs, rates = self._hull_steps()
        order = np.argsort(-rates, kind="stable")
        self._rows, self._levels, self._spent = rows[order], levels[order], np.cumsum(costs[order])

    def _hull_steps(self) -> tuple[np.ndarray, ...]:
        rows = np.arange(len(self._chances))
        level, last_rate = np.full(len(rows), SKIPPED), np.full(len(rows), np.inf)
        steps = []
        while True:
            gains, costs = self._upgrades(rows, level)
            rates = np.divide(gains, costs, out=np.zeros_like(gains), where=costs > 0)
            best = rates.argmax(axis=1)
            # Rounding must not put a galaxy's later step before its earlier one.
            rate = np.minimum(rates.max(axis=1), last_rate)
            cost, useful = self._seconds[best] - self._seconds[level], rate > LEAST_GAIN_PER_SECOND
            rows, level, last_rate = rows[useful], best[useful], rate[useful]
            steps.append((rows, level, cost[useful], last_rate))
            if not rows.size:
                return tuple(np.concatenate(part) for part in zip(*steps, strict=True))

    def _upgrades(self, rows: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains = self._chances[rows] - self._chances[rows, levels, None]
        return gains, self._seconds - self._seconds[levels, None]

    def allocate(self, budget_seconds: int) -> np.ndarray:
        bought = int(np.searchsorted(self._spent, budget_seconds, side="right"))
        levels = np.full(len(self._chances), SKIPPED)
        np.maximum.at(levels, self._rows[:bought], self._levels[:bought])
        if bought < len(self._spent):
            next_best = np.unique(self._rows[bought : bought + STEPS_AT_THE_MARGIN])
            self._spend_the_rest(levels, next_best, budget_seconds - self._seconds[levels].sum())
        return levels

    def _spend_the_rest(self, levels: np.ndarray, rows: np.ndarray, left: int) -> None:
        """The next step did not fit: buy the best that do, among these rows."""
        while rows.size:
            gains, costs = self._upgrades(rows, levels[rows])
            fits = (costs > 0) & (costs <= left) & (gains > LEAST_GAIN_PER_SECOND * costs)
            if not fits.any():
                return
            rates = np.divide(gains, costs, out=np.zeros_like(gains), where=fits)
            # The last purchase should use the time well, not merely at the best rate.
            is_last = left - costs.flat[rates.argmax()] < costs[fits].min()
            row, level = np.unravel_index(np.argmax(gains * fits if is_last else rates), gains.shape)
            levels[rows[row]], left = level, left - costs[row, level]
            rows = rows[fits.any(axis=1)]


class InOrder:
    """Works down the galaxies as they are listed, giving each the least time that reaches `goal_chance`."""

    def __init__(self, chances: np.ndarray, seconds: np.ndarray, goal_chance: float) -> None:
        reached = chances >= goal_chance
        self._levels = np.where(reached.any(axis=1), reached.argmax(axis=1), SKIPPED)
        self._costs = np.append(seconds, 0)[self._levels]

    def allocate(self, budget_seconds: int) -> np.ndarray:
        levels = np.full(len(self._levels), SKIPPED)
        waiting = np.flatnonzero(self._levels != SKIPPED)
        while (waiting := waiting[self._costs[waiting] <= budget_seconds]).size:
            bought = waiting[np.cumsum(self._costs[waiting]) <= budget_seconds]
            levels[bought] = self._levels[bought]
            budget_seconds -= self._costs[bought].sum()
            waiting = waiting[len(bought) :]
        return levels
