"""ALFALFA's catalogues: α.100 (Haynes et al. 2018), α.40 (2011) and ALFALFA-SDSS (Durbala et al. 2020)."""

import math

import numpy as np

from hifrac.catalogues.conversions import InputTerms, implied_by_hi_mass, luminosity_distance_from, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets
from hifrac.catalogues.known.parts import redshift_from
from hifrac.catalogues.terms import Constant, Term, apparent, first, formula, labelled, log10, where, within


def _distances(header: Header, *velocity_names: str) -> InputTerms:
    return {
        "redshift": redshift_from(header, *velocity_names),
        "distance_mpc": luminosity_distance_from(header.find("Dist", unit="Mpc")),
        "distance_mpc_err": header.find("e_Dist", "sigDist", unit="Mpc"),
    }


def _hi(header: Header, place: InputTerms) -> InputTerms:
    if not (mass := header.find("logMHI", "logMH")):
        return {}
    return {
        "log_mhi": mass,
        "log_mhi_err": header.find("e_logMHI", "siglogMH"),
        "log_mhi_distance_mpc": implied_by_hi_mass(header.find("Dist", unit="Mpc"), place["redshift"]),
    }


def alpha100(header: Header) -> InputTerms:
    if not (header.has("HIflux", "W50") and (header.has("AGCNr") or header.has("AGC"))):
        return {}
    ra, dec = header.find_ra("RAdeg_OC", "RAO"), header.find_dec("DECdeg_OC", "DEO")
    place = _distances(header, "Vhelio", "Vhel")
    # A source with no optical counterpart has it at (0, 0), and takes the HI centroid.
    from_origin = formula(np.hypot, "counterpart", ra, dec)
    return present(
        {
            "ra": first(where(ra, from_origin, above=0), header.find_ra("RAdeg_HI", "RAJ2000")),
            "dec": first(where(dec, from_origin, above=0), header.find_dec("DECdeg_HI", "DEJ2000")),
            **place,
            **_hi(header, place),
        }
    )


def alpha40(header: Header) -> InputTerms:
    if not header.has("rmodelmag", "uminusr"):
        return {}
    mag_r = apparent(header.find("rmodelmag"))
    return present({"redshift": header.find("z_sdss"), "mag_r": mag_r, "mag_u": mag_r + header.find("uminusr")})


def _without_dust_correction(header: Header) -> tuple[Term, Term]:
    """M_i and g−i. The catalogue removed γ log(a/b) of the galaxy's own dust from each band."""
    typical = Constant(-math.log10(offsets.TYPICAL_AXIS_RATIO))
    measured = log10(within(header.find("b/a"), above=0)) * -1
    log_a_over_b = labelled(first(measured, typical), "log10(a/b)") if measured else typical
    slope_g, slope_i = header.find("Ag"), header.find("Ai")
    return (
        header.find_between(-30, 0, "iMAG") + slope_i * log_a_over_b,
        header.find("g-i") + (slope_g - slope_i) * log_a_over_b,
    )


def alfalfa_sdss(header: Header) -> InputTerms:
    """Table 1, table 2 or the two joined."""
    if not (header.has("gext", "iext", "RVel") or header.has("logMsT")):
        return {}
    (absmag_i, g_i), place = _without_dust_correction(header), _distances(header, "RVel")
    their_mpc, log_mstar = header.find("Dist", unit="Mpc"), header.find("logMsT")
    if their_mpc:
        absmag_i -= labelled(first(log10(place["distance_mpc"] / their_mpc) * 5, Constant(0)), "5 log10(D_L / Dist)")
    mag_i = header.find_between(0, 35, "imag")
    # The two errors differ only in case, so each is taken by its exact name.
    errors = {name: header.cells(name) for name in ("e_imag", "e_iMAG") if name in header.names}
    return present(
        {
            **place,
            **_hi(header, place),
            "mag_i": mag_i,
            **({"mag_i_err": errors["e_imag"]} if mag_i and "e_imag" in errors else {}),
            "ext_g": header.find("gext"),
            "ext_i": header.find("iext"),
            "absmag_i": absmag_i,
            **({"absmag_i_err": errors["e_iMAG"]} if absmag_i and "e_iMAG" in errors else {}),
            "g_i": g_i,
            "g_i_err": header.find("e_g-i"),
            "axis_ratio": header.find("b/a"),
            "axis_ratio_err": header.find("e_b/a"),
            "log_mstar": log_mstar,
            "log_mstar_distance_mpc": their_mpc,
            "log_mstar_offset_dex": log_mstar and Constant(offsets.MASS_SCALES_DEX["taylor"]),
            "log_mstar_err": header.find("e_logMsT"),
            "log_sfr": first(header.find("logSFRG"), header.find("logSFR22")) + offsets.DURBALA_LOG_SFR,
        }
    )
