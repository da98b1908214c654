"""How each galaxy's HI compares with what was expected of it."""

import numpy as np
from scipy import special

from hifrac.galaxies.properties import Galaxies
from hifrac.models.model import Model

BASES = ("", "luminosity", "mass", "size luminosity", "size mass")
MOST_SIGMAS = 8.0


def from_size_and_luminosity(model: Model, galaxies: Galaxies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The median log M_HI and its scatter given nothing else, and the index in BASES of what each row had.

    Colour is withheld because stripping also reddens a galaxy, so a model that sees it expects the loss.
    """
    absmag_r, log_mstar, log_r50_kpc = (
        galaxies.features[name]
        if name in galaxies.features and name in model.features
        else np.full(len(galaxies), np.nan)
        for name in ("absmag_r", "log_mstar", "log_r50_kpc")
    )
    by_mass = np.isnan(absmag_r)
    columns = {
        "absmag_r": absmag_r,
        "log_mstar": np.where(by_mass, log_mstar, np.nan),
        "r50_kpc": 10**log_r50_kpc,
        "distance_mpc": galaxies.distance_mpc,
    } | {f"column:{name}": np.full(len(galaxies), np.nan) for name in model.raw_columns}
    low, median, high = model.forecast(columns).mixture.ppf([[0.16], [0.5], [0.84]])
    return median, (high - low) / 2, np.isfinite(median) * (1 + by_mass + 2 * np.isfinite(log_r50_kpc))


def in_sigmas(share_below: np.ndarray) -> np.ndarray:
    """The Gaussian deviate with this share below it."""
    return np.clip(special.ndtri(share_below), -MOST_SIGMAS, MOST_SIGMAS)
