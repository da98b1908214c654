"""The best fields for a few galaxies, by brute force. It shares no geometry and no search with the planner.

Every set of up to three centres on a grid is tried with every split of the time in sixths. Differential evolution
then starts from the best of those, and from scratch with up to five fields.
"""

from itertools import combinations, product

import numpy as np
import pyarrow as pa
from astropy.coordinates import angular_separation
from scipy import optimize

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.catalogues.options import NO_OPTIONS
from hifrac.observing.instruments import TARGETED_SNR, Telescope
from hifrac.totals.posterior import load_with_model

LOG_MINUTES = np.linspace(-1, 4, 201)
PARTS = 6


def patch(n_galaxies: int, width_deg: float, seed: int, ra: float = 180.0, dec: float = 0.0) -> pa.Table:
    """Simulated galaxies, spread evenly over a square."""
    table, offsets = skyserver_table(n_galaxies, seed), np.random.default_rng(seed).random((2, n_galaxies)) - 0.5
    positions = {"ra": (ra + width_deg * offsets[0]) % 360, "dec": dec + width_deg * offsets[1]}
    return pa.table({name: positions.get(name, table[name]) for name in table.column_names})


def gains(telescope: Telescope, ra: np.ndarray, dec: np.ndarray, z: np.ndarray, *centre: np.ndarray) -> np.ndarray:
    """Of the primary beam, with the galaxies on a last axis."""
    assert telescope.primary_beam_arcmin is not None
    angles = np.degrees(angular_separation(*(np.radians(x) for x in (ra, dec, *(c[..., None] for c in centre)))))
    gain = 0.5 ** ((120 * angles / (telescope.primary_beam_arcmin * (1 + z))) ** 2)
    return np.where(gain >= 0.2, gain, 0)


class BruteForce:
    def __init__(self, table: pa.Table, telescope: Telescope, hours: float) -> None:
        posterior = load_with_model(table, hifrac.load(), NO_OPTIONS, True)[1].posterior_at(slice(None))
        self.sky = [table[name].to_numpy() for name in ("ra", "dec", "z")]
        self.telescope, self.hours = telescope, hours
        thresholds = (telescope.threshold_after(posterior.galaxies, time, TARGETED_SNR) for time in 10**LOG_MINUTES)
        self.chances = np.column_stack([posterior.detection_probability(*threshold) for threshold in thresholds])

    def spare_minutes(self, n_fields: int) -> float:
        scope = self.telescope
        on_source = (60 * self.hours - n_fields * scope.overhead_minutes) / (1 + scope.overhead_fraction)
        return on_source - n_fields * scope.min_minutes

    def detections(self, minutes: np.ndarray) -> np.ndarray:
        """From the minutes on axis, with the galaxies on the last axis."""
        logs = np.log10(np.maximum(minutes, 1e-9))
        return sum(np.interp(logs[..., g], LOG_MINUTES, row, left=0) for g, row in enumerate(self.chances))

    def on_grid(self, n_fields: int, n_side: int) -> tuple[float, np.ndarray]:
        """The most detections, and the fields' RA, Dec and shares of the spare time."""
        ra, dec = (x.ravel() for x in np.meshgrid(*(np.linspace(x.min(), x.max(), n_side) for x in self.sky[:2])))
        sets, best = np.array(list(combinations(range(len(ra)), n_fields))), (0.0, np.empty(0))
        responses = (gains(self.telescope, *self.sky, ra, dec) ** 2)[sets]
        for split in (np.array(s) / PARTS for s in product(range(PARTS + 1), repeat=n_fields) if sum(s) == PARTS):
            found = self.detections((self.telescope.min_minutes + split * self.spare_minutes(n_fields)) @ responses)
            if found.max() > best[0]:
                best = found.max(), np.concatenate([ra[sets[found.argmax()]], dec[sets[found.argmax()]], split])
        return best

    def evolved(self, n_fields: int, start: np.ndarray | None, generations: int) -> float:
        def loss(trials: np.ndarray) -> np.ndarray:
            ra, dec, shares = trials.reshape(3, n_fields, -1)
            shares = (shares + 1e-9) / (shares + 1e-9).sum(axis=0)
            minutes = self.telescope.min_minutes + shares * self.spare_minutes(n_fields)
            return -self.detections((minutes[..., None] * gains(self.telescope, *self.sky, ra, dec) ** 2).sum(axis=0))

        bounds = np.repeat(
            [*((x.min() - 0.01, x.max() + 0.01) for x in self.sky[:2]), (-1e-12, 1.01)], n_fields, axis=0
        )
        options = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 1e-4, "seed": 0}
        return -optimize.differential_evolution(loss, bounds, maxiter=generations, x0=start, **options).fun

    def best(self, n_side: int = 9, most_fields: int = 5, generations: int = 300) -> float:
        found = []
        for n_fields in (n for n in range(1, most_fields + 1) if self.spare_minutes(n) >= 0):
            value, start = self.on_grid(n_fields, n_side) if n_fields <= 3 else (0.0, None)
            found += [value, self.evolved(n_fields, start, generations)]
        return max(found)
