"""1/Vmax for a sample that is limited in apparent r magnitude, with the K-corrections that the predictions use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hifrac.cosmology import luminosity_distance_mpc, redshift_at
from hifrac.errors import HifracError
from hifrac.galaxies.bands import SYSTEMS
from hifrac.galaxies.features import Galaxies, prepare_measurements
from hifrac.galaxies.k_correction import G_R, MAX_REDSHIFT, REDSHIFT_KNOTS, Observable, shipped_spectra, typical_g_r
from hifrac.galaxies.measurements import Measurements, first_known, or_else
from hifrac.galaxies.photometry import observed_photometry
from hifrac.totals.knowledge import ModelledCatalog

WHOLE_SKY_DEG2 = 4 * math.pi * math.degrees(1) ** 2
MAGNITUDE_RANGE = (5, 32)
ROUNDING_MAG = 0.005
STEPS = 8
# Rows at either end of the redshifts, past a gap of this factor, are strays that do not set the range.
STRAY_SHARE, STRAY_GAP = 0.01, 1.1
# Vmax vanishes for a galaxy at the limit and at the near edge; it reaches at least this factor beyond that edge.
LEAST_DEPTH = 1.05
# A bright limit shows as an edge: so many galaxies within this range, and this many times as many as lie beyond it.
EDGE_MAG, FEWEST_AT_EDGE, EDGE_CONTRAST, LEAST_SPAN_MAG = 0.25, 30, 10, 1.0


@dataclass(frozen=True)
class MagnitudeLimit:
    mag_r: float
    area_deg2: float
    redshift_range: tuple[float, float] | None
    bright_mag_r: float | None = None  # None to look for one, and 0 for none

    @classmethod
    def checked(
        cls,
        mag_r: float | None,
        area_deg2: float | None,
        redshift_range: Sequence[float] | None,
        bright_mag_r: float | None,
    ) -> "MagnitudeLimit | None":
        if mag_r is None and area_deg2 is None and redshift_range is None and bright_mag_r is None:
            return None
        if mag_r is None or area_deg2 is None:
            raise HifracError("1/Vmax needs both --magnitude-limit and --area. For a known volume, give only --volume.")
        if not MAGNITUDE_RANGE[0] <= mag_r <= MAGNITUDE_RANGE[1]:
            raise HifracError(f"--magnitude-limit is an apparent r magnitude, such as 17.77; got {mag_r:g}.")
        if not 0 < area_deg2 <= math.ceil(WHOLE_SKY_DEG2):
            raise HifracError(
                f"--area is in square degrees, above 0 and up to {WHOLE_SKY_DEG2:,.0f}; got {area_deg2:g}."
            )
        if bright_mag_r is not None and not 0 <= bright_mag_r < mag_r:
            raise HifracError(
                f"--bright-limit is brighter than --magnitude-limit, or 0 for none; got {bright_mag_r:g}."
            )
        if redshift_range is None:
            return cls(mag_r, area_deg2, None, bright_mag_r)
        if len(redshift_range) != 2 or not 0 <= redshift_range[0] < redshift_range[1] <= MAX_REDSHIFT:
            raise HifracError(f"--redshift-range takes two ascending redshifts from 0 to {MAX_REDSHIFT:g}.")
        return cls(mag_r, area_deg2, (redshift_range[0], redshift_range[1]), bright_mag_r)

    def volume_mpc3(self, z: np.ndarray) -> np.ndarray:
        """Comoving, out to a cosmological redshift."""
        return 4 / 3 * math.pi * self.area_deg2 / WHOLE_SKY_DEG2 * (luminosity_distance_mpc(z) / (1 + z)) ** 3


class Volumes(NamedTuple):
    """`vmax_mpc3` is NaN for a row that is outside the sample, or lacks a distance or a luminosity."""

    vmax_mpc3: np.ndarray
    redshift_range: tuple[float, float]
    whole_mpc3: float
    mean_v_over_vmax: float
    n_inside: int
    n_fainter: int
    bright_mag_r: float  # 0 for none
    brightest_absmag_r: float  # a more luminous galaxy is over the bright limit at every distance in the range


def k_correction(z: np.ndarray, g_r: np.ndarray, system: np.ndarray) -> np.ndarray:
    """m − M_r − the distance modulus, in each row's own r filter, for the mean spectrum of that rest-frame colour."""
    spectra, found = shipped_spectra(), np.empty(len(z))
    colour = spectra.features[0, G_R]
    for code in np.unique(system):
        band, rows = [*SYSTEMS.values()][code]["r"], np.broadcast_to(system == code, len(z))
        table = spectra.magnitudes[band.curve]
        mean, slope = table[:, 0] - band.ab_offset_mag, table[:, 1:] @ colour[1:] / (colour[1:] @ colour[1:])
        mean, slope = (np.interp(z[rows], REDSHIFT_KNOTS, part) for part in (mean, slope))
        found[rows] = mean + slope * (g_r[rows] - colour[0])
    return found


