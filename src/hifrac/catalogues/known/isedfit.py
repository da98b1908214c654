"""iSEDfit's fits to the NASA-Sloan Atlas (Moustakas et al. 2013), whose fluxes are corrected for extinction."""

import math

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.nsa import VECTOR_BANDS
from hifrac.catalogues.known.parts import chabrier_mass, dereddened
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import magnitude, magnitude_error

_FEWEST_TO_TELL = 10


def _photometry(header: Header) -> InputTerms:
    """The table does not name its filters. Seven that rise from a faint ultraviolet to a flat red are the Atlas's."""
    if "MAGGIES" not in header.names or not header.holds_vectors("MAGGIES"):
        return {}
    fluxes = [header.cells("MAGGIES", index) for index in range(len(VECTOR_BANDS) + 1)]
    is_seven = header.has_values(fluxes[6]) and not header.has_values(fluxes[7])
    # A few galaxies may be odd ones, so they get wider bounds on g/u and z/r.
    least_g_u, z_r = (1.4, (0.8, 2.2)) if header.has_values(fluxes[4], fewest=_FEWEST_TO_TELL) else (1.0, (0.55, 3.0))
    is_like = header.mostly(fluxes[3] / fluxes[2], least_g_u, math.inf) and header.mostly(fluxes[6] / fluxes[4], *z_r)
    if not (is_seven and is_like):
        return {}
    inputs = measured_in("sdss", "nsa")
    for index, band in enumerate(VECTOR_BANDS):
        inputs[f"mag_{band}"] = magnitude(fluxes[index] * 1e9)
        if "IVARMAGGIES" in header.names:
            inputs[f"mag_{band}_err"] = magnitude_error(fluxes[index], header.cells("IVARMAGGIES", index))
    return dereddened(inputs)


def isedfit(header: Header) -> InputTerms:
    if not header.has("ISEDFIT_ID"):
        return {}
    mass = header.find_between(3, 13, "MSTAR_50", "MSTAR")
    return present(_photometry(header) | chabrier_mass(mass, header.find("MSTAR_ERR")))
