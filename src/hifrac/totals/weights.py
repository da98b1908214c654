"""The weights of a census: a column of the user's, one over a known volume, or 1/Vmax for a flux-limited sample.

`read_weights` handles the first two. It takes weights for densities only where the user, or the column's name or unit,
says so. `find_vmax` computes each galaxy's Vmax from a `MagnitudeLimit`, and `divided_by_vmax` applies it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hifrac.catalogues.header import simplified
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.cosmology import luminosity_distance_mpc, redshift_at
from hifrac.errors import HifracError
from hifrac.galaxies.bands import SYSTEMS
from hifrac.galaxies.features import Galaxies, prepare_measurements
from hifrac.galaxies.k_correction import G_R, MAX_REDSHIFT, REDSHIFT_KNOTS, Observable, shipped_spectra, typical_g_r
from hifrac.galaxies.measurements import Measurements, first_known, or_else
from hifrac.galaxies.photometry import observed_photometry
from hifrac.tables.numbers import numbers_or_nan
from hifrac.totals.posterior import ModelledCatalog

MAX_GALAXIES_PER_MPC3 = 10.0  # No survey finds so many.
_PER_MPC3_UNIT = re.compile(r"(?i)(1 ?/ ?mpc\W*3|mpc\W*-3)\W*")

WHOLE_SKY_DEG2 = 4 * math.pi * math.degrees(1) ** 2
BRIGHTEST_LIMIT_MAG, FAINTEST_LIMIT_MAG = 5, 32
ROUNDING_MAG = 0.005  # A magnitude may have been rounded to just beyond the limit.
DEFAULT_G_R = 0.6  # for a galaxy with neither a colour nor a luminosity
REDSHIFT_ITERATIONS = 8
ROWS_AT_ONCE = 500_000
# Vmax would vanish for a galaxy at both the magnitude limit and the near edge, so it spans at least this factor in z.
MIN_REDSHIFT_RATIO = 1.05
# Up to this share of the rows at either end, if they lie past a gap of this factor, do not set the redshift range.
OUTLIER_SHARE, OUTLIER_GAP = 0.01, 1.1
EDGE_WIDTH_MAG, MIN_GALAXIES_AT_EDGE, MIN_EDGE_CONTRAST, MIN_EDGE_TO_MEDIAN_MAG = 0.25, 30, 10, 1.0


class Vmax(NamedTuple):
    """Each galaxy's Vmax, and the facts about the sample that the summary reports."""

    vmax_mpc3: np.ndarray  # NaN for a row that is outside the sample, or lacks a distance or a luminosity
    redshift_range: tuple[float, float]
    survey_volume_mpc3: float
    mean_v_over_vmax: float
    n_in_sample: int
    n_too_faint: int
    bright_mag_r: float  # 0 if there is no bright limit
    brightest_absmag_r: float  # A more luminous galaxy is over the bright limit at every distance in the range.


class Weights(NamedTuple):
    """Each row's weight, and what the weights mean. The default is no weights, and hence no mass function."""

    values: np.ndarray | None = None  # NaN where a row has none
    per_mpc3: bool = False
    gives_total: bool = False  # False for shares that sum to 1, which give only means
    has_counting_error: bool = False  # True for 1/Vmax, where the galaxies are a sample that stands for others
    vmax: Vmax | None = None


