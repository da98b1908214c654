"""The DESI Legacy Imaging Surveys' sweeps and Tractor catalogues, and DESI's own, which copy their columns.

Fluxes are AB nanomaggies, WISE's too. The imaging catalogues have no redshifts: join one first.
"""

import numpy as np

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import ab_band, dereddened
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Term, first, formula, log10, magnitude, magnitude_error, where, within

_BANDS = ("g", "r", "i", "z", "w1", "w2")
_MARKS = ("MW_TRANSMISSION_R", "FLUX_IVAR_R", "BRICKID", "SHAPE_R", "SHAPEEXP_R", "PHOTSYS", "TARGETID", "LS_ID")
_DEREDDENED = ("flux_{}_dered", "dered_flux_{}")


def _axis_ratio(e1: np.ndarray, e2: np.ndarray) -> np.ndarray:
    ellipticity = np.hypot(e1, e2)
    # Point sources and round profiles have no fitted shape, and exactly zero here.
    return np.where(ellipticity > 0, (1 - ellipticity) / (1 + ellipticity), np.nan)


def _profile(header: Header, prefix: str) -> InputTerms:
    return {
        "axis_ratio": formula(_axis_ratio, "b/a({}, {})", header.find(f"{prefix}_E1"), header.find(f"{prefix}_E2")),
        "r50_major_arcsec": within(header.find(f"{prefix}_R", unit="arcsec"), above=0),
    }


def _shape(header: Header) -> InputTerms:
    """Up to DR8, each profile has its own columns, and a composite has both."""
    single, disc, bulge = (_profile(header, prefix) for prefix in ("SHAPE", "SHAPEEXP", "SHAPEDEV"))
    return {
        key: single[key] or first(where(bulge[key], header.find("FRACDEV"), above=0.5), disc[key], bulge[key])
        for key in single
    }


def legacy_photometry(header: Header, *styles: str) -> InputTerms:
    inputs = measured_in("legacy")
    for band in _BANDS:
        names = [style.format(band) for style in styles or ("FLUX_{}",)]
        error = magnitude_error(header.find(*names), header.find(f"FLUX_IVAR_{band}"))
        inputs |= ab_band(band, magnitude(header.find(*names, unit="nanomaggy")), error)
    return inputs


def _magnitudes(header: Header, style: str) -> InputTerms:
    """As the Astro Data Lab adds them."""
    bands = (ab_band(band, header.find_between(0, 35, style.format(band))) for band in _BANDS)
    return measured_in("legacy") | {key: term for band in bands for key, term in band.items()}


def _extinction(header: Header, band: str) -> Term:
    return log10(header.find(f"MW_TRANSMISSION_{band}")) * -2.5


def legacy_surveys(header: Header) -> InputTerms:
    if not header.has_any(*_MARKS, "flux_r_dered"):
        return {}
    extinction = {f"ext_{band}": _extinction(header, band) for band in _BANDS}
    if header.has("FLUX_R") and header.has_any(*_MARKS):
        photometry = legacy_photometry(header) | extinction
    elif header.has_any(*(style.format("r") for style in _DEREDDENED)):
        photometry = dereddened(legacy_photometry(header, *_DEREDDENED))
    elif header.has("LS_ID", "dered_mag_r"):
        photometry = dereddened(_magnitudes(header, "dered_mag_{}"))
    elif header.has("LS_ID", "mag_r"):
        photometry = _magnitudes(header, "mag_{}") | extinction
    else:
        return {}
    return present({**photometry, **_shape(header), "redshift": header.find("Z_not4clus")})
