"""An array's targets for a budget: every open galaxy in the fields that are chosen, or fixed."""

import math
from functools import cached_property

import numpy as np

from hifrac.errors import HifracError
from hifrac.observing.access import PlanFlag, count_skipped, sky_and_velocity
from hifrac.observing.fields.beams import PAIRS_AT_A_TIME, BeamTargets, positions
from hifrac.observing.fields.mosaics import Mosaic, Tuner
from hifrac.observing.fields.placement import Fields
from hifrac.observing.fields.prospects import Prospects, table_minutes
from hifrac.observing.fields.search import FieldSearch, best_times
from hifrac.observing.single_targets import OneAtATime
from hifrac.observing.targets import NO_TARGETS, TargetRequest, Targets, ladder_minutes, whole_seconds
from hifrac.observing.telescopes import Telescope
from hifrac.sky.pairs import unit_vectors
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog

NEARLY_AS_DEEP = 0.8  # of a fixed time, which is 12% more noise: not worth another field
RANDOM_FIELDS_DRAWN = 100  # at least, over repeats


def outside_fields(sample: ModelledCatalog, telescope: Telescope, centres: np.ndarray) -> np.ndarray:
    """The rows that are known to lie in none of the fields with these RA and Dec."""
    sky = sky_and_velocity(sample)
    fields = Fields(telescope, centres[:, 0], centres[:, 1], np.ones(len(centres)))
    return np.isfinite(sum(sky)) & ~fields.place(*sky).inside


