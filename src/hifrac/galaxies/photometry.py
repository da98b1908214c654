"""Rest-frame luminosity and colours, from whichever bands a row has, in whichever filters."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from hifrac.galaxies.bands import BANDS, FAINTEST_ABSMAG
from hifrac.galaxies.conversion import Conversion, Groups, conversion
from hifrac.galaxies.filters import APERTURES
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import Measured, Measurements, Values, or_else, without_impossible
from hifrac.galaxies.observations import observations
from hifrac.galaxies.spectra import (
    G_R,
    MASS_DEX_PER_MAG,
    REDSHIFT_KNOTS,
    REDSHIFT_STEP,
    REST_FRAME,
    Spectra,
    typical_g_r,
)

POSSIBLE_ABSMAG_R = (BANDS["r"].brightest_absmag, FAINTEST_ABSMAG)
_MOST_CODES = 2**16  # NumPy sorts integers of this size in linear time.
_CACHED_ROWS = 2048


@dataclass(frozen=True)
class Photometry:
    """`features` has those of REST_FRAME that some row measures, with the errors that the table's own imply.

    The amounts in dex are of log M_HI. `g_r` is estimated from other colours where it is not measured.
    """

    g_r: np.ndarray
    features: dict[str, Measured] = field(default_factory=dict)
    conversion_errors: dict[str, np.ndarray] = field(default_factory=dict)
    dex_per_redshift: np.ndarray | float = 0.0  # through the K-corrections; worked out only for redshifts with errors
    dust_error_dex: np.ndarray | float = 0.0
    aperture_error_dex: np.ndarray | float = 0.0
    flags: np.ndarray | int = 0
    ebv: Values = None


def _grouped(labels: Iterable[np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows alike in all these small integers: their order, each group's start in it, and each row's group."""
    codes: np.ndarray = np.zeros(n_rows, np.int32)
    n_codes = 1
    for label in labels:
        if label.min() < (most := int(label.max())):
            codes, n_codes = codes * (most + 1) + label, n_codes * (most + 1)
        if n_codes > _MOST_CODES:
            found, codes = np.unique(codes, return_inverse=True)
            n_codes = len(found)
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(n_codes)), kind="stable")
    return order, np.append(0, counts[counts > 0].cumsum()), (np.cumsum(counts > 0) - 1)[codes]


