"""ALFALFA: its α.100 catalogue (Haynes et al. 2018), where it looked, and what it could detect there.

`read_sources` gives the detections. For any other galaxy, `was_observed` says whether its absence from α.100 means
something, and `detection_threshold` says how much HI it could then have.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pyarrow import csv

from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.line import FluxLimit, detectable_mass
from hifrac.surveys.downloads import fetch
from hifrac.tables.arrow import to_numpy

ALPHA_100_FILE = "alfalfa/a100.code12.table2.190808.csv"
OVERFLOWED_FLUX_JY_KMS = 999.9  # the most that the catalogue's column can hold
FLUX_CALIBRATION_ERROR = 0.1  # as a fraction
BEAM_ARCSEC = 210.0
MEDIAN_RMS_MJY = 2.34

BAND_START_KMS = -1600.0
MILKY_WAY_KMS = 100.0  # Its own HI hides any within this much of zero.
# Radar removes most sources from 15,250 to 16,000 km/s, and the rest of the band is patchy.
RADAR_START_KMS = 15_000.0
# GPS satellites transmit here now and then. α.100 has 0.6 of the sources that it has on either side, as it would with
# 1.4 times the noise.
GPS_KMS = (8620.0, 8900.0)
GPS_NOISE_FACTOR = 1.4

STRIP_HEIGHT_DEG = 2
SEASON_BORDER_DEG = 80.0  # an RA between the autumn sky and the spring sky
Strip = tuple[float, float, float]  # the least and greatest `unwrapped_ra`, and the median rms in mJy
# The autumn and the spring strip at each central declination, from `python -m benchmarks.alfalfa_footprint`.
STRIPS: dict[int, tuple[Strip, Strip]] = {
    1: ((-31.6, 46.0, 3.07), (116.8, 248.1, 3.0)),
    3: ((-27.5, 47.8, 2.62), (113.8, 248.0, 2.64)),
    5: ((-28.0, 46.7, 2.52), (113.1, 245.7, 2.37)),
    7: ((-32.0, 44.0, 2.46), (111.9, 249.9, 2.34)),
    9: ((-30.1, 45.6, 2.47), (111.3, 247.8, 2.34)),
    11: ((-33.7, 38.1, 2.44), (114.0, 248.0, 2.34)),
    13: ((-33.7, 37.9, 2.36), (114.1, 248.0, 2.25)),
    15: ((-36.0, 48.0, 2.31), (116.4, 246.6, 2.19)),
    17: ((-34.0, 43.6, 2.42), (112.2, 247.0, 2.41)),
    19: ((-29.4, 45.3, 2.41), (130.0, 231.1, 2.45)),
    21: ((-31.1, 47.6, 2.47), (138.3, 232.1, 2.3)),
    23: ((-30.0, 46.0, 2.36), (138.0, 231.5, 2.33)),
    25: ((-32.0, 45.6, 2.22), (112.0, 249.7, 2.26)),
    27: ((-29.8, 45.8, 2.25), (113.1, 250.0, 2.2)),
    29: ((-32.3, 45.5, 2.24), (112.2, 250.0, 2.07)),
    31: ((-31.2, 47.3, 2.26), (112.0, 248.0, 2.31)),
    33: ((-34.0, 46.4, 2.41), (138.3, 231.7, 2.15)),
    35: ((-32.8, 46.3, 2.38), (140.0, 232.0, 2.87)),
}
_STRIP_ROWS = np.array(list(STRIPS.values())).reshape(-1, 3)  # autumn and spring in turn, from south to north

# Haynes et al. 2011 draw a completeness line in flux, whose slope in log W50 doubles at the knee.
LINE_LOG_FLUX_AT_1_KMS = -1.14
KNEE_LOG_WIDTH = 2.5
# The offset from that line at which α.100 is half complete, and the Gaussian roll-off there, both in dex. Code 2 needed
# an optical redshift, so the survey goes deepest for galaxies that had one.
CODE_1_COMPLETENESS = (-0.02, 0.06)
KNOWN_REDSHIFT_COMPLETENESS = (-0.14, 0.07)
# Narrow lines, upward noise and neighbours in the beam let in galaxies from below the line, more so far away. These are
# the shift (dex per 100 Mpc) and the extra softness (dex) that galaxies of known mass show for this, from
# `python -m benchmarks.alfalfa_completeness`.
OWN_MASS_CORRECTION = (-0.04, 0.16)
FARTHEST_SHIFT_MPC = 250  # The shift grows no further beyond the end of the band.


@dataclass(frozen=True)
class AlfalfaSources:
    """The sources of α.100. Each array has one entry a source, in the catalogue's order."""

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
    distance_mpc: np.ndarray  # cz / H0, or from a flow model: not a luminosity distance
    log_mhi: np.ndarray  # at distance_mpc; NaN where the flux is
    log_mhi_err: np.ndarray  # includes the error on distance_mpc
    code: np.ndarray  # 1: found blind; 2: fainter, and confirmed by a known optical redshift

    def __len__(self) -> int:
        return len(self.agc)

    @property
    def log_flux_err(self) -> np.ndarray:
        """Noise and calibration in quadrature, in dex. This is the error on log M_HI at a given distance."""
        return np.hypot(self.flux_err_jy_kms / self.flux_jy_kms, FLUX_CALIBRATION_ERROR) / np.log(10)


