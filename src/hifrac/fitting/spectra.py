"""Fit the model of galaxy spectra to kcorrect's templates, speclite's filter curves and real photometry.

The templates, mixed as real galaxies need them, give a first Gaussian. Smooth wiggles allow for what five templates
cannot do. The galaxies' own magnitudes then correct its mean and covariance, by expectation-maximisation.
"""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from hifrac.galaxies.filters import SYSTEMS, USUAL_FILTERS
from hifrac.galaxies.spectra import REDSHIFT_KNOTS, REDSHIFT_STEP

CURVES = sorted({one.curve for system in SYSTEMS.values() for one in system.values()})
RANK = 32
# Length in ln λ, and size in the optical in mag. The ultraviolet varies several times as much.
WIGGLES, ULTRAVIOLET_GAIN, ULTRAVIOLET_BELOW_A = ((0.06, 0.025), (0.2, 0.04), (0.7, 0.12)), 4.0, 3000.0
# For each band, added to the stated errors, so that noise is not taken for spectra.
ERROR_FLOORS_MAG = np.array(
    [{"fuv": 0.1, "nuv": 0.08, "u": 0.06, "z": 0.03}.get(band, 0.015) for band in USUAL_FILTERS]
)
PRIOR_GALAXIES, STEPS = 300, 12
# A galaxy whose χ² per band exceeds this has bad photometry.
WORST_FIT = 4.0
WAVELENGTHS_A = np.geomspace(800, 60_000, 6000)


class Magnitudes(NamedTuple):
    """AB magnitudes and errors, (galaxies, bands), in the usual filters, with NaN for gaps."""

    values: np.ndarray
    errors: np.ndarray
    redshift: np.ndarray


def band_weights(curve: str, redshift: np.ndarray) -> np.ndarray:
    """What turns a rest-frame f_ν on WAVELENGTHS_A into the flux seen through a filter; (redshifts, wavelengths)."""
    from speclite.filters import load_filter

    response = load_filter(curve)
    weights = np.interp(np.outer(1 + redshift, WAVELENGTHS_A), response.wavelength, response.response, 0, 0)
    return weights * ((1 + redshift) / weights.sum(axis=1))[:, None]


def resampled(wavelengths_a: np.ndarray, f_lambda: np.ndarray) -> np.ndarray:
    """A spectrum as f_ν on WAVELENGTHS_A, with its lines' fluxes kept."""
    from scipy.integrate import cumulative_trapezoid

    total = np.interp(WAVELENGTHS_A, wavelengths_a, cumulative_trapezoid(f_lambda, wavelengths_a, initial=0))
    return np.gradient(total, WAVELENGTHS_A) * WAVELENGTHS_A**2


def templates() -> np.ndarray:
    """Blanton & Roweis's five, as f_ν for one solar mass."""
    from astropy.io import fits

    (found,) = fits.getdata(files("kcorrect") / "data/templates/kcorrect-default-v4.fits", "FLUX", memmap=False)
    return np.array([resampled(found["wave"].astype(float), flux.astype(float)) for flux in found["flux"]])


def _at_redshifts(tables: np.ndarray, redshift: np.ndarray) -> np.ndarray:
    """From (curves, knots, terms) to (galaxies, bands, terms)."""
    tables = tables[[CURVES.index(one.curve) for one in USUAL_FILTERS.values()]].swapaxes(0, 1)
    knot, part = np.divmod(redshift / REDSHIFT_STEP, 1)
    return tables[knot.astype(int)] * (1 - part[:, None, None]) + tables[knot.astype(int) + 1] * part[:, None, None]


