"""MIGHTEE-HI's catalogues of COSMOS: Maksymowicz-Maciata et al. (2026), and Jarvis et al. (2025) beyond z = 0.25.

Magnitudes are AB and as observed, from HSC and VISTA. Masses and rates are fits to them, for a Chabrier function.
"""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import ab_band, chabrier_mass, unless
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Constant, first, formula, in_quadrature, log10, within
from hifrac.cosmology import luminosity_distance_mpc

_PLANCK_DISTANCE_RATIO = 1.03  # Planck 2018's luminosity distance over ours, at z = 0.3


def mightee(header: Header) -> InputTerms:
    if not header.has("z_HI", "log_M_stel") or not header.has_any("S_HI_Jy_Hz", "SNR_3D", "log_M_HI"):
        return {}
    inputs = measured_in("hsc", "mightee")
    for band in "grizyJHK":  # `m_Y` is VISTA's, and adds nothing to HSC's y.
        inputs |= ab_band(band.lower(), header.find_between(0, 35, f"m_{band}"), header.find(f"m_{band}_err"))
    return present(
        inputs
        | chabrier_mass(header.find("log_M_stel"), header.find("log_M_stel_err"))
        | {
            "redshift": first(within(header.find("z_spec"), above=0), header.find("z_HI")),
            "axis_ratio": unless(header.find("axis_ratio"), header.find("bad_ellipse_flag") or Constant(0)),
            "log_mstar_distance_mpc": header.find("D_L_Mpc"),
            "log_sfr": log10(header.find("sfr_M_sol_year")),
            "log_mhi": header.find("log_M_HI"),
            "log_mhi_err": header.find("log_M_HI_err"),
            "log_mhi_distance_mpc": header.find("D_L_Mpc"),
        }
    )


def mightee_distant(header: Header) -> InputTerms:
    if not header.has("logMstar_noFarIR", "line_flux_JyHz"):
        return {}
    stellar = (
        first(header.find(f"logMstar_withFarIR{end}"), header.find(f"logMstar_noFarIR{end}")) for end in ("", "_err")
    )
    their_mpc = formula(luminosity_distance_mpc, "D_L({})", header.find("z")) * _PLANCK_DISTANCE_RATIO
    return present(
        {
            **chabrier_mass(*stellar),
            "redshift": header.find("z"),
            "inclination_deg": header.find("incl_deg"),
            "log_mstar_distance_mpc": their_mpc,
            "log_sfr": log10(first(header.find("SFR_withFarIR"), header.find("SFR_noFarIR"))),
            # One detection has two counterparts, and belongs to the first.
            "log_mhi": unless(header.find("logMHI"), header.find("shared_with_11a") or Constant(0)),
            "log_mhi_err": in_quadrature(header.find("logMHI_err_SNRa"), header.find("logMHI_err_syst")),
            "log_mhi_distance_mpc": their_mpc,
        }
    )
