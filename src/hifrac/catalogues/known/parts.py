"""Pieces that several conventions are built from."""

import math
from dataclasses import replace

import numpy as np

from hifrac.catalogues.conversions import InputTerms, implied_by_hi_mass
from hifrac.catalogues.derived import LOG_MASS_PER_FLUX
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets
from hifrac.catalogues.terms import (
    ABSENT,
    Cells,
    Constant,
    Matching,
    Term,
    first,
    formula,
    labelled,
    magnitude,
    where,
    within,
)
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.bands import USUAL_FILTERS

LN_10 = math.log(10)
_LARGEST_ERROR_MAG = 0.55  # Beyond 2σ a flux is no detection, and its magnitude is biased.
_HI_ZERO_POINT_MAG = 17.4  # for 1 Jy km/s
_STAND_IN_MPC = 10.0  # for a mass that is then moved to the row's own distance


def ab_band(band: str, ab_mag: Term, error: Term = ABSENT) -> InputTerms:
    """An AB magnitude on its band's customary scale, where it is a detection."""
    detected = where(ab_mag, first(error, Constant(0)), below=_LARGEST_ERROR_MAG) if error else ab_mag
    shown = labelled(detected, str(ab_mag).replace("{", "{{").replace("}", "}}")) if ab_mag and error else detected
    return {f"mag_{band}": shown - USUAL_FILTERS[band].ab_minus_vega, f"mag_{band}_err": ab_mag and error}


def flux_error_mag(flux: Term, error: Term) -> Term:
    return where(error / flux * (2.5 / LN_10), error / flux, above=0)


def flux_band(band: str, flux: Term, error: Term, nanomaggies: float = 1) -> InputTerms:
    """For a flux and its error in a unit of this many nanomaggies."""
    return ab_band(band, magnitude(flux * nanomaggies), flux_error_mag(flux, error))


def dereddened(inputs: InputTerms) -> InputTerms:
    """For magnitudes that are corrected for Galactic extinction already."""
    bands = [key.removeprefix("mag_") for key, term in inputs.items() if term and key.startswith("mag_")]
    return inputs | {f"ext_{band}": Constant(0) for band in bands if band in USUAL_FILTERS}


def marked(header: Header, name: str, pattern: str) -> Term:
    """1 where a column of flags matches, and 0 elsewhere or if there is no such column."""
    return next((Matching(found, pattern=pattern) for found in header.called(name)), Constant(0))


def unless(term: Term, mark: Term) -> Term:
    return term if isinstance(mark, Constant) else where(term, mark, below=1)


def redshift_from(header: Header, *velocity_names: str) -> Term:
    velocity = header.find(*velocity_names, unit="km/s")
    if isinstance(velocity, Cells):
        velocity = replace(velocity, sentinels=False)  # −99 km/s is a real velocity nearby.
    return velocity / LIGHT_SPEED_KMS


def chabrier_mass(log_mstar: Term, error: Term = ABSENT) -> InputTerms:
    offset = Constant(offsets.MASS_SCALES_DEX["chabrier"])
    return {"log_mstar": log_mstar, "log_mstar_err": error, "log_mstar_offset_dex": log_mstar and offset}


def _log_mhi(hi_mag: np.ndarray, distance_mpc: np.ndarray) -> np.ndarray:
    return LOG_MASS_PER_FLUX + 2 * np.log10(distance_mpc) - 0.4 * (hi_mag - _HI_ZERO_POINT_MAG)


def hi_from_magnitude(hi_mag: Term, distance_mpc: Term, redshift: Term) -> InputTerms:
    """For the RC3's magnitude of the 21 cm line."""
    distance_mpc = labelled(first(within(distance_mpc, above=1e-3), Constant(_STAND_IN_MPC)), "D")
    log_mhi = formula(_log_mhi, "log M_HI({}, {})", hi_mag, distance_mpc)
    return {"log_mhi": log_mhi, "log_mhi_distance_mpc": log_mhi and implied_by_hi_mass(distance_mpc, redshift)}


def with_limits(hi: InputTerms, is_limit: Term) -> InputTerms:
    return hi | {"log_mhi": where(hi["log_mhi"], is_limit, below=1), "log_mhi_limit": where(hi["log_mhi"], is_limit, 0)}
