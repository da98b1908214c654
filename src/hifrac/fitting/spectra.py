"""Fit the model of galaxy spectra to kcorrect's templates, speclite's filter curves and real photometry.

In that model (`hifrac.galaxies.k_correction`), a galaxy's AB magnitude through filter f at redshift z is

    m_f(z) = μ_f(z) + A_f(z) · c + distance modulus + M_r,    c ~ N(0, I).

The fit finds the means μ and the loadings A at each knot of redshift, in three steps.

1. The templates, mixed as real galaxies need them, give a first mean and first loadings.
2. Further loadings, for smooth bumps in the spectrum, allow for what five templates cannot do.
3. The galaxies' own magnitudes correct the mean and the covariance, by expectation-maximisation (EM).

A "table" here is an array shaped (filter curves, redshift knots, 1 + coefficients) that holds μ and then A.
"""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from hifrac.galaxies.bands import SYSTEMS, USUAL_FILTERS
from hifrac.galaxies.k_correction import REDSHIFT_KNOTS, REDSHIFT_STEP

# These are speclite's names for the filter curves of every photometric system.
CURVES = sorted({band_filter.curve for system in SYSTEMS.values() for band_filter in system.values()})
R_BAND_INDEX = CURVES.index(USUAL_FILTERS["r"].curve)
# Spectra are sampled at these rest-frame wavelengths, in Å, which are evenly spaced in ln λ.
WAVELENGTHS_A = np.geomspace(800, 60_000, 6000)
N_COEFFICIENTS = 32

# Templates fit no galaxy exactly, so this is added in quadrature to every error when they are mixed.
TEMPLATE_ERROR_MAG = 0.05
# Each family of bumps has a width in ln λ, and an rms in the optical in magnitudes.
BUMP_WIDTHS_AND_RMS = ((0.06, 0.025), (0.2, 0.04), (0.7, 0.12))
BUMPS_PER_WIDTH = 1.5
# The ultraviolet varies several times as much as the optical. The change is a smooth step, of this steepness in ln λ.
ULTRAVIOLET_GAIN = 4.0
ULTRAVIOLET_BELOW_A = 3000.0
ULTRAVIOLET_STEEPNESS = 12

N_EM_STEPS = 12
# The result of steps 1 and 2 is the prior for step 3, where it counts for as much as this many galaxies.
PRIOR_GALAXIES = 300
# Each band's floor is added in quadrature to its stated errors, so that noise is not taken for variety in the spectra.
ERROR_FLOORS_MAG = np.array(
    [{"fuv": 0.1, "nuv": 0.08, "u": 0.06, "z": 0.03}.get(band, 0.015) for band in USUAL_FILTERS]
)
# A galaxy's bands share this variance, in mag², which leaves its luminosity and distance free.
FREE_LUMINOSITY_VARIANCE = 1e6
# A galaxy that fits worse than this has bad photometry, and is left out of that step of EM.
LARGEST_CHI_SQUARED_PER_BAND = 4.0


class Magnitudes(NamedTuple):
    """AB magnitudes and their errors, shaped (galaxies, bands) in USUAL_FILTERS, with NaN where a band is missing."""

    values: np.ndarray
    errors: np.ndarray
    redshift: np.ndarray


def fit_magnitudes(galaxies: Magnitudes) -> dict[str, np.ndarray]:
    """Return μ and A for each filter curve, shaped (knots, 1 + N_COEFFICIENTS), as `Spectra.magnitudes` holds them."""
    responses = np.array([filter_response(curve, REDSHIFT_KNOTS) for curve in CURVES])
    template_table, mean_spectrum = _table_from_templates(galaxies, responses)
    table = np.concatenate([template_table, *_bump_loadings(responses, mean_spectrum)], axis=-1)
    table = _correct_with_photometry(table, galaxies)
    table = np.concatenate([table[..., :1], _principal_loadings(table[..., 1:])], axis=-1)
    return dict(zip(CURVES, table, strict=True))


def filter_response(curve: str, redshift: np.ndarray) -> np.ndarray:
    """Return the weights, shaped (redshifts, wavelengths), that turn a rest-frame f_ν into the flux through a filter.

    For a response R, they are (1 + z) R((1 + z) λ) / Σ_λ R((1 + z) λ), at λ in WAVELENGTHS_A.
    """
    from speclite.filters import load_filter

    band = load_filter(curve)
    response = np.interp(np.outer(1 + redshift, WAVELENGTHS_A), band.wavelength, band.response, left=0, right=0)
    return response * ((1 + redshift) / response.sum(axis=1))[:, None]


