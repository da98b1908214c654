"""The GALEX-SDSS-WISE Legacy Catalog (Salim et al. 2016), whose masses are on a scale of their own."""

from hifrac.catalogues.conversions import InputTerms, find_input, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets


def gswlc(header: Header) -> InputTerms:
    if not header.has("LOGSFRSED"):
        return {}
    return present({"log_mstar": find_input(header, "log_mstar", "LOGMSTAR") + offsets.MASS_SCALES_DEX["gswlc"]})
