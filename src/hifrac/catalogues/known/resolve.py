"""RESOLVE (Eckert et al. 2015; Stark et al. 2016) and its sister survey ECO (Moffett et al. 2015).

`logmgas` is partly estimated from colours, so it is never read.
"""

import numpy as np

from hifrac.catalogues.conversions import InputTerms, implied_by_hi_mass, luminosity_distance_from, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Constant, Term, first, formula, labelled, log10, where, within
from hifrac.cosmology import H0, LIGHT_SPEED_KMS
from hifrac.tables.angles import cosine_between

# The surveys' `cz` adds 300 km/s towards l = 90°, b = 0° to the heliocentric velocity.
_LOCAL_GROUP_KMS = 300.0
_APEX_RA_DEG, _APEX_DEC_DEG = 318.004, 48.330


def _heliocentric(cz_kms: np.ndarray, ra_deg: np.ndarray, dec_deg: np.ndarray) -> np.ndarray:
    return cz_kms - _LOCAL_GROUP_KMS * cosine_between(ra_deg, dec_deg, _APEX_RA_DEG, _APEX_DEC_DEG)


def _positive(header: Header, *names: str) -> Term:
    """Missing values are 0 or −99.9, and a doubtful one starts with `*`: all are absent."""
    return within(header.find(*names), above=0)


def _shared(header: Header) -> InputTerms:
    ra, dec, cz = header.find_ra("radeg"), header.find_dec("dedeg"), header.find("cz", unit="km/s")
    velocity = header.find("czhel", unit="km/s") or formula(_heliocentric, "heliocentric({})", cz, ra, dec) or cz
    axis_ratio = _positive(header, "axialratio", "b/a", "b_a")
    flattening = first(axis_ratio, Constant(offsets.TYPICAL_AXIS_RATIO))
    log_mstar = _positive(header, "logmstar")
    radii = {
        f"{name}_arcsec": _positive(header, name) * factor * formula(np.power, "{}^{}", flattening, Constant(power))
        for name, (factor, power) in offsets.MAJOR_TO_PETROSIAN.items()
    }
    return {
        **radii,
        "ra": ra,
        "dec": dec,
        "redshift": velocity / LIGHT_SPEED_KMS,
        "axis_ratio": axis_ratio,
        "log_mstar_distance_mpc": cz / H0,
        "log_mstar": log_mstar,
        "log_mstar_offset_dex": log_mstar and Constant(offsets.MASS_SCALES_DEX["resolve"]),
    }


def _hi(header: Header, redshift: Term) -> InputTerms:
    measured, deconfused = _positive(header, "mhidet"), _positive(header, "mhi_corr")
    deconfused = where(where(deconfused, header.find("confused"), above=0), measured, above=0)
    mass = labelled(first(deconfused, measured), "mhi_corr where confused, else mhidet" if deconfused else "mhidet")
    spread = formula(np.hypot, "hypot({}, {})", header.find("emhi_corr_rand"), header.find("emhi_corr_sys"))
    error = first(where(within(spread, above=0), deconfused, above=0), _positive(header, "e_mhidet"))
    if not mass:
        return {}
    return {
        "log_mhi": log10(mass),
        "log_mhi_err": error / mass / float(np.log(10)),
        "log_mhi_limit": log10(_positive(header, "mhilim")),
        "log_mhi_distance_mpc": implied_by_hi_mass(header.find("cz", unit="km/s") / H0, redshift),
    }


def resolve(header: Header) -> InputTerms:
    marks = ("RESOLVEid", "czhel", "mhidet", "mhilim", "modelur", "modelgr", "logmgas", "extnuv", "fl_insample")
    if sum(map(header.has, marks)) < 2 or not any(map(header.has, ("radeg", "rmag", "mhidet"))):
        return {}
    inputs = _shared(header)
    inputs |= _hi(header, inputs["redshift"])
    # Its absolute magnitudes show that its optical quantities, unlike ECO's, use the luminosity distance.
    inputs["log_mstar_distance_mpc"] = luminosity_distance_from(inputs["log_mstar_distance_mpc"])
    for band in ("nuv", *"ugriz"):
        inputs[f"mag_{band}"] = within(header.find_between(-1, 35, f"{band}mag"), above=0)
        inputs[f"mag_{band}_err"] = _positive(header, f"e_{band}mag")
    inputs["ebv"] = _positive(header, "extr") / offsets.OLD_EXTINCTION_R_PER_EBV
    if not inputs["mag_r"]:
        inputs["absmag_r"] = within(header.find("absrmag"), below=0)
    return present(inputs | measured_in("sdss", "resolve"))


def eco(header: Header) -> InputTerms:
    if not header.has("modelu_rcorr", "absrmag") or resolve(header):
        return {}
    u_r = within(header.find("modelu_rcorr"), above=-90)
    absmag_r = within(header.find("absrmag"), -90, 0)
    # As an apparent magnitude, so that it follows our distance and not the survey's.
    modulus = log10(header.find("cz", unit="km/s") / H0) * 5 + 25
    return present(
        {
            **_shared(header),
            **({"mag_r": absmag_r + modulus, "ext_r": modulus * 0} if modulus else {"absmag_r": absmag_r}),
            **measured_in("sdss", "eco"),
            "u_r": (u_r - offsets.ECO_U_R_INTERCEPT) / offsets.ECO_U_R_SLOPE,
            "u_r_err": u_r * 0 + offsets.ECO_U_R_SCATTER / offsets.ECO_U_R_SLOPE,
        }
    )