def _from_templates(galaxies: Magnitudes, weights: np.ndarray) -> np.ndarray:
    """The mean and loadings of every curve at every knot, (curves, knots, 1 + terms)."""
    spectra = templates()
    r_band = weights[CURVES.index(USUAL_FILTERS["r"].curve), 0]
    spectra /= (spectra @ r_band)[:, None]
    fluxes, mixes = weights @ spectra.T, []
    for seen, values, errors in zip(_at_redshifts(fluxes, galaxies.redshift), *galaxies[:2], strict=True):
        known = np.isfinite(values)
        flux, trust = 10 ** (-0.4 * (values[known] - values[known].min())), 1 / np.hypot(errors[known], 0.05)
        mixes.append(nnls(seen[known] * (trust / flux)[:, None], trust)[0])
    shares = np.array(mixes) / np.sum(mixes, axis=1, keepdims=True)
    magnitudes = -2.5 * np.log10(fluxes @ shares.T)
    mean = magnitudes.mean(axis=-1, keepdims=True)
    of_templates = _leading((magnitudes - mean) / np.sqrt(len(shares)))

    light = weights * (shares.mean(axis=0) @ spectra)
    ln_wavelength, parts = np.log(WAVELENGTHS_A), [of_templates]
    for length, size in WIGGLES:
        centres = np.arange(ln_wavelength[0], ln_wavelength[-1], length / 1.5)
        bumps = np.exp(-(((ln_wavelength[:, None] - centres) / length) ** 2))
        bumps *= size / np.linalg.norm(bumps, axis=1, keepdims=True)
        bumps *= 1 + (ULTRAVIOLET_GAIN - 1) / (1 + (np.exp(centres) / ULTRAVIOLET_BELOW_A) ** 12)
        parts.append(light @ bumps / light.sum(axis=-1, keepdims=True))
    return np.concatenate([mean, *parts], axis=-1)


def _leading(loadings: np.ndarray) -> np.ndarray:
    """The RANK combinations that keep most of the covariance, each with a fixed sign."""
    axes, sizes, _ = np.linalg.svd(loadings.reshape(-1, loadings.shape[-1]), full_matrices=False)
    axes = axes[:, :RANK] * np.sign(axes[abs(axes[:, :RANK]).argmax(axis=0), np.arange(RANK)])
    return (axes * sizes[:RANK]).reshape(*loadings.shape[:-1], RANK)


def _corrected(tables: np.ndarray, galaxies: Magnitudes) -> np.ndarray:
    seen, known = _at_redshifts(tables, galaxies.redshift), np.isfinite(galaxies.values)
    loadings = np.where(known[..., None], seen[..., 1:], 0)
    residuals = np.where(known, galaxies.values - seen[..., 0], 0)
    noise = (np.nan_to_num(galaxies.errors) ** 2 + ERROR_FLOORS_MAG**2)[..., None] * np.eye(known.shape[1])
    noise += 1e6 * (known[:, None] & known[..., None])  # The luminosity is free.
    n_terms = loadings.shape[-1]
    mean, covariance = np.zeros(n_terms), np.eye(n_terms)
    for _ in range(STEPS):
        precision = np.linalg.inv(loadings @ covariance @ loadings.mT + noise)
        offsets = (residuals - loadings @ mean)[..., None]
        sound = (offsets.mT @ precision @ offsets)[:, 0, 0] < WORST_FIT * known.sum(axis=1)
        used, pull = loadings[sound], precision[sound] @ loadings[sound]
        moves = (offsets[sound].mT @ pull)[:, 0] @ covariance
        told = used.reshape(-1, n_terms).T @ pull.reshape(-1, n_terms)
        scatter = moves.T @ moves + len(moves) * covariance - covariance @ told @ covariance
        mean = (len(moves) * mean + moves.sum(axis=0)) / (len(moves) + PRIOR_GALAXIES)
        covariance = (scatter + PRIOR_GALAXIES * np.eye(n_terms)) / (len(moves) + PRIOR_GALAXIES)
    mean_table = tables[..., :1] + tables[..., 1:] @ mean[:, None]
    tables = np.concatenate([mean_table, tables[..., 1:] @ np.linalg.cholesky(covariance)], axis=-1)
    return tables - tables[CURVES.index(USUAL_FILTERS["r"].curve), 0]


def fit_magnitudes(galaxies: Magnitudes) -> dict[str, np.ndarray]:
    """What `Spectra.magnitudes` holds."""
    weights = np.array([band_weights(curve, REDSHIFT_KNOTS) for curve in CURVES])
    tables = _corrected(_from_templates(galaxies, weights), galaxies)
    return dict(zip(CURVES, np.concatenate([tables[..., :1], _leading(tables[..., 1:])], axis=-1), strict=True))
