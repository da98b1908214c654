"""ALFALFA's α.100 catalogue (Haynes et al. 2018), and what the survey could detect."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pyarrow import csv

from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.line import FluxLimit, detectable_mass
from hifrac.surveys.alfalfa_coverage import MEDIAN_RMS_MJY, rms_mjy
from hifrac.surveys.download import fetch
from hifrac.tables.arrow import to_numpy

CATALOG = "alfalfa/a100.code12.table2.190808.csv"
BEAM_ARCSEC = 210.0
FLUX_CALIBRATION_ERROR = 0.1
OVERFLOWED_FLUX = 999.9

# Haynes et al. 2011 draw a completeness line whose slope in log W50 doubles at the knee. On α.100,
# completeness passes 50% at these offsets from that line, with these Gaussian roll-offs (dex).
# Code 2 needed an optical redshift, so the survey goes deepest for galaxies that had one.
LINE_LOG_FLUX_AT_1_KMS, KNEE_LOG_WIDTH = -1.14, 2.5
CODE_1_COMPLETENESS = (-0.02, 0.06)
KNOWN_REDSHIFT_COMPLETENESS = (-0.14, 0.07)
# Narrow lines, upward noise and neighbours in the beam let in galaxies from below the line, more so far away.
# The shift (dex per 100 Mpc) and extra softness (dex) that galaxies of known mass show for this:
# `python -m benchmarks.alfalfa_completeness`.
OWN_MASS_CORRECTION = (-0.04, 0.16)
FARTHEST_MPC = 250


@dataclass(frozen=True)
class AlfalfaSources:
    """One entry a source, in the catalogue's order."""

    agc: np.ndarray
    ra: np.ndarray  # of the HI centroid
    dec: np.ndarray
    optical_ra: np.ndarray  # NaN where there is no optical counterpart
    optical_dec: np.ndarray
    cz_kms: np.ndarray  # heliocentric
    w50_kms: np.ndarray
    flux_jy_kms: np.ndarray  # NaN for the two sources whose listed flux is not a measurement
    flux_err_jy_kms: np.ndarray
    snr: np.ndarray
    rms_mjy: np.ndarray
    distance_mpc: np.ndarray  # cz / H0, or from a flow model: no luminosity distance
    log_mhi: np.ndarray  # at distance_mpc; NaN where the flux is
    log_mhi_err: np.ndarray  # includes the error on distance_mpc
    code: np.ndarray  # 1: found blind; 2: fainter, and confirmed by a known optical redshift

    def __len__(self) -> int:
        return len(self.agc)

    @property
    def log_flux_err(self) -> np.ndarray:
        """Noise and calibration in dex: the error on log M_HI at a given distance."""
        return np.hypot(self.flux_err_jy_kms / self.flux_jy_kms, FLUX_CALIBRATION_ERROR) / np.log(10)


def read_sources() -> AlfalfaSources:
    """The 31,502 extragalactic sources of α.100."""
    table = csv.read_csv(fetch(CATALOG))

    def column(name: str, valid: ArrayLike = True) -> np.ndarray:
        return np.where(valid, to_numpy(table[name]), np.nan)

    has_counterpart = (column("RAdeg_OC") != 0) | (column("DECdeg_OC") != 0)
    has_flux = (column("HIflux") > 0) & (column("HIflux") < OVERFLOWED_FLUX)
    return AlfalfaSources(
        agc=to_numpy(table["AGCNr"]),
        ra=column("RAdeg_HI"),
        dec=column("DECdeg_HI"),
        optical_ra=column("RAdeg_OC", has_counterpart),
        optical_dec=column("DECdeg_OC", has_counterpart),
        cz_kms=column("Vhelio"),
        w50_kms=column("W50"),
        flux_jy_kms=column("HIflux", has_flux),
        flux_err_jy_kms=column("sigflux", has_flux),
        snr=column("SNR"),
        rms_mjy=column("RMS"),
        distance_mpc=column("Dist"),
        log_mhi=column("logMH", has_flux),
        log_mhi_err=column("siglogMH", has_flux),
        code=to_numpy(table["HIcode"]),
    )


def signal_to_noise(flux_jy_kms: ArrayLike, w50_kms: ArrayLike, rms_mjy: ArrayLike) -> np.ndarray:
    """ALFALFA's integrated S/N, for an rms in 10 km/s channels."""
    return 1000 * np.divide(flux_jy_kms, w50_kms) * np.sqrt(np.minimum(w50_kms, 400) / 20) / rms_mjy


def detection_threshold(galaxies: Galaxies, *, code_1_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """(log_mhi_limit, softness_dex): α.100 lists a galaxy with chance Φ((log M_HI − limit) / softness).

    It uses the local noise, and does not ask whether ALFALFA looked there: `observed` does.

    The default suits a galaxy from a redshift survey, which may be listed under code 1 or 2. To treat
    α.100 as a sample in itself, keep its code 1 rows and pass `code_1_only`.
    """
    offset, roll_off = CODE_1_COMPLETENESS if code_1_only else KNOWN_REDSHIFT_COMPLETENESS
    noise = rms_mjy(galaxies.ra, galaxies.dec, galaxies.cz_kms) / MEDIAN_RMS_MJY
    log_flux = LINE_LOG_FLUX_AT_1_KMS + offset + np.log10(noise)
    limit, softness = detectable_mass(galaxies, FluxLimit(log_flux, KNEE_LOG_WIDTH, roll_off))
    shift_per_100_mpc, blur = (0, 0) if code_1_only else OWN_MASS_CORRECTION
    shift = shift_per_100_mpc * np.minimum(galaxies.distance_mpc, FARTHEST_MPC) / 100
    return limit + shift, np.sqrt(softness**2 + blur**2)