def read_sources() -> AlfalfaSources:
    """Return the 31,502 extragalactic sources of α.100."""
    table = csv.read_csv(fetch(ALPHA_100_FILE))

    def column(name: str, valid: ArrayLike = True) -> np.ndarray:
        return np.where(valid, to_numpy(table[name]), np.nan)

    has_counterpart = (column("RAdeg_OC") != 0) | (column("DECdeg_OC") != 0)
    has_flux = (column("HIflux") > 0) & (column("HIflux") < OVERFLOWED_FLUX_JY_KMS)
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


def was_observed(ra: ArrayLike, dec: ArrayLike, cz_kms: ArrayLike) -> np.ndarray:
    """Return whether ALFALFA would have listed each galaxy, given enough HI. It is False where an argument is NaN."""
    return in_footprint(ra, dec) & in_band(cz_kms)


def in_footprint(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Return whether ALFALFA scanned each position (degrees) to its usual depth. Ragged edges count as outside."""
    return _look_up_strips(ra, dec)[0]


def in_band(cz_kms: ArrayLike) -> np.ndarray:
    """Return whether each heliocentric velocity is in the band, and clear of radar and of the Milky Way's own HI."""
    cz_kms = np.asarray(cz_kms)
    return (cz_kms > BAND_START_KMS) & (cz_kms <= RADAR_START_KMS) & (abs(cz_kms) > MILKY_WAY_KMS)


def unwrapped_ra(ra: ArrayLike) -> np.ndarray:
    """Return RA in the range −60° to 300°, so that the autumn sky is one interval."""
    ra = np.asarray(ra, dtype=float)
    return ra - 360 * np.floor((ra + 60) / 360)


def _look_up_strips(ra: ArrayLike, dec: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each position is inside a strip and, where it is, that strip's rms in mJy."""
    ra = unwrapped_ra(ra)
    dec = np.asarray(dec, dtype=float)
    in_dec_range = (dec >= 0) & (dec < STRIP_HEIGHT_DEG * len(STRIPS))
    dec_index = (np.where(in_dec_range, dec, 0) / STRIP_HEIGHT_DEG).astype(np.intp)
    is_spring = ra > SEASON_BORDER_DEG
    least_ra, greatest_ra, rms_mjy = np.moveaxis(_STRIP_ROWS.take(2 * dec_index + is_spring, axis=0), -1, 0)
    return in_dec_range & (ra >= least_ra) & (ra <= greatest_ra), rms_mjy


def detection_threshold(galaxies: Galaxies, *, code_1_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each galaxy's (limit, softness) in dex: α.100 lists it with chance Φ((log M_HI − limit) / softness).

    The limit is the mass whose flux, at the line width expected of the galaxy, lies on the completeness line. That line
    is scaled by the local noise. Whether ALFALFA looked there at all is a question for `was_observed`.

    The default suits a galaxy from a redshift survey, which may be listed under code 1 or 2. To treat α.100 as a sample
    in itself, keep its code 1 rows and pass `code_1_only`.
    """
    offset_dex, roll_off_dex = CODE_1_COMPLETENESS if code_1_only else KNOWN_REDSHIFT_COMPLETENESS
    relative_noise = _local_rms_mjy(galaxies.ra, galaxies.dec, galaxies.cz_kms) / MEDIAN_RMS_MJY
    log_flux_at_1_kms = LINE_LOG_FLUX_AT_1_KMS + offset_dex + np.log10(relative_noise)
    limit, softness_dex = detectable_mass(galaxies, FluxLimit(log_flux_at_1_kms, KNEE_LOG_WIDTH, roll_off_dex))
    shift_per_100_mpc, extra_softness_dex = (0, 0) if code_1_only else OWN_MASS_CORRECTION
    shift_dex = shift_per_100_mpc * np.minimum(galaxies.distance_mpc, FARTHEST_SHIFT_MPC) / 100
    return limit + shift_dex, np.sqrt(softness_dex**2 + extra_softness_dex**2)


def _local_rms_mjy(ra: ArrayLike, dec: ArrayLike, cz_kms: ArrayLike) -> np.ndarray:
    """Return the effective noise, which rises away from the zenith. Outside the footprint it is the survey's median."""
    inside, rms_mjy = _look_up_strips(ra, dec)
    under_gps = np.greater(cz_kms, GPS_KMS[0]) & np.less(cz_kms, GPS_KMS[1])
    return np.where(inside, rms_mjy, MEDIAN_RMS_MJY) * np.where(under_gps, GPS_NOISE_FACTOR, 1)


def signal_to_noise(flux_jy_kms: ArrayLike, w50_kms: ArrayLike, rms_mjy: ArrayLike) -> np.ndarray:
    """Return ALFALFA's integrated S/N, (1000 S / W50) √(min(W50, 400) / 20) / rms, for an rms in 10 km/s channels."""
    return 1000 * np.divide(flux_jy_kms, w50_kms) * np.sqrt(np.minimum(w50_kms, 400) / 20) / rms_mjy