def _by_group(maps: np.ndarray, columns: list[Values], order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each group's matrix times its rows' columns, whose gaps count as 0, and then 1s; in the groups' order."""
    ordered = np.ones((maps.shape[-1], len(order)), np.float32)
    for row, column in zip(ordered, columns, strict=False):
        row[:] = 0 if column is None else or_else(column, 0)[order]
    results = np.empty((maps.shape[1], len(order)), np.float32)
    for matrix, (start, stop) in zip(maps, pairwise(starts.tolist()), strict=True):
        for first in range(start, stop, _CACHED_ROWS):
            rows = slice(first, min(first + _CACHED_ROWS, stop))
            # The matrix has double precision, so that how the library splits the sums cannot show in a row's result.
            results[:, rows] = matrix @ ordered[:, rows].astype(float)
    return results


def _luminosity(
    magnitude: np.ndarray, distance_mpc: np.ndarray, how: Conversion, group: np.ndarray, mean_g_r: float
) -> np.ndarray:
    if how.is_apparent.any():
        modulus = 5 * np.log10(distance_mpc) + 25
        magnitude = magnitude - (modulus if how.is_apparent.all() else np.where(how.is_apparent[group], modulus, 0))
    if how.absmag_per_g_r.any():  # Dwarfs are bluer than the mean galaxy.
        magnitude = magnitude + how.absmag_per_g_r.astype(np.float32)[group] * (typical_g_r(magnitude) - mean_g_r)
    return magnitude.astype(np.float32)


def rest_frame(
    measurements: Measurements,
    distance_mpc: np.ndarray,
    redshift: np.ndarray,
    spectra: Spectra,
    frame_redshift: float = 0.0,
) -> Photometry:
    """K-corrects to `frame_redshift`, from beyond it. A row with no redshift is taken to need no correction."""
    system = measurements.system_indices()
    seen = observations(measurements)
    if not (seen.measured and len(measurements)):
        return Photometry(measurements.filled(None))
    known = [np.isfinite(measurements.filled(measured.value)) for measured in seen.measured.values()]
    in_sdss = [
        has for what, has in zip(seen.measured, known, strict=True) if what.band in ("u", "g", "r", "i", "z", "nuv")
    ]
    is_sdss = (system == 0) & np.any(in_sdss, axis=0)
    aperture = measurements.aperture_indices(np.where(is_sdss, 0, APERTURES.index("unmeasured")))
    if not frame_redshift and any(what.kind == "absmag" for what in seen.measured):
        absolute, apparent = (
            np.any([has for what, has in zip(seen.measured, known, strict=True) if what.kind in kinds], axis=0)
            for kinds in (("absmag",), ("mag", "total_mag"))
        )
        redshift = np.where(absolute & ~apparent, np.nan, redshift)  # Such a row's colours are in the rest frame too.
    steps = np.clip(or_else(redshift, 0) / np.float32(REDSHIFT_STEP), 0, len(REDSHIFT_KNOTS) - 1.0001)
    knot = steps.astype(np.int32)
    order, starts, group = _grouped([knot, system, aperture, *known], len(measurements))
    first, back = order[starts[:-1]], np.empty_like(order)
    back[order] = np.arange(len(order))
    system, aperture = (np.broadcast_to(label, len(order))[first] for label in (system, aperture))
    groups = Groups(system, aperture, knot[first], np.transpose([has[first] for has in known]))
    how = conversion(spectra, [*seen.measured], groups, round(frame_redshift / REDSHIFT_STEP))

    # Between two knots the map is interpolated: the value at the lower one, and the change to the next.
    lower, change = how.gains[:, 0], how.gains[:, 1] - how.gains[:, 0]
    columns = [measured.value for measured in seen.measured.values()]
    at_knot, changes = np.split(_by_group(np.hstack([lower, change]), columns, order, starts), 2)
    magnitude, *colours, g_r = (at_knot + (steps - knot).astype(np.float32)[order] * changes).take(back, axis=1)
    absmag_r = _luminosity(magnitude, distance_mpc, how, group, spectra.features[0, G_R, 0])
    absmag_r, is_impossible = without_impossible(absmag_r, POSSIBLE_ABSMAG_R)
    values = [absmag_r, *colours]

    errors: list[Values] = [None] * len(REST_FRAME)
    variances = [None if measured.error is None else measured.error**2 for measured in seen.measured.values()]
    if any(variance is not None for variance in variances):
        squares = (how.gains[..., :-1, :-1] ** 2).mean(axis=1)
        errors = [*np.sqrt(_by_group(squares, variances, order, starts)).take(back, axis=1)]
    is_measured = np.isfinite(lower[:, :-1, -1])
    dex_per_redshift: np.ndarray | float = 0.0
    if measurements.redshift.error is not None:
        moves = MASS_DEX_PER_MAG[0] * or_else(changes[0], 0) + MASS_DEX_PER_MAG[G_R] * or_else(changes[-1], 0)
        dex_per_redshift = np.where(np.isnan(redshift), 0, moves[back] / REDSHIFT_STEP)
    return Photometry(
        g_r,
        {name: Measured(values[k], errors[k]) for k, name in enumerate(REST_FRAME) if is_measured[:, k].any()},
        {name: error[group] for name, error in zip(REST_FRAME, how.errors.T, strict=True) if error.any()},
        dex_per_redshift,
        0.0 if seen.ebv.error is None else seen.ebv.error * how.dex_per_ebv.astype(np.float32)[group],
        how.aperture_error_dex.astype(np.float32)[group] if how.aperture_error_dex.any() else 0.0,
        Flag.OBSCURED.where(seen.is_obscured) | Flag.BAD_VALUE.where(seen.has_bad_value | is_impossible),
        seen.ebv.value,
    )
