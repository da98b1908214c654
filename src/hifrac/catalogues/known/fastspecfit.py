"""DESI's FastSpecFit catalogues, after the data model in its `doc/fastspec.rst`.

Fluxes have the Legacy Surveys' names, but are corrected for extinction. Masses and rates are for h = 1 and Chabrier.
"""

import re

from hifrac.catalogues.conversions import InputTerms, at_our_h0, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets
from hifrac.catalogues.known.legacy import legacy_photometry
from hifrac.catalogues.known.parts import dereddened
from hifrac.catalogues.terms import log10, within

_OWN_NAMES = re.compile(r"(?i)(ABSMAG|KCORR)(\d\d)_(SDSS|DECAM)_[UGRIZ]|FLUX_SYNTH_\w+|Z_RR|RCHI2_PHOT")
_ITS_H0 = 100.0


def fastspecfit(header: Header) -> InputTerms:
    is_its_table = any(map(_OWN_NAMES.fullmatch, header.names))
    # With its mass and rate alone, it was joined to other photometry.
    if not (is_its_table or {"TARGETID", "LOGMSTAR", "SFR"} <= {name.upper() for name in header.names}):
        return {}
    stellar = {
        "log_mstar": within(header.find("LOGMSTAR"), above=0),
        "log_sfr": log10(within(header.find("SFR"), above=0)),
    }
    chabrier = offsets.MASS_SCALES_DEX["chabrier"]
    inputs = {key: at_our_h0(key, term, _ITS_H0) + chabrier for key, term in stellar.items()}
    if is_its_table:
        inputs |= dereddened(legacy_photometry(header))
    return present(inputs)