def _reach(limit_mag: float, measurements: Measurements, galaxies: Galaxies) -> list[np.ndarray]:
    """Each row's redshift as given, its cosmological one, its r, and the redshift at which that would be the limit."""
    distance_mpc = galaxies.distance_mpc.astype(float)
    system = measurements.system_indices()
    absmag = galaxies.feature_matrices(["absmag_r"])[0][0]
    z, g_r = redshift_at(distance_mpc), or_else(or_else(galaxies.colour, typical_g_r(absmag)), 0.6)
    here = k_correction(z, g_r, system)
    seen = observed_photometry(prepare_measurements(measurements)).measured
    stated = (seen[key].value for key in (Observable("total_mag", "r"), Observable("mag", "r")) if key in seen)
    mag_r = measurements.filled(first_known(*stated, absmag + 5 * np.log10(distance_mpc) + 25 + here))
    reach = z
    for _ in range(STEPS):
        # Whole steps would swing about the answer where the K-correction is steep.
        fading = k_correction(reach, g_r, system) - here
        reach = (reach + 3 * redshift_at(distance_mpc * 10 ** (0.2 * (limit_mag - mag_r - fading)))) / 4
    return [part.astype(np.float32) for part in (galaxies.redshift, z, mag_r, reach)]


def bright_edge(mag_r: np.ndarray) -> float:
    """The magnitude at which the counts stop short, as SDSS's spectroscopy does; 0 if they taper."""
    counts, edges = np.histogram(mag_r, 100 * MAGNITUDE_RANGE[1], (0, MAGNITUDE_RANGE[1]))
    brighter, steps = np.append(0, counts.cumsum()), round(100 * EDGE_MAG)
    just_inside = brighter[steps:] - brighter[:-steps]
    contrast = np.where(just_inside >= FEWEST_AT_EDGE, just_inside / (brighter[:-steps] + 1), 0)
    edge = float(edges[contrast.argmax()])
    return edge if contrast.max() > EDGE_CONTRAST and np.median(mag_r) > edge + LEAST_SPAN_MAG else 0.0


def range_without_strays(redshifts: np.ndarray) -> tuple[float, float]:
    ordered, n_ends = np.sort(redshifts), int(STRAY_SHARE * len(redshifts))
    gaps = 1 + np.flatnonzero(ordered[1:] > STRAY_GAP * ordered[:-1])
    first, last = gaps[gaps <= n_ends].max(initial=0), gaps[gaps >= len(ordered) - n_ends].min(initial=len(ordered))
    return float(ordered[first]), float(ordered[last - 1])


def find_volumes(sample: ModelledCatalog, limit: MagnitudeLimit) -> Volumes:
    given, z, mag_r, farthest = sample.from_galaxies(partial(_reach, limit.mag_r))
    is_fainter = mag_r > limit.mag_r + ROUNDING_MAG
    inside, n_fainter = (farthest > 0) & ~is_fainter & ~sample.duplicates.repeats, int(is_fainter.sum())
    if not inside.any():
        raise HifracError(
            f"--magnitude-limit: no row has a distance, and a magnitude brighter than r = {limit.mag_r:g}."
        )
    low, high = limit.redshift_range or range_without_strays(given[inside])
    inside &= (given >= np.float32(low)) & (given <= np.float32(high))
    if not inside.any() or low >= high:
        raise HifracError(f"1/Vmax has no galaxy, or no depth, from z = {low:g} to {high:g}. Give a --redshift-range.")
    bright = bright_edge(mag_r[inside]) if limit.bright_mag_r is None else limit.bright_mag_r
    nearest = sample.from_galaxies(lambda *chunk: _reach(bright, *chunk)[-1:])[0] if bright else None
    if not (inside := inside & (mag_r >= bright - ROUNDING_MAG)).any():
        raise HifracError(f"--bright-limit: no row is fainter than r = {bright:g}.")
    # The range is in the catalogue's frame, and volumes are in that of the distances.
    near, far = np.clip(np.array([low, high]) + np.median((z - given)[inside]), 0, MAX_REDSHIFT)
    nearer_mpc3, whole_mpc3 = limit.volume_mpc3(np.array([near, far]))
    vmax, v_sum = np.full(len(z), np.nan, np.float32), 0.0
    for rows in np.array_split(np.flatnonzero(inside), 1 + len(z) // 500_000):
        start = near if nearest is None else np.maximum(near, np.minimum(nearest[rows], far / LEAST_DEPTH))
        reach = np.minimum(np.maximum(np.maximum(farthest[rows], z[rows]), LEAST_DEPTH * start), far)
        before_mpc3 = limit.volume_mpc3(np.asarray(start))
        vmax[rows] = limit.volume_mpc3(reach) - before_mpc3
        v_sum += float(np.clip((limit.volume_mpc3(z[rows]) - before_mpc3) / vmax[rows], 0, 1).sum())
    n_inside, total_mpc3 = int(inside.sum()), float(whole_mpc3 - nearer_mpc3)
    brightest = bright - 5 * math.log10(luminosity_distance_mpc(np.array([far]))[0]) - 25
    return Volumes(vmax, (low, high), total_mpc3, v_sum / n_inside, n_inside, n_fainter, bright, brightest)
