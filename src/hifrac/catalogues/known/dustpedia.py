"""DustPedia's photometry (Clark et al. 2018), HI data (De Vis et al. 2019) and distances, alone or joined.

Fluxes are in janskys, in one aperture, and corrected for Galactic extinction. The rest of its table of basic data
is HyperLeda's.
"""

from hifrac.catalogues.conversions import InputTerms, implied_by_hi_mass, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import (
    ab_band,
    dereddened,
    flux_error_mag,
    marked,
    redshift_from,
    unless,
    with_limits,
)
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Constant, in_quadrature, magnitude, within
from hifrac.tables.units import NANOMAGGIES_PER_JY

_COLUMNS = {
    **{"fuv": "GALEX_FUV", "nuv": "GALEX_NUV"},
    **{band: f"SDSS_{band}" for band in "ugriz"},
    **{"j": "2MASS_J", "h": "2MASS_H", "k": "2MASS_Ks", "w1": "WISE_3.4", "w2": "WISE_4.6"},
}
_CONTAMINATION_MAG = 0.3
_APERTURE_SHAPE_ERROR = 0.2  # The aperture encloses every band, so it is rounder than the galaxy.


def _photometry(header: Header) -> InputTerms:
    inputs = measured_in("sdss", "dustpedia")
    for band, name in _COLUMNS.items():
        # Capitals are the major flags: an artefact, too little coverage, or contamination by a neighbour.
        flux = unless(header.find(name), marked(header, f"{name}_flag", "[AN]"))
        contamination = marked(header, f"{name}_flag", "C") * _CONTAMINATION_MAG
        error = flux_error_mag(flux, header.find(f"{name}_err"))
        inputs |= ab_band(band, magnitude(flux * NANOMAGGIES_PER_JY), flux and in_quadrature(error, contamination))
    if not header.has_any("incl", "logr25"):
        inputs["axis_ratio"] = Constant(1) / header.find("axial_ratio")
        inputs["axis_ratio_err"] = header.find("axial_ratio") * 0 + _APERTURE_SHAPE_ERROR
    return dereddened(inputs)


def dustpedia(header: Header) -> InputTerms:
    has_photometry = header.has("semimaj_arcsec", "global_flag") or header.has("SDSS_r_flag", "WISE_3.4")
    has_hi = header.has("HI_ref", "logMHI", "dist_best")
    if not (has_photometry or has_hi or header.has("hyperleda_v_helio", "dist_best")):
        return {}
    inputs = _photometry(header) if has_photometry else {}
    inputs["redshift"] = redshift_from(header, "hyperleda_v_helio", "vhelio")
    inputs["distance_mpc"] = header.find("dist_best", unit="Mpc")
    if has_hi:
        hi = {
            "log_mhi": header.find("logMHI"),
            "log_mhi_err": within(header.find("logMHI_err"), above=0),
            "log_mhi_distance_mpc": implied_by_hi_mass(inputs["distance_mpc"], inputs["redshift"]),
        }
        # Flag 1 marks the limits, which alone have no error.
        inputs |= with_limits(hi, marked(header, "Flag", r"^1(\.0*)?$")) if header.has("Flag") else {}
    return present(inputs)
