"""Object tables from the LSST pipelines: Rubin's own, and Hyper Suprime-Cam's. Both are AB, and as observed."""

import re

import numpy as np

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import ab_band, flux_band, marked, unless
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import ABSENT, Term, formula, labelled, within
from hifrac.tables.units import NANOMAGGIES_PER_JY

_NANOMAGGIES_PER_NJY = NANOMAGGIES_PER_JY / 1e9
_RUBIN_PIXEL_ARCSEC = 0.2
_TRUE = r"(?i)^(t|true|1)$"
_CMODEL = tuple(f"{band}_cmodel_{kind}" for band in "gri" for kind in ("flux", "mag"))
# The two differ only in their underscores: `r_cModelFlux`, and `r_cmodel_flux` or, at first, `rcmodel_flux`.
_RUBIN_STYLE = re.compile(r"(?i)[gri]_(cModel|sersic)(Flux|Mag)")


def _axis(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray, sign: np.ndarray) -> np.ndarray:
    return np.sqrt((xx + yy) / 2 + sign * np.hypot((xx - yy) / 2, xy))


def _axes(xx: Term, yy: Term, xy: Term) -> tuple[Term, Term]:
    """The semi-major and semi-minor axes of an ellipse that is given as second moments."""
    return formula(_axis, "major axis({}, …)", xx, yy, xy, 1), formula(_axis, "minor axis({}, …)", xx, yy, xy, -1)


def _shape(major: Term, minor: Term) -> InputTerms:
    major = within(major, above=0)
    return {"r50_major_arcsec": major, "axis_ratio": labelled(minor / major, "minor over major axis")}


def _bands(header: Header, kind: str, errors: tuple[str, ...]) -> InputTerms:
    inputs: InputTerms = {}
    for band in "ugrizy":
        flux, flux_error, mag, mag_error = (
            header.find(*(f"{band}_{kind}_{what}{end}" for end in ends), unit=unit)
            for what, unit in (("flux", "nJy"), ("mag", None))
            for ends in (("",), errors)
        )
        failed = marked(header, f"{band}_{kind}_flag", _TRUE)
        if mag:
            inputs |= ab_band(band, unless(within(mag, 0, 50), failed), mag_error)
        else:
            inputs |= flux_band(band, unless(flux, failed), flux_error, _NANOMAGGIES_PER_NJY)
    return present(inputs)


def _sersic_axes(header: Header) -> tuple[Term, Term]:
    """In arcseconds from DP2 on. DP1 has radii along x and y in pixels, and their correlation."""
    if major := header.find("sersic_reff_major", unit="arcsec"):
        return major, header.find("sersic_reff_minor", unit="arcsec")
    x, y = (header.find(f"sersic_reff_{axis}") * _RUBIN_PIXEL_ARCSEC for axis in "xy")
    return _axes(x * x, y * y, x * y * header.find("sersic_rho"))


def _is_rubins(header: Header) -> bool:
    return header.has_any("coord_ra", "refExtendedness") or any(map(_RUBIN_STYLE.match, header.names))


def lsst(header: Header) -> InputTerms:
    if not header.has_any(*_CMODEL, "r_sersicFlux") or not _is_rubins(header):
        return {}
    bands = max((_bands(header, kind, ("Err",)) for kind in ("cModel", "sersic")), key=len)
    return present(measured_in("lsst") | bands | _shape(*_sersic_axes(header)))


def hsc(header: Header) -> InputTerms:
    if not header.has_any(*_CMODEL) or _is_rubins(header) or header.has("u_cmodel_mag"):
        return {}
    inputs = measured_in("hsc") | _bands(header, "cmodel", ("err", "sigma"))
    if not any(header.mostly(term, 5, 35) for key, term in inputs.items() if re.fullmatch("mag_.", key)):
        return {}  # The first release's fluxes are not in nanojanskys.
    inputs |= {f"ext_{band}": header.find(f"a_{band}") for band in "grizy"}
    ellipses = (_axes(*(header.find(f"{band}_cmodel_ellipse_{part}") for part in (11, 22, 12))) for band in "ri")
    inputs |= _shape(*next((axes for axes in ellipses if axes[0]), (ABSENT, ABSENT)))
    return present(inputs)
