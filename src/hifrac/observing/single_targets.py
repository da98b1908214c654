"""Choosing targets that each get a pointing of their own, and the time for each."""

import math

import numpy as np

from hifrac.observing.access import PlanFlag, count_skipped
from hifrac.observing.allocation import SKIPPED, InOrder, MostDetections
from hifrac.observing.targets import TargetRequest, Targets, ladder_minutes, whole_seconds
from hifrac.observing.yields import representatives
from hifrac.totals.knowledge import HIPosterior

FEWEST_SHORTLISTED = 1000


class OneAtATime:
    """The best targets for any budget. `skipped` counts the rows that are set aside, by reason."""

    def __init__(self, request: TargetRequest) -> None:
        self._request, telescope = request, request.telescope
        self._minutes = ladder_minutes(telescope.min_minutes, telescope.max_minutes)
        self._seconds = telescope.clock_seconds(self._minutes)
        self._room, self.skipped = 0, count_skipped(request.flags)

    def _prepare(self, hours: float) -> None:
        """Keep as many galaxies as twice this budget could ever visit, unless enough are kept already."""
        request, visits = self._request, hours * 3600 / self._seconds[0]
        if visits < self._room or self._room >= len(request.sample):
            return
        self._room, self.skipped = max(FEWEST_SHORTLISTED, int(2 * visits) + 1), count_skipped(request.flags)
        self._rows = self._shortlist(np.flatnonzero(~PlanFlag.barred(request.flags)))
        timed = request.sample.map("Timing targets", lambda known, _: self._timed(known), self._rows)
        self._chances, self._times = map(np.concatenate, zip(*timed, strict=True))
        seconds = request.telescope.clock_seconds(self._times)
        self._allocator = (
            MostDetections(self._chances, seconds)
            if request.ranking.name == "yield"
            else InOrder(self._chances, seconds, self._goal_chance)
        )

    @property
    def _goal_chance(self) -> float:
        return 1 - self._request.ranking.quantile if len(self._minutes) > 1 else 0.0

    def _times_for(self, known: HIPosterior) -> np.ndarray:
        """The minutes on offer, in a row for each galaxy, or one row for all."""
        exposure = self._request.exposure
        return self._minutes[None] if exposure is None else exposure.minutes_at(known.galaxies.dec)[:, None]

    def _timed(self, known: HIPosterior) -> tuple[np.ndarray, np.ndarray]:
        chances = self._request.chances_at(known, times := self._times_for(known))
        return chances, np.broadcast_to(times, chances.shape)

    def _shortlist(self, rows: np.ndarray) -> np.ndarray:
        """The best of `rows`, in order."""
        if not rows.size:
            raise self._request.no_target(self.skipped)
        best_rows, best_scores, to_beat = rows[:0], np.empty(0), 0.0

        def score(known: HIPosterior, chunk: np.ndarray) -> tuple:
            scores, reasons = self._score(known, to_beat)
            return chunk, scores, reasons

        for chunk, scores, reasons in self._request.sample.map("Ranking galaxies", score, rows):
            for reason, where in reasons.items():
                if count := int((where & np.isfinite(scores)).sum()):
                    self.skipped[reason] = self.skipped.get(reason, 0) + count
                scores = np.where(where, np.nan, scores)
            ranked = np.isfinite(scores)
            best_rows, best_scores = (np.append(best_rows, chunk[ranked]), np.append(best_scores, scores[ranked]))
            order = np.argsort(-best_scores, kind="stable")[: self._room]
            best_rows, best_scores = best_rows[order], best_scores[order]
            to_beat = best_scores[-1] if len(order) == self._room else 0.0
        if not best_rows.size:
            raise self._request.no_target(self.skipped)
        return best_rows

    def _score(self, known: HIPosterior, to_beat: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each galaxy's merit, and who is set aside for which reason."""
        request, ranking, times, reasons = self._request, self._request.ranking, self._times_for(known), {}
        by_yield = ranking.name == "yield"
        if not by_yield or math.isfinite(ranking.max_width_dex):
            low, high, chosen = known.quantiles([0.16, 0.84, ranking.quantile if ranking.name == "quantile" else 0.5])
            reasons[ranking.too_wide] = high - low > ranking.max_width_dex
        if by_yield:
            # A time so long that even a certain detection would not make the list need not be tried.
            times = times[:, : max(1, int((1 / self._seconds >= to_beat).sum()))]
            return (request.chances_at(known, times) / request.telescope.clock_seconds(times)).max(axis=1), reasons
        reasons["without a stellar mass"] = np.isnan(known.galaxies.log_mstar)
        out_of_reach = request.chances_at(known, times[:, -1:])[:, 0] < self._goal_chance
        reasons[f"whose chance is under {self._goal_chance:.0%} in {self._minutes[-1]:g} minutes"] = out_of_reach
        return chosen - np.nan_to_num(known.galaxies.log_mstar), reasons

    def queue(self, hours: float) -> tuple[np.ndarray, np.ndarray]:
        """Rows in the order of a gas ranking, and the minutes on source that each needs."""
        self._prepare(hours)
        levels = (self._chances >= self._goal_chance).argmax(axis=1)
        return self._rows, self._times[np.arange(len(levels)), levels]

    def targets(self, hours: float, thorough: bool = True) -> Targets:
        self._prepare(hours)
        levels = self._allocator.allocate(whole_seconds(hours))
        chosen = np.flatnonzero(levels != SKIPPED)
        minutes, chances = self._times[chosen, levels[chosen]], self._chances[chosen, levels[chosen]]
        seconds = self._request.telescope.clock_seconds(minutes)
        order = np.argsort(-chances / seconds, kind="stable") if self._request.ranking.name == "yield" else slice(None)
        return Targets(self._rows[chosen][order], minutes[order], seconds[order], chances[order])

    def at_random(self, budgets_hours: np.ndarray) -> np.ndarray:
        """The detections to expect of targets taken at random, all for whichever one time is best."""
        request, rows = self._request, np.flatnonzero(~PlanFlag.barred(self._request.flags))
        chances, times = self._timed(request.sample.at(rows[representatives(len(rows))]))
        visits = np.floor(3600 * budgets_hours[:, None] / request.telescope.clock_seconds(times).mean(axis=0))
        return (np.minimum(visits, len(rows)) * chances.mean(axis=0)).max(axis=1)
