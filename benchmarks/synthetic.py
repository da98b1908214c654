"""Magnitudes of known spectra in any system, from speclite's own integration."""

from collections.abc import Sequence

import numpy as np
from speclite.filters import load_filter

from hifrac.catalogues.boundary import to_measurements
from hifrac.catalogues.quantities import EVOLUTION, PHOTOMETRY
from hifrac.cosmology import luminosity_distance_mpc
from hifrac.fitting.spectra import WAVELENGTHS_A
from hifrac.galaxies.bands import SYSTEMS, USUAL_FILTERS
from hifrac.galaxies.measurements import Measurements


def ab_magnitudes(f_nu: np.ndarray, curve: str, redshift: float = 0.0) -> np.ndarray:
    """Of spectra on WAVELENGTHS_A, less the distance modulus."""
    f_lambda = f_nu / WAVELENGTHS_A**2 / (1 + redshift)
    return load_filter(curve).get_ab_magnitude(f_lambda, WAVELENGTHS_A * (1 + redshift))


def observed(
    f_nu: np.ndarray, absmag_r: np.ndarray, system: str, bands: Sequence[str], redshift: float
) -> Measurements:
    """The measurements that such galaxies would give, with no dust in the way and no evolution."""
    scale = absmag_r - ab_magnitudes(f_nu, USUAL_FILTERS["r"].curve)
    scale += 5 * np.log10(luminosity_distance_mpc(np.array(redshift))) + 25
    filters = {band: SYSTEMS[system][band] for band in bands}
    settings = {"redshift": redshift, "ebv": 0, EVOLUTION: 0, PHOTOMETRY: [*SYSTEMS].index(system)}
    inputs = {key: np.full(len(f_nu), value, float) for key, value in settings.items()} | {
        f"mag_{band}": scale + ab_magnitudes(f_nu, one.curve, redshift) - one.ab_offset_mag
        for band, one in filters.items()
    }
    return to_measurements(inputs)
