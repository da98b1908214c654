"""The angle between positions on the sky."""

import numpy as np


def cosine_between(ra_deg: np.ndarray, dec_deg: np.ndarray, pole_ra_deg: float, pole_dec_deg: float) -> np.ndarray:
    """Of the angle from each position to one fixed direction."""
    dec, pole_dec = np.radians(dec_deg), np.radians(pole_dec_deg)
    return np.sin(dec) * np.sin(pole_dec) + np.cos(dec) * np.cos(pole_dec) * np.cos(np.radians(ra_deg - pole_ra_deg))
