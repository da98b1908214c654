"""The Extended Virgo Cluster Catalog (Kim et al. 2014). Its SExtractor magnitudes are not dereddened."""

import numpy as np

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import redshift_from
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import apparent, first, formula

# The last digit of a disc's code: S0, Sa, Sb, Sc, Sd, Sm, and two that name no stage.
_DISC_T_TYPES = (-2, 1, 3, 5, 7, 9)


def _t_type(code: np.ndarray) -> np.ndarray:
    """The hundreds are 1 for an elliptical, 2 for a disc, 3 for an irregular, and 4 for a dE (40x) or a dS0 (41x)."""
    family = code // 100
    discs = [(family == 2) & (code % 10 == stage) for stage in range(len(_DISC_T_TYPES))]
    kinds = [(family == 1) | (code // 10 == 40), family == 4, family == 3, *discs]
    return np.select(kinds, [-5, -2, 10, *_DISC_T_TYPES], np.nan)


def evcc(header: Header) -> InputTerms:
    if not (header.has("EVCC") and header.has_any("cz2", "MmI", "MTyp1", "TT1")):
        return {}
    inputs = {
        **measured_in("sdss"),
        "redshift": first(redshift_from(header, "cz"), redshift_from(header, "cz2")),  # SDSS's, or else NED's
        "r50_arcsec": header.find("R50", unit="arcsec"),
        "t_type": formula(_t_type, "T({})", header.find("TT1")),
    }
    for band in "ugriz":
        inputs[f"mag_{band}"] = apparent(header.find(f"{band}mag"))
        inputs[f"mag_{band}_err"] = header.find(f"e_{band}mag")
    return present(inputs)