def read_weights(loaded: LoadedCatalog, column: str | None, volume_mpc3: float | None, per_mpc3: bool) -> Weights:
    """Return the weights in `column`, or 1 without it, divided by any volume."""
    if per_mpc3 and (column is None or volume_mpc3 is not None):
        raise HifracError(
            "`per_mpc3=True` says that `weights=` are 1/Vmax. Give it with `weights=`, and without `volume=`."
        )
    if column is None:
        if volume_mpc3 is None:
            return Weights()
        return Weights(np.broadcast_to(1 / volume_mpc3, loaded.n_rows), per_mpc3=True, gives_total=True)

    values = numbers_or_nan(loaded.column(column, "`weights=`"))
    values = np.where(values >= 0, values, np.nan)
    if not (values > 0).any():
        raise HifracError(f"`weights=`: the column {column} holds no positive number.")
    name, _ = loaded.header.named_by_user(column, "`weights=`")
    has_density_unit = bool(_PER_MPC3_UNIT.fullmatch(loaded.header.unit(name)))
    if volume_mpc3 is not None:
        if has_density_unit:
            raise HifracError(f"`weights=`: {name} is per cubic megaparsec already, so leave out `volume=`.")
        return Weights(values / volume_mpc3, per_mpc3=True, gives_total=True)

    total = float(np.nansum(values))
    sums_to_one = math.isclose(total, 1, rel_tol=0.02)
    if not (per_mpc3 or has_density_unit or ("vmax" in simplified(name) and not sums_to_one)):
        return Weights(values, gives_total=not sums_to_one)
    if total > MAX_GALAXIES_PER_MPC3:
        raise HifracError(
            f"`weights=`: {name} sums to {total:.3g}, and no survey has over {MAX_GALAXIES_PER_MPC3:g} galaxies a "
            "cubic megaparsec. If it holds Vmax, give 1/Vmax in Mpc^-3. If it holds V/Vmax, give that V with `volume=`."
        )
    return Weights(values, per_mpc3=True, gives_total=True, has_counting_error=True)


def divided_by_vmax(weights: Weights, vmax: Vmax) -> Weights:
    """Return 1/Vmax times any weights of the user's, such as those that make up for targets with no redshift."""
    if weights.per_mpc3 or (weights.values is not None and not weights.gives_total):
        raise HifracError(
            "With `magnitude_limit=`, `weights=` multiply 1/Vmax, so they cannot be per volume, or shares that sum "
            "to 1."
        )
    values = (1 if weights.values is None else weights.values) / vmax.vmax_mpc3
    return Weights(values, per_mpc3=True, gives_total=True, has_counting_error=True, vmax=vmax)


@dataclass(frozen=True)
class MagnitudeLimit:
    """The selection of a sample that is limited in apparent r magnitude, after Galactic extinction."""

    mag_r: float
    area_deg2: float
    redshift_range: tuple[float, float] | None  # None for the catalogue's own
    bright_mag_r: float | None  # None to look for one, and 0 for none

    @classmethod
    def from_options(
        cls,
        mag_r: float | None,
        area_deg2: float | None,
        redshift_range: Sequence[float] | None,
        bright_mag_r: float | None,
    ) -> "MagnitudeLimit | None":
        """Return the selection that these options of `census` describe, or None if none of them is given."""
        if mag_r is None and area_deg2 is None and redshift_range is None and bright_mag_r is None:
            return None
        if mag_r is None or area_deg2 is None:
            raise HifracError(
                "1/Vmax needs both `magnitude_limit=` and `area=`. For a known volume, give only `volume=`."
            )
        if not BRIGHTEST_LIMIT_MAG <= mag_r <= FAINTEST_LIMIT_MAG:
            raise HifracError(f"`magnitude_limit=` is an apparent r magnitude, such as 17.77; got {mag_r:g}.")
        if not 0 < area_deg2 <= math.ceil(WHOLE_SKY_DEG2):
            raise HifracError(
                f"`area=` is in square degrees, above 0 and up to {WHOLE_SKY_DEG2:,.0f}; got {area_deg2:g}."
            )
        if bright_mag_r is not None and not 0 <= bright_mag_r < mag_r:
            raise HifracError(
                f"`bright_limit=` is brighter than `magnitude_limit=`, or 0 for none; got {bright_mag_r:g}."
            )
        if redshift_range is None:
            return cls(mag_r, area_deg2, None, bright_mag_r)
        if len(redshift_range) != 2 or not 0 <= redshift_range[0] < redshift_range[1] <= MAX_REDSHIFT:
            raise HifracError(f"`redshift_range=` takes two ascending redshifts from 0 to {MAX_REDSHIFT:g}.")
        return cls(mag_r, area_deg2, (redshift_range[0], redshift_range[1]), bright_mag_r)

    def volume_mpc3(self, z: np.ndarray) -> np.ndarray:
        """Return V(z), the comoving volume of the sample's area out to a cosmological redshift."""
        return 4 / 3 * math.pi * self.area_deg2 / WHOLE_SKY_DEG2 * (luminosity_distance_mpc(z) / (1 + z)) ** 3


