"""Where on the sky, and at which velocities, a galaxy's absence from α.100 means something."""

import numpy as np
from numpy.typing import ArrayLike

MEDIAN_RMS_MJY = 2.34
BAND_START_KMS = -1600.0
MILKY_WAY_KMS = 100.0
# Radar removes most sources from 15,250 to 16,000 km/s, and the rest of the band is patchy.
RADAR_START_KMS = 15_000.0
# GPS satellites transmit here now and then. α.100 has 0.6 of the sources that it has on either side,
# as it would with 1.4 times the noise.
GPS_KMS = (8620.0, 8900.0)
GPS_NOISE = 1.4

STRIP_HEIGHT_DEG = 2
SEASON_BORDER_DEG = 80.0
Strip = tuple[float, float, float]  # least and greatest `unwrapped` RA, and median rms in mJy

# By central declination, the autumn and the spring strip: `python -m benchmarks.alfalfa_footprint`.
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
_TABLE = np.array(list(STRIPS.values()))


def unwrapped(ra: ArrayLike) -> np.ndarray:
    """RA from −60° to 300°, so that the autumn sky is one interval."""
    ra = np.asarray(ra, dtype=float)
    return ra - 360 * np.floor((ra + 60) / 360)


def in_footprint(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Whether ALFALFA scanned each position (degrees) to its usual depth. Ragged edges are outside."""
    return _look_up(ra, dec)[0]


def rms_mjy(ra: ArrayLike, dec: ArrayLike, cz_kms: ArrayLike) -> np.ndarray:
    """The effective noise, which rises away from the zenith. Outside the footprint, the survey's median."""
    inside, rms = _look_up(ra, dec)
    under_gps = np.greater(cz_kms, GPS_KMS[0]) & np.less(cz_kms, GPS_KMS[1])
    return np.where(inside, rms, MEDIAN_RMS_MJY) * np.where(under_gps, GPS_NOISE, 1)


def in_band(cz_kms: ArrayLike) -> np.ndarray:
    """Whether each heliocentric velocity is in the band, and clear of radar and of the Milky Way's own HI."""
    cz_kms = np.asarray(cz_kms)
    return (cz_kms > BAND_START_KMS) & (cz_kms <= RADAR_START_KMS) & (abs(cz_kms) > MILKY_WAY_KMS)


def observed(ra: ArrayLike, dec: ArrayLike, cz_kms: ArrayLike) -> np.ndarray:
    """Whether ALFALFA would have listed each galaxy, given enough HI. False where an argument is NaN."""
    return in_footprint(ra, dec) & in_band(cz_kms)


def _look_up(ra: ArrayLike, dec: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    ra, dec = unwrapped(ra), np.asarray(dec, dtype=float)
    in_a_strip = (dec >= 0) & (dec < STRIP_HEIGHT_DEG * len(_TABLE))
    row = (np.where(in_a_strip, dec, 0) / STRIP_HEIGHT_DEG).astype(np.intp)
    strip = _TABLE.reshape(-1, 3).take(2 * row + (ra > SEASON_BORDER_DEG), axis=0)
    return in_a_strip & (ra >= strip[..., 0]) & (ra <= strip[..., 1]), strip[..., 2]