def kcorrect_templates() -> np.ndarray:
    """Return Blanton & Roweis's five templates, as f_ν for one solar mass, shaped (templates, wavelengths)."""
    from astropy.io import fits

    (record,) = fits.getdata(files("kcorrect") / "data/templates/kcorrect-default-v4.fits", "FLUX", memmap=False)
    return np.array([resample_as_f_nu(record["wave"].astype(float), flux.astype(float)) for flux in record["flux"]])


def resample_as_f_nu(wavelengths_a: np.ndarray, f_lambda: np.ndarray) -> np.ndarray:
    """Return λ² f_λ, which is proportional to f_ν, on WAVELENGTHS_A.

    It is the cumulative flux that is interpolated, so narrow lines keep their fluxes.
    """
    from scipy.integrate import cumulative_trapezoid

    cumulative_flux = np.interp(WAVELENGTHS_A, wavelengths_a, cumulative_trapezoid(f_lambda, wavelengths_a, initial=0))
    return np.gradient(cumulative_flux, WAVELENGTHS_A) * WAVELENGTHS_A**2


def _table_from_templates(galaxies: Magnitudes, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of the galaxies' best mixes of templates, and the mean of those spectra on WAVELENGTHS_A.

    Each mix is seen through every filter at every knot. The table holds the mean and the principal components of those
    magnitudes. `responses` is shaped (curves, knots, wavelengths).
    """
    templates = kcorrect_templates()
    templates /= (templates @ responses[R_BAND_INDEX, 0])[:, None]
    template_fluxes = responses @ templates.T
    fractions = _fit_template_fractions(galaxies, template_fluxes)
    magnitudes = -2.5 * np.log10(template_fluxes @ fractions.T)  # (curves, knots, galaxies)
    mean = magnitudes.mean(axis=-1, keepdims=True)
    loadings = _principal_loadings((magnitudes - mean) / np.sqrt(len(fractions)))
    return np.concatenate([mean, loadings], axis=-1), fractions.mean(axis=0) @ templates


def _fit_template_fractions(galaxies: Magnitudes, template_fluxes: np.ndarray) -> np.ndarray:
    """Return each template's fraction of each galaxy's rest-frame r-band light, shaped (galaxies, templates).

    The fit is by non-negative least squares, on the relative errors of the fluxes.
    """
    model_fluxes = _at_galaxy_redshifts(template_fluxes, galaxies.redshift)
    amplitudes = []
    for model, magnitudes, errors in zip(model_fluxes, galaxies.values, galaxies.errors, strict=True):
        has_band = np.isfinite(magnitudes)
        fluxes = 10 ** (-0.4 * (magnitudes[has_band] - magnitudes[has_band].min()))
        inverse_errors = 1 / np.hypot(errors[has_band], TEMPLATE_ERROR_MAG)
        amplitudes.append(nnls(model[has_band] * (inverse_errors / fluxes)[:, None], inverse_errors)[0])
    return np.array(amplitudes) / np.sum(amplitudes, axis=1, keepdims=True)


def _bump_loadings(responses: np.ndarray, mean_spectrum: np.ndarray) -> list[np.ndarray]:
    """Return the loadings of each family of bumps, shaped (curves, knots, bumps).

    A bump changes the spectrum's magnitude in proportion to exp(−((ln λ − centre) / width)²). To first order, a band
    changes by the bump's average over the light that the mean spectrum sends through the filter.
    """
    light = responses * mean_spectrum
    ln_wavelength = np.log(WAVELENGTHS_A)
    loadings = []
    for width, rms_mag in BUMP_WIDTHS_AND_RMS:
        centres = np.arange(ln_wavelength[0], ln_wavelength[-1], width / BUMPS_PER_WIDTH)
        bumps = np.exp(-(((ln_wavelength[:, None] - centres) / width) ** 2))
        bumps *= rms_mag / np.linalg.norm(bumps, axis=1, keepdims=True)
        bumps *= 1 + (ULTRAVIOLET_GAIN - 1) / (1 + (np.exp(centres) / ULTRAVIOLET_BELOW_A) ** ULTRAVIOLET_STEEPNESS)
        loadings.append(light @ bumps / light.sum(axis=-1, keepdims=True))
    return loadings


def _correct_with_photometry(table: np.ndarray, galaxies: Magnitudes) -> np.ndarray:
    """Fit the real galaxies' distribution of coefficients, c ~ N(m, C), and return the table that makes it N(0, I).

    That table has the means μ + A m and the loadings A × cholesky(C), all relative to the rest-frame r band.
    """
    model = _at_galaxy_redshifts(table, galaxies.redshift)
    has_band = np.isfinite(galaxies.values)
    loadings = np.where(has_band[..., None], model[..., 1:], 0)
    residuals = np.where(has_band, galaxies.values - model[..., 0], 0)
    noise = (np.nan_to_num(galaxies.errors) ** 2 + ERROR_FLOORS_MAG**2)[..., None] * np.eye(has_band.shape[1])
    noise += FREE_LUMINOSITY_VARIANCE * (has_band[:, None] & has_band[..., None])
    mean, covariance = _fit_coefficient_distribution(residuals, loadings, noise, n_bands=has_band.sum(axis=1))

    new_means = table[..., :1] + table[..., 1:] @ mean[:, None]
    table = np.concatenate([new_means, table[..., 1:] @ np.linalg.cholesky(covariance)], axis=-1)
    return table - table[R_BAND_INDEX, 0]


def _fit_coefficient_distribution(
    residuals: np.ndarray, loadings: np.ndarray, noise: np.ndarray, n_bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit m and C by EM, in the model r_i = A_i c_i + ε_i, with c_i ~ N(m, C) and ε_i ~ N(0, N_i).

    With P_i = (A_i C A_iᵀ + N_i)⁻¹, galaxy i's coefficients have the posterior mean m + Δ_i, where
    Δ_i = C A_iᵀ P_i (r_i − A_i m), and the covariance C − C A_iᵀ P_i A_i C. For n galaxies and n₀ = PRIOR_GALAXIES,
    each step sets

        m ← Σ_i (m + Δ_i) / (n + n₀)
        C ← (Σ_i (Δ_i Δ_iᵀ + C − C A_iᵀ P_i A_i C) + n₀ I) / (n + n₀).

    The shapes are (galaxies, bands) for r, (galaxies, bands, coefficients) for A, and (galaxies, bands, bands) for N.
    A missing band is zero in r and A, and `n_bands` counts the others.
    """
    n_coefficients = loadings.shape[-1]
    mean = np.zeros(n_coefficients)
    covariance = np.eye(n_coefficients)
    for _ in range(N_EM_STEPS):
        precision = np.linalg.inv(loadings @ covariance @ loadings.mT + noise)
        misfits = (residuals - loadings @ mean)[..., None]
        chi_squared = (misfits.mT @ precision @ misfits)[:, 0, 0]
        fits_well = chi_squared < LARGEST_CHI_SQUARED_PER_BAND * n_bands

        weighted_loadings = precision[fits_well] @ loadings[fits_well]  # P A
        shifts = (misfits[fits_well].mT @ weighted_loadings)[:, 0] @ covariance  # Δ
        # One product over all the galaxies' bands gives Σ_i A_iᵀ P_i A_i.
        information = loadings[fits_well].reshape(-1, n_coefficients).T @ weighted_loadings.reshape(-1, n_coefficients)

        n_used = len(shifts)
        scatter = shifts.T @ shifts + n_used * covariance - covariance @ information @ covariance
        mean = (n_used * mean + shifts.sum(axis=0)) / (n_used + PRIOR_GALAXIES)
        covariance = (scatter + PRIOR_GALAXIES * np.eye(n_coefficients)) / (n_used + PRIOR_GALAXIES)
    return mean, covariance


def _at_galaxy_redshifts(table: np.ndarray, redshift: np.ndarray) -> np.ndarray:
    """Interpolate linearly in redshift, from (curves, knots, terms) to (galaxies, bands in USUAL_FILTERS, terms)."""
    by_knot = table[[CURVES.index(band_filter.curve) for band_filter in USUAL_FILTERS.values()]].swapaxes(0, 1)
    knot, fraction = np.divmod(redshift / REDSHIFT_STEP, 1)
    knot = knot.astype(int)
    fraction = fraction[:, None, None]
    return by_knot[knot] * (1 - fraction) + by_knot[knot + 1] * fraction


def _principal_loadings(loadings: np.ndarray) -> np.ndarray:
    """Reduce the last axis to the N_COEFFICIENTS combinations that keep most of the covariance A Aᵀ.

    The sign of a singular vector is arbitrary, so each is turned to make its largest entry positive.
    """
    vectors, singular_values, _ = np.linalg.svd(loadings.reshape(-1, loadings.shape[-1]), full_matrices=False)
    vectors = vectors[:, :N_COEFFICIENTS]
    vectors = vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(N_COEFFICIENTS)])
    return (vectors * singular_values[:N_COEFFICIENTS]).reshape(*loadings.shape[:-1], N_COEFFICIENTS)
