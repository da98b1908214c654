"""Stellar mass from luminosity and colour."""

import numpy as np

from hifrac.galaxies.measurements import or_else
from hifrac.galaxies.spectra import colour_at, typical_g_r

# What to add to log M* on each scale to reach MPA-JHU's. The initial mass functions follow Madau & Dickinson (2014).
MASS_SCALES_DEX = {
    "mpa-jhu": 0.0,
    "kroupa": 0.0,
    "chabrier": 0.03,
    "salpeter": -0.18,
    "taylor": 0.04,
    "gswlc": -0.09,
    "resolve": 0.02,
    "nsa": -0.07,
}
# MPA-JHU masses exceed Taylor's by more for giants than for dwarfs: `python -m benchmarks.survey_scales`.
PIVOT_LOG_MSTAR, EXCESS_PER_DEX, LARGEST_EXCESS_DEX = 9.7, 0.08, 0.07


def photometric_log_mstar(absmag_r: np.ndarray, g_r: np.ndarray) -> np.ndarray:
    """Taylor et al.'s (2011) colour mass on the MPA-JHU scale. With no colour, one typical of the luminosity."""
    g_r = np.clip(or_else(g_r, typical_g_r(absmag_r)), 0, 1.1)
    g_i = colour_at("g_i", g_r)
    absmag_i = absmag_r - (g_i - g_r)
    taylor = 1.15 + 0.70 * g_i - 0.4 * absmag_i
    tilt = np.clip(EXCESS_PER_DEX * (taylor - PIVOT_LOG_MSTAR), -LARGEST_EXCESS_DEX, LARGEST_EXCESS_DEX)
    return taylor + MASS_SCALES_DEX["taylor"] + tilt