class InFields:
    """`skipped` counts the rows that are set aside, by reason."""

    def __init__(self, request: TargetRequest) -> None:
        self._request, self._singly = request, OneAtATime(request)
        self.skipped, rows = count_skipped(request.flags), np.flatnonzero(~PlanFlag.barred(request.flags))
        if rows.size and math.isfinite(request.ranking.max_width_dex):
            wide = np.concatenate(list(request.sample.map("Checking widths", self._too_wide, rows)))
            self.skipped |= {request.ranking.too_wide: int(wide.sum())} if wide.any() else {}
            rows = rows[~wide]
        if not rows.size:
            raise request.no_target(self.skipped)
        self._rows, (self._ra, self._dec, cz_kms) = rows, (part[rows] for part in sky_and_velocity(request.sample))
        self._targets = BeamTargets.of(self._ra, self._dec, cz_kms, request.telescope)
        for ra, dec in () if request.centres is None else request.centres:
            if not self._targets.around(unit_vectors(ra, dec))[1].any():
                raise HifracError(f"--field {ra:g} {dec:g} (in degrees) holds no galaxy that is open to observation.")

    def _too_wide(self, known: HIPosterior, _: np.ndarray) -> np.ndarray:
        return np.diff(known.quantiles([0.16, 0.84]), axis=0)[0] > self._request.ranking.max_width_dex

    @cached_property
    def _tuner(self) -> Tuner:
        request = self._request
        least, most = request.limits(self._dec)
        minutes = table_minutes(least.min(), most.max(), len(self._rows))
        parts = request.sample.map("Timing targets", lambda k, _: request.chances_at(k, minutes[None]), self._rows)
        prospects = Prospects(self._targets, np.concatenate(list(parts)), minutes)
        return Tuner(prospects, request.telescope, request.limits, movable=request.centres is None)

    @cached_property
    def _search(self) -> FieldSearch:
        return FieldSearch(self._tuner)

    def targets(self, hours: float, thorough: bool = True) -> Targets:
        request, seconds = self._request, whole_seconds(hours)
        if request.centres is not None:
            ra, dec = request.centres.T
            minutes = best_times(self._tuner, unit_vectors(ra, dec), seconds)
            return self._observed(Fields(request.telescope, ra, dec, minutes))
        if request.ranking.name != "yield":
            return self._in_order(hours)
        mosaic = self._search.best(seconds, thorough)
        found = self._observed(Fields(request.telescope, *positions(mosaic.centres), mosaic.minutes))
        # On a sparse list the search for single targets is exact, and this one only nearly so.
        if thorough and (singly := self._singly.targets(hours)).expected > found.expected:
            return self._observed(self._centred_on(np.searchsorted(self._rows, singly.rows), singly.minutes))
        return found

    def _centred_on(self, galaxies: np.ndarray, minutes: np.ndarray) -> Fields:
        return Fields(self._request.telescope, *positions(self._targets.vectors[galaxies]), minutes)

    def _in_order(self, hours: float) -> Targets:
        """Down a gas ranking, a field on each galaxy for the time that it still lacks."""
        request, left = self._request, whole_seconds(hours)
        rows, needs = self._singly.queue(hours)
        queue = np.searchsorted(self._rows, rows)
        waiting = BeamTargets(self._targets.vectors[queue], self._targets.widths[queue])
        enough = needs * (NEARLY_AS_DEEP if request.exposure else 1 - 1e-6)
        least, given, minutes = request.limits(self._dec[queue])[0], np.zeros(len(queue)), np.zeros(len(queue))
        for turn in range(len(queue)):
            wanted = max(needs[turn] - given[turn], least[turn])
            if given[turn] < enough[turn] and (cost := request.telescope.clock_seconds(wanted)) <= left:
                near, responses = waiting.around(waiting.vectors[turn])
                given[near] += wanted * responses
                minutes[turn], left = wanted, left - cost
        return self._observed(self._centred_on(queue[minutes > 0], minutes[minutes > 0]), queue[given >= enough])

    def _observed(self, fields: Fields, first: np.ndarray | None = None) -> Targets:
        """The galaxies in these fields, with their exact chances: `first`, and then by detections an hour."""
        if not len(fields):
            return NO_TARGETS
        request, everyone = self._request, fields.place_targets(self._targets)
        inside = np.flatnonzero(everyone.inside)
        rows, placement = self._rows[inside], everyone[inside]

        def chances_of(known: HIPosterior, chunk: np.ndarray) -> np.ndarray:
            return request.chances_at(known, placement.minutes[np.searchsorted(rows, chunk), None])[:, 0]

        chances = np.concatenate(list(request.sample.map("Adding up fields", chances_of, rows)))
        by_rate = np.argsort(-placement.per_field(chances) / fields.seconds, kind="stable")
        turn = np.full(len(self._rows), len(self._rows))
        if first is not None:
            turn[first] = np.arange(len(first))
        order = np.lexsort((-chances, np.argsort(by_rate)[placement.field], turn[inside]))
        if first is None and request.centres is None:
            placement = placement.renumbered(by_rate)
        seconds = placement.shares_of_seconds(chances)
        return Targets(rows[order], placement.minutes[order], seconds[order], chances[order], placement[order])

    def at_random(self, budgets_hours: np.ndarray) -> np.ndarray:
        """The detections to expect of fields centred on galaxies at random, all for whichever one time is best."""
        tuner, telescope, rng = self._tuner, self._request.telescope, np.random.default_rng(0)
        least, most = self._request.limits(self._dec)
        times = ladder_minutes(least.mean(), most.mean())[::2]
        most_fields = min(len(self._rows), int(3600 * budgets_hours.max() // telescope.clock_seconds(times[0])))
        each = tuner.prospects.targets.count_pairs(self._targets.vectors) / len(self._rows)
        most_fields = max(1, min(most_fields, int(3 * PAIRS_AT_A_TIME / each)))
        found = np.zeros((max(1, min(20, RANDOM_FIELDS_DRAWN * 10 // most_fields)), len(budgets_hours), len(times)))
        for outcome in found:
            centres = self._targets.vectors[rng.choice(len(self._rows), most_fields, replace=False)]
            responses = tuner.prospects.targets.responses(centres)
            for budget, level in np.ndindex(outcome.shape):
                n_fields = int(3600 * budgets_hours[budget] // telescope.clock_seconds(times[level]))
                if n_fields:
                    mosaic = Mosaic(centres, np.where(np.arange(most_fields) < n_fields, times[level], 0))
                    outcome[budget, level] = tuner.cover(mosaic, responses).detections
        return found.mean(axis=0).max(axis=1)
