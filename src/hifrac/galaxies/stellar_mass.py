"""Stellar mass from luminosity and colour."""

import numpy as np

from hifrac.catalogues.known.offsets import MASS_SCALES_DEX
from hifrac.galaxies.inputs import or_else
from hifrac.galaxies.spectra import colour_at, typical_g_r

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
