"""The 21 cm line of a galaxy: its flux, and the width that optical data lead one to expect."""

import math

import numpy as np
from numpy.typing import ArrayLike

LOG_MASS_PER_FLUX = math.log10(2.356e5)  # M☉ per Jy km/s at 1 Mpc
DISC_THICKNESS = 0.2  # the axis ratio of a disc seen edge-on
GAS_PER_HI = 1.33  # helium
# α.100's widths are as observed, and its typical redshift stretches them by 0.011 dex.
LOG_WIDTH_AT_1E10_MSUN, WIDTH_MASS_SLOPE = 2.319 - 0.011, 0.307
# Turbulence and the error on b/a keep a round disc's line from narrowing any further.
LEAST_SIN2_INCLINATION = 0.08
TYPICAL_SIN2_INCLINATION = 0.69


def log_mhi_from_flux(flux_jy_kms: ArrayLike, distance_mpc: ArrayLike, redshift: ArrayLike) -> np.ndarray:
    """log10(M_HI/M☉), for a flux on the optical velocity scale (cz) and a luminosity distance.

    NaN unless both the flux and the distance are positive.
    """
    return LOG_MASS_PER_FLUX + 2 * _log_positive(distance_mpc / (1 + np.asarray(redshift))) + _log_positive(flux_jy_kms)


def flux_from_log_mhi(log_mhi: ArrayLike, distance_mpc: ArrayLike, redshift: ArrayLike) -> np.ndarray:
    """The integrated line flux in Jy km/s, on the optical velocity scale."""
    return 10 ** (np.asarray(log_mhi) - log_mhi_from_flux(np.float32(1), distance_mpc, redshift))


def log_line_width(log_mstar: ArrayLike, log_mhi: ArrayLike, axis_ratio: ArrayLike) -> np.ndarray:
    """The expected log10(W50 / km/s) in the rest frame, from a baryonic Tully-Fisher relation fitted to ALFALFA.

    The arguments broadcast. A NaN axis ratio stands for a typical inclination, and a NaN
    stellar mass for one equal to the HI mass, which is typical of ALFALFA's galaxies.
    """
    log_baryons = np.asarray(log_mhi) + np.log10(GAS_PER_HI + _stars_per_hi(log_mstar, log_mhi))
    sin2 = np.clip((1 - np.square(axis_ratio)) / (1 - DISC_THICKNESS**2), LEAST_SIN2_INCLINATION, 1)
    sin2 = np.where(np.isnan(sin2), TYPICAL_SIN2_INCLINATION, sin2)
    return LOG_WIDTH_AT_1E10_MSUN + WIDTH_MASS_SLOPE * (log_baryons - 10) + 0.724 / 2 * np.log10(sin2)


def line_width_slope(log_mstar: ArrayLike, log_mhi: ArrayLike) -> np.ndarray:
    """d log W50 / d log M_HI for `log_line_width`."""
    gas_share = GAS_PER_HI / (GAS_PER_HI + _stars_per_hi(log_mstar, log_mhi))
    return WIDTH_MASS_SLOPE * np.where(np.isnan(log_mstar), 1, gas_share)


def line_width_scatter_dex(axis_ratio: ArrayLike) -> np.ndarray:
    """The scatter about `log_line_width`: least for an edge-on disc, and 0.2 where b/a is NaN."""
    return np.where(np.isnan(axis_ratio), 0.2, 0.095 + 0.135 * np.asarray(axis_ratio))


def _stars_per_hi(log_mstar: ArrayLike, log_mhi: ArrayLike) -> np.ndarray:
    return np.where(np.isnan(log_mstar), 1, np.exp(math.log(10) * np.subtract(log_mstar, log_mhi)))


def _log_positive(values: ArrayLike) -> np.ndarray:
    return np.log10(np.where(np.greater(values, 0), values, np.nan))
