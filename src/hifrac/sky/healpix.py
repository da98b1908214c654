"""HEALPix pixels in RING order, and regions of them. This is apart from `positions.py` because it loads astropy."""

import astropy.units as u
import numpy as np
from astropy_healpix import HEALPix


def pixel_of(ra: np.ndarray, dec: np.ndarray, nside: int) -> np.ndarray:
    """Return the pixel of each position in degrees, or -1 where the position is missing or impossible."""
    is_valid = np.isfinite(ra) & (np.abs(dec) <= 90)
    pixels = np.full(len(ra), -1)
    pixels[is_valid] = HEALPix(nside).lonlat_to_healpix(ra[is_valid] * u.deg, dec[is_valid] * u.deg)
    return pixels


def pixel_centres(pixels: np.ndarray, nside: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the RA and Dec of each pixel's centre, in degrees."""
    ra, dec = HEALPix(nside).healpix_to_lonlat(pixels)
    return ra.deg, dec.deg


def pixel_outlines(pixels: np.ndarray, nside: int, points_per_side: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return RA and Dec around each pixel, shaped (pixels, points). RA runs on across 0° and does not wrap."""
    ra, dec = HEALPix(nside).boundaries_lonlat(pixels, points_per_side)
    centre = pixel_centres(pixels, nside)[0][:, None]
    return centre + (ra.deg - centre + 180) % 360 - 180, dec.deg


def pixels_in_box(nside: int, ra_range: tuple[float, float], dec_range: tuple[float, float]) -> np.ndarray:
    """Return the pixels whose centres lie in a box. An RA range such as (330, 20) passes through 0°."""
    pixels = np.arange(12 * nside**2)
    ra, dec = (np.round(angle, 9) for angle in pixel_centres(pixels, nside))
    after = ra >= ra_range[0]
    before = ra <= ra_range[1]
    in_ra = after & before if ra_range[0] <= ra_range[1] else after | before
    return pixels[in_ra & (dec >= dec_range[0]) & (dec <= dec_range[1])]