def find_vmax(sample: ModelledCatalog, limit: MagnitudeLimit) -> Vmax:
    """Return the comoving volume in which each galaxy would be in the sample: Vmax = V(z_max) − V(z_min).

    z_max is where the galaxy would fade to the magnitude limit, and z_min where it would reach any bright limit. Both
    are kept within the sample's redshift range.
    """
    catalogue_z, z, mag_r, z_faint = sample.map_galaxies(partial(_redshifts_and_magnitude, limit.mag_r))
    is_too_faint = mag_r > limit.mag_r + ROUNDING_MAG
    in_sample = (z_faint > 0) & ~is_too_faint & ~sample.duplicates.is_repeat
    if not in_sample.any():
        raise HifracError(
            f"`magnitude_limit=`: no row has a distance, and a magnitude brighter than r = {limit.mag_r:g}."
        )
    low, high = limit.redshift_range or range_without_outliers(catalogue_z[in_sample])
    in_sample &= (catalogue_z >= np.float32(low)) & (catalogue_z <= np.float32(high))
    if not in_sample.any() or low >= high:
        raise HifracError(f"1/Vmax has no galaxy, or no depth, from z = {low:g} to {high:g}. Give a `redshift_range=`.")
    bright_mag_r = find_bright_limit(mag_r[in_sample]) if limit.bright_mag_r is None else limit.bright_mag_r
    in_sample &= mag_r >= bright_mag_r - ROUNDING_MAG
    if not in_sample.any():
        raise HifracError(f"`bright_limit=`: no row is fainter than r = {bright_mag_r:g}.")
    z_bright = None
    if bright_mag_r:
        [z_bright] = sample.map_galaxies(lambda *chunk: _redshifts_and_magnitude(bright_mag_r, *chunk)[-1:])

    # The range is in the catalogue's frame, and volumes are in the frame of the distances.
    z_near, z_far = np.clip(np.array([low, high]) + np.median((z - catalogue_z)[in_sample]), 0, MAX_REDSHIFT)
    vmax_mpc3 = np.full(len(z), np.nan, np.float32)
    sum_v_over_vmax = 0.0
    for rows in np.array_split(np.flatnonzero(in_sample), 1 + len(z) // ROWS_AT_ONCE):
        z_min = z_near
        if z_bright is not None:
            z_min = np.maximum(z_near, np.minimum(z_bright[rows], z_far / MIN_REDSHIFT_RATIO))
        z_max = np.minimum(np.maximum(np.maximum(z_faint[rows], z[rows]), MIN_REDSHIFT_RATIO * z_min), z_far)
        inner_mpc3 = limit.volume_mpc3(np.asarray(z_min))
        vmax_mpc3[rows] = limit.volume_mpc3(z_max) - inner_mpc3
        sum_v_over_vmax += float(np.clip((limit.volume_mpc3(z[rows]) - inner_mpc3) / vmax_mpc3[rows], 0, 1).sum())

    near_mpc3, far_mpc3 = limit.volume_mpc3(np.array([z_near, z_far]))
    n_in_sample = int(in_sample.sum())
    return Vmax(
        vmax_mpc3=vmax_mpc3,
        redshift_range=(low, high),
        survey_volume_mpc3=float(far_mpc3 - near_mpc3),
        mean_v_over_vmax=sum_v_over_vmax / n_in_sample,
        n_in_sample=n_in_sample,
        n_too_faint=int(is_too_faint.sum()),
        bright_mag_r=bright_mag_r,
        brightest_absmag_r=bright_mag_r - 5 * math.log10(luminosity_distance_mpc(np.array([z_far]))[0]) - 25,
    )


def _redshifts_and_magnitude(limit_mag: float, measurements: Measurements, galaxies: Galaxies) -> list[np.ndarray]:
    """Return each row's redshift in the catalogue, its cosmological z, its r, and the z′ at which r = `limit_mag`.

    z′ solves 5 log10(D_L(z′) / D_L(z)) + K(z′) − K(z) = limit_mag − r. The magnitude r is the total one if there is
    one, or else the one for colours, or else what the luminosity implies.
    """
    distance_mpc = galaxies.distance_mpc.astype(float)
    z = redshift_at(distance_mpc)
    system = measurements.system_indices()
    absmag_r = galaxies.feature_matrices(["absmag_r"])[0][0]
    g_r = or_else(or_else(galaxies.colour, typical_g_r(absmag_r)), DEFAULT_G_R)
    k_mag = k_correction(z, g_r, system)
    observed = observed_photometry(prepare_measurements(measurements)).measured
    stated = (observed[key].value for key in (Observable("total_mag", "r"), Observable("mag", "r")) if key in observed)
    mag_r = measurements.filled(first_known(*stated, absmag_r + 5 * np.log10(distance_mpc) + 25 + k_mag))
    z_limit = z
    for _ in range(REDSHIFT_ITERATIONS):
        k_change_mag = k_correction(z_limit, g_r, system) - k_mag
        next_z = redshift_at(distance_mpc * 10 ** (0.2 * (limit_mag - mag_r - k_change_mag)))
        z_limit = (z_limit + 3 * next_z) / 4  # Whole steps would swing about the answer where K is steep.
    return [values.astype(np.float32) for values in (galaxies.redshift, z, mag_r, z_limit)]


def k_correction(z: np.ndarray, g_r: np.ndarray, system: np.ndarray) -> np.ndarray:
    """Return K = m − M_r − the distance modulus, in the r filter of each row's photometric system.

    K is its mean among spectra of that rest-frame g−r, in the model of spectra that the predictions use. K and g−r
    are jointly Gaussian there, so it is ⟨K⟩ + (g−r − ⟨g−r⟩) cov(K, g−r) / var(g−r).
    """
    spectra = shipped_spectra()
    mean_g_r = spectra.sdss_model[0, G_R, 0]
    g_r_loadings = spectra.sdss_model[0, G_R, 1:]
    k_mag = np.empty(len(z))
    for system_index in np.unique(system):
        rows = np.broadcast_to(system == system_index, len(z))
        r_filter = list(SYSTEMS.values())[system_index]["r"]
        at_knots = spectra.magnitudes[r_filter.curve]
        mean_k = np.interp(z[rows], REDSHIFT_KNOTS, at_knots[:, 0] - r_filter.ab_offset_mag)
        slope = np.interp(z[rows], REDSHIFT_KNOTS, at_knots[:, 1:] @ g_r_loadings / (g_r_loadings @ g_r_loadings))
        k_mag[rows] = mean_k + slope * (g_r[rows] - mean_g_r)
    return k_mag


def range_without_outliers(redshifts: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest redshift, leaving out the few at either end that lie past a gap."""
    ordered = np.sort(redshifts)
    max_outliers = int(OUTLIER_SHARE * len(ordered))
    after_gap = 1 + np.flatnonzero(ordered[1:] > OUTLIER_GAP * ordered[:-1])
    start = after_gap[after_gap <= max_outliers].max(initial=0)
    stop = after_gap[after_gap >= len(ordered) - max_outliers].min(initial=len(ordered))
    return float(ordered[start]), float(ordered[stop - 1])


def find_bright_limit(mag_r: np.ndarray) -> float:
    """Return the bright magnitude at which the counts stop short, as in SDSS's spectroscopy, or 0 if they taper off.

    Such an edge has MIN_EDGE_CONTRAST times as many galaxies just inside it as there are beyond it altogether, and
    lies well away from the median.
    """
    bins_per_mag = 100
    counts, edges = np.histogram(mag_r, bins_per_mag * FAINTEST_LIMIT_MAG, (0, FAINTEST_LIMIT_MAG))
    n_brighter = np.append(0, counts.cumsum())
    width = round(bins_per_mag * EDGE_WIDTH_MAG)
    n_just_inside = n_brighter[width:] - n_brighter[:-width]
    contrast = np.where(n_just_inside >= MIN_GALAXIES_AT_EDGE, n_just_inside / (n_brighter[:-width] + 1), 0)
    edge_mag = float(edges[contrast.argmax()])
    is_edge = contrast.max() > MIN_EDGE_CONTRAST and np.median(mag_r) > edge_mag + MIN_EDGE_TO_MEDIAN_MAG
    return edge_mag if is_edge else 0.0
