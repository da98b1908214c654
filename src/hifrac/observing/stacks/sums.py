"""The signal and noise of stacked spectra, for each group and each joint draw.

Each spectrum is turned into mass at its galaxy's distance, and the stack is their weighted mean, summed over a window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hifrac.observing.stacks import spectra
from hifrac.observing.stacks.depths import Depths
from hifrac.observing.stacks.galaxies import StackGalaxies
from hifrac.observing.stacks.neighbours import find_neighbours
from hifrac.observing.telescopes import Instrument
from hifrac.totals.draws import linear_masses
from hifrac.totals.groups import Grouping
from hifrac.totals.joint import JointDraws
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog

# The powers of the rms and of the distance that a spectrum's weight goes as.
WEIGHTINGS = {"noise": (-2, 0), "distance": (-2, -4), "equal": (0, 0)}
WINDOW_SIGMAS, WINDOW_STEP_KMS = 4.0, 10.0  # of the stacked line, of which that holds about 95%


class StackSums(NamedTuple):
    """In solar masses. The first three are shaped (groups, draws), and the rest (groups,)."""

    mean: np.ndarray  # of the galaxies' own HI, unweighted
    own: np.ndarray  # the part of the stack that is theirs
    strayed: np.ndarray  # and their neighbours'
    noise: np.ndarray
    window_kms: np.ndarray
    n: np.ndarray


class _Entries(NamedTuple):
    """Of a matrix from rows of the catalogue to groups."""

    groups: np.ndarray
    rows: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class StackDesign:
    """`groupings` and `depths` are of the `stacked` rows, which ascend."""

    galaxies: StackGalaxies
    stacked: np.ndarray
    depths: Depths
    instrument: Instrument
    groupings: Sequence[Grouping]
    weighting: str
    window_kms: float | None


class Stacker:
    def __init__(self, design: StackDesign, joint: JointDraws) -> None:
        self._design, self._joint, self._galaxies = design, joint, design.galaxies
        galaxies, stacked, groupings = design.galaxies, design.stacked, design.groupings
        self._starts = np.cumsum([0, *(len(grouping.labels) for grouping in groupings)])
        self._place = np.full(len(galaxies.flags), -1, np.int32)
        self._place[stacked] = np.arange(len(stacked))
        rms_mjy, distance_mpc = design.depths.rms_mjy, galaxies.distance_mpc[stacked]
        rms_power, distance_power = WEIGHTINGS[design.weighting]
        self._weights = (rms_mjy / rms_mjy.min()) ** rms_power * (distance_mpc / distance_mpc.min()) ** distance_power
        self._n, self._total_weight = self._by_group(None), self._by_group(self._weights)
        # A map's aperture is a taper of the disc's own size, which is the best there is. A dish has only its beam.
        self._taper = galaxies.disc_beams * design.instrument.maps
        self._noise = spectra.mass_noise_at_1_kms(rms_mjy, distance_mpc, galaxies.redshift[stacked]).astype(np.float32)
        self._windows = self._choose_windows()
        beam, widest = design.instrument.beam_arcmin, float(np.nanmax(self._windows))
        self._neighbours = None if beam is None else find_neighbours(galaxies, stacked, beam, widest, joint.seed)

    def _by_group(self, values: np.ndarray | None) -> np.ndarray:
        return np.concatenate([np.bincount(g.index, values, len(g.labels)) for g in self._design.groupings])

    def _groups_of(self, places: np.ndarray) -> np.ndarray:
        """Shaped (groupings, places)."""
        return np.array([g.index[places] for g in self._design.groupings]) + self._starts[:-1, None]

    def _choose_windows(self) -> np.ndarray:
        if self._design.window_kms is not None:
            return np.full(len(self._n), self._design.window_kms, np.float32)
        galaxies, rows = self._galaxies, self._design.stacked
        variance = spectra.line_variance_kms2(galaxies.w50_kms, galaxies.width_scatter_dex, galaxies.error_kms)[rows]
        flux = self._weights.astype(float) * galaxies.mass[rows]
        with np.errstate(invalid="ignore"):  # An empty group.
            sigma_kms = np.sqrt(self._by_group(flux * variance) / self._by_group(flux))
        return (WINDOW_STEP_KMS * np.ceil(WINDOW_SIGMAS * sigma_kms / WINDOW_STEP_KMS)).astype(np.float32)

    def _own_area(self, rows: np.ndarray) -> np.ndarray:
        """Of the beam, the disc and any taper together."""
        return 1 + self._taper[rows] + self._galaxies.disc_beams[rows]

    def _aperture(self, rows: np.ndarray) -> np.ndarray:
        """What a spectrum is multiplied by, so that it holds all the flux of the disc that was expected."""
        return self._own_area(rows) if self._design.instrument.maps else np.ones(len(rows), np.float32)

    def _own_lines(self, rows: np.ndarray) -> tuple[_Entries, _Entries, np.ndarray]:
        """For stacked rows: their shares of the plain mean and of the stack, and each group's variance at 1 km/s."""
        galaxies, places = self._galaxies, self._place[rows]
        groups = self._groups_of(places)
        shares, aperture = (self._weights[places] / self._total_weight[groups]).astype(np.float32), self._aperture(rows)
        line = galaxies.w50_kms[rows], galaxies.width_scatter_dex[rows], galaxies.error_kms[rows]
        seen = spectra.mean_share_in_window(self._windows[groups], *line) * aperture / self._own_area(rows)
        variance = np.square(shares * self._noise[places], dtype=float) * aperture
        rows = np.broadcast_to(rows, groups.shape)
        return (
            _Entries(groups, rows, 1 / self._n[groups]),
            _Entries(groups, rows, shares * seen),
            np.bincount(groups.ravel(), variance.ravel(), len(self._n)),
        )

    def _stray_lines(self, rows: np.ndarray) -> tuple[_Entries, np.ndarray | float]:
        """These rows' shares of their neighbours' stacks, and the covariance of spectra that overlap."""
        if self._neighbours is None:
            return _Entries(rows[:0], rows[:0], np.empty(0)), 0.0
        galaxies, (source, target, offset_beams, offset_kms) = self._galaxies, self._neighbours.of(rows)
        places = self._place[target]
        groups = self._groups_of(places)
        windows, shares = self._windows[groups], self._weights[places] / self._total_weight[groups]
        response = self._neighbours.stride * self._aperture(target)
        response = response * spectra.beam_response(1 + self._taper[target] + galaxies.disc_beams[source], offset_beams)
        in_window = spectra.share_in_window(windows, galaxies.w50_kms[source], galaxies.error_kms[source], offset_kms)
        entries = _Entries(groups, np.broadcast_to(source, groups.shape), shares * response * in_window)
        if not self._design.depths.shared_noise:
            return entries, 0.0
        others = self._place[source]
        together = (others >= 0) & (self._groups_of(others) == groups)
        spatial = self._noise[places].astype(float) * self._noise[others] * response * self._aperture(source)
        overlap = np.maximum(1 - abs(offset_kms) / windows, 0) * together
        covariance = shares * self._weights[others] / self._total_weight[groups] * spatial * overlap
        return entries, np.bincount(groups.ravel(), covariance.ravel(), len(self._n))

    def _one_chunk(self, known: HIPosterior, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        *own, variance = self._own_lines(rows[self._place[rows] >= 0])
        strays, covariance = self._stray_lines(rows)
        shape = len(rows), len(self._n)
        plain, ours, theirs = matrices = [
            sparse.csr_array((e.values.ravel(), (np.searchsorted(rows, e.rows.ravel()), e.groups.ravel())), shape, "f4")
            for e in (*own, strays)
        ]
        # More gas than expected is spread more widely, in proportion, and a beam sees less of it.
        area, disc = self._own_area(rows)[:, None], self._galaxies.disc_beams[rows, None]
        growth = disc / self._galaxies.mass[rows, None]

        def add_up(part: np.ndarray, draws: np.ndarray) -> np.ndarray:
            masses = linear_masses(known, draws, part)
            seen = masses * area[part] / (area[part] - disc[part] + growth[part] * masses)
            return np.array([plain[part].T @ masses, ours[part].T @ seen, theirs[part].T @ seen])

        shares = reduce(np.maximum, (matrix.max(axis=1).toarray().ravel() for matrix in matrices))
        return self._joint.sums(
            known, np.flatnonzero(shares > 0), shares[shares > 0], add_up, rows[0]
        ), variance + covariance

    def sums(self, sample: ModelledCatalog) -> StackSums:
        rows = self._design.stacked if self._neighbours is None else np.flatnonzero(self._galaxies.emits)
        chunks = sample.map("Stacking", self._one_chunk, rows)
        signals, variance = reduce(lambda total, more: (total[0] + more[0], total[1] + more[1]), chunks)
        noise = np.sqrt(variance * self._windows / self._design.depths.covered)
        mean, own, strayed = np.maximum(signals, 0)
        return StackSums(mean, own, strayed, noise, self._windows, self._n)
