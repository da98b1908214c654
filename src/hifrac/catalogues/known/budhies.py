"""BUDHIES (Gogate et al. 2020): HI detections at z ≈ 0.2, with Vega B and R magnitudes."""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import LN_10
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import log10

_ROUNDING_MAG = 0.03  # of steps of 0.1


def budhies(header: Header) -> InputTerms:
    if not header.has("mhi_1e9msun", "z_hi", "profile_type"):
        return {}
    inputs, mass = measured_in("johnson"), header.find("mhi_1e9msun")
    for band in "br":
        inputs[f"mag_{band}"] = header.find(f"{band}mag")
        inputs[f"mag_{band}_err"] = header.find(f"{band}mag") * 0 + _ROUNDING_MAG
    return present(
        inputs
        | {
            "redshift": header.find("z_hi"),
            "log_mhi": log10(mass) + 9,
            "log_mhi_err": header.find("e_mhi") / mass / LN_10,
            "log_mhi_distance_mpc": header.find("dlum_mpc"),
        }
    )
