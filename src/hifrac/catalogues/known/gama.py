"""GAMA's KiDS and VIKING photometry (Bellstedt et al. 2020), and its stellar masses (Taylor et al. 2011).

Fluxes are in janskys, and corrected for Galactic extinction. The VST's filters are taken as SDSS's.
"""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import chabrier_mass, dereddened, flux_band
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Constant, first, labelled, log10, within
from hifrac.galaxies.bands import LUMINOSITY_BANDS
from hifrac.tables.units import NANOMAGGIES_PER_JY

_BANDS = ("fuv", "nuv", *"ugrizjhk", "w1", "w2")
_SOUND_FLUXSCALE = (0.3, 10)  # Beyond this, the two measurements are not of one object.


def _photometry(header: Header) -> InputTerms:
    inputs = measured_in("sdss")
    for band in _BANDS:
        flux, error = (header.find(f"{start}_{band}t", unit="Jy") for start in ("flux", "flux_err"))
        inputs |= flux_band(band, flux, error, NANOMAGGIES_PER_JY)
    shape = {"r50_major_arcsec": within(header.find("R50", unit="arcsec"), 0), "axis_ratio": header.find("axrat")}
    return dereddened(inputs) | shape


def _masses(header: Header, has_fluxes: bool) -> InputTerms:
    """Older fits are to the light within an aperture, and `fluxscale` takes them to the whole galaxy."""
    fluxscale = within(header.find("fluxscale"), *_SOUND_FLUXSCALE)
    to_total = labelled(first(log10(fluxscale), Constant(0)), "log10(fluxscale)") if fluxscale else 0
    inputs = chabrier_mass(within(header.find("logmstar"), above=0) + to_total, header.find("dellogmstar"))
    for name in (
        (*header.called("uminusr"), *header.called("gminusi")) if has_fluxes or not header.has("absmag_r") else ()
    ):
        header.hide(name)  # They are the fit's, in the rest frame, and would be taken as observed.
    for band in [] if has_fluxes else LUMINOSITY_BANDS:
        if band in "ugriz":
            inputs[f"absmag_{band}"] = within(header.find(f"absmag_{band}"), -90, 0) - to_total * 2.5
    return inputs


def gama(header: Header) -> InputTerms:
    if not header.has_any("flux_rt", "fluxscale", "dellogmstar"):
        return {}
    inputs = _photometry(header) if header.has("flux_rt") else {}
    if header.has("logmstar"):
        inputs |= _masses(header, has_fluxes=bool(inputs))
    position = {"ra": header.find_ra("RAcen"), "dec": header.find_dec("Deccen")} if inputs else {}
    return present(inputs | position)
