"""HyperLeda's mean parameters (Makarov et al. 2014), after the pages at leda.univ-lyon1.fr/leda/param/.

Its corrected magnitudes are cleared of the galaxy's own dust too, and `m21c` of self-absorption. Both are undone.
"""

import numpy as np

from hifrac.catalogues.conversions import InputTerms, find_input, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import LN_10, hi_from_magnitude, redshift_from
from hifrac.catalogues.quantities import PHOTOMETRY
from hifrac.catalogues.systems import JOHNSON, SDSS, measured_in
from hifrac.catalogues.terms import (
    ABSENT,
    Constant,
    Term,
    exp10,
    first,
    formula,
    in_quadrature,
    labelled,
    where,
    within,
)
from hifrac.cosmology import H0, LIGHT_SPEED_KMS

_MARKS = ("objname", "al2000", "logd25", "logr25", "logdc", "modbest", "mod0", "m21c", "btc", "itc", "bvtc", "vopt")
_TYPICAL_T, _TYPICAL_LOG_R25, _TYPICAL_INCLINATION_DEG = 5.0, 0.25, 60.0
_UNKNOWN_DUST_MAG, _REDONE_DUST_MAG = 0.3, 0.05
_HI_OPTICAL_DEPTH, _STEEPEST_DEG = 0.031, 89  # Heidmann et al. 1972
_HI_ERROR_DEX = 0.1  # Paturel et al. 2003
_PECULIAR_KMS, _WORST_MODULUS_MAG = 300, 0.5
_SDSS_LESS_COUSINS_I_MAG = 0.45


def _internal_dust_mag(t: np.ndarray, log_r25: np.ndarray) -> np.ndarray:
    """`ai`, after Bottinelli et al. (1995)."""
    bulge = np.minimum(0.754 * 10 ** (-0.2 * t), 1)
    diameter_slope = np.where(t < 0, 0.12 - 0.007 * t, 0.094)
    return -2.5 * np.log10(bulge + (1 - bulge) * 10 ** (log_r25 * (0.08 * (1 + 0.2 / diameter_slope) - 1)))


def _log_r25(inclination_deg: np.ndarray, t: np.ndarray) -> np.ndarray:
    """`incl` assumes a thickness that depends on the type."""
    thickness = 10 ** -np.where(t > 7, 0.38, 0.43 + 0.053 * t)
    return -0.5 * np.log10(1 - (1 - thickness**2) * np.sin(np.radians(inclination_deg)) ** 2)


def _self_absorption_mag(inclination_deg: np.ndarray) -> np.ndarray:
    depth = _HI_OPTICAL_DEPTH / np.cos(np.radians(np.minimum(inclination_deg, _STEEPEST_DEG)))
    return 2.5 * np.log10(depth / -np.expm1(-depth))


def _flow_error_mag(modulus: np.ndarray) -> np.ndarray:
    return np.minimum(5 / LN_10 * _PECULIAR_KMS / (H0 * 10 ** (modulus / 5 - 5)), _WORST_MODULUS_MAG)


def _observed(header: Header, name: str) -> Term:
    return header.find_between(3, 35, name)


def _error(header: Header, name: str) -> Term:
    return header.find(f"e_{name}", f"{name}_err")


def _u_and_i(header: Header) -> InputTerms:
    """`ut` and `it` are SDSS's AB magnitudes within that survey, Vega ones outside it, and a blend where both exist.

    A `ut` with no U−B behind it shows SDSS, and no `ut` at all shows Cousins I. With no column of U−B, nothing
    tells which a `ut` is.
    """
    u, i = (term if header.suits(term, 3, 35) else ABSENT for term in map(header.find, ("ut", "it")))
    if not (u and header.has_any("ubtc", "ube")):
        return {"mag_i": i, "mag_i_err": i and in_quadrature(_error(header, "it"), _SDSS_LESS_COUSINS_I_MAG)}
    is_blend = first((header.find("ubtc", "ube") + u) * 0 + 1, Constant(0))
    return {
        PHOTOMETRY: labelled(first(u * 0 + SDSS, JOHNSON), "sdss where there is a ut, else johnson"),
        "mag_u": labelled(where(u, is_blend, below=1), "ut"),
        "mag_u_err": _error(header, "ut"),
        "mag_i": labelled(where(i, is_blend, below=1), "it"),
        "mag_i_err": _error(header, "it"),
    }


def _photometry(header: Header, t: Term, log_r25: Term) -> InputTerms:
    inputs = measured_in("johnson", "hyperleda") | _u_and_i(header)
    for band in "bvk":
        inputs |= {f"mag_{band}": _observed(header, f"{band}t"), f"mag_{band}_err": _error(header, f"{band}t")}
    if inputs["mag_b"]:
        return inputs
    shape = first(t, Constant(_TYPICAL_T)), first(log_r25, Constant(_TYPICAL_LOG_R25))
    dust = header.find("ai") or formula(_internal_dust_mag, "dust({}, {})", *shape)
    doubt = first((header.find("ai") or t + log_r25) * 0 + _REDONE_DUST_MAG, Constant(_UNKNOWN_DUST_MAG))
    if not inputs["mag_v"]:
        # A_B is about four times E(B−V).
        inputs |= {"b_v": header.find("bvtc") + dust / 4, "b_v_err": in_quadrature(doubt / 4, _REDONE_DUST_MAG)}
    if not (corrected := _observed(header, "btc")):
        return inputs | {"absmag_b": header.find("mabs") + dust, "absmag_b_err": doubt}
    error = in_quadrature(_error(header, "bt"), doubt)
    return inputs | {"mag_b": corrected + dust, "mag_b_err": error, "ext_b": Constant(0)}


def _hi(header: Header, place: InputTerms) -> InputTerms:
    inclination = first(header.find("incl"), Constant(_TYPICAL_INCLINATION_DEG))
    undone = header.find("m21c") + formula(_self_absorption_mag, "self-absorption({})", inclination)
    from_redshift = within(place["redshift"], above=1e-3) * (LIGHT_SPEED_KMS / H0)
    hi = hi_from_magnitude(first(_observed(header, "m21"), undone), from_redshift, place["redshift"])
    return hi | {"log_mhi_err": hi["log_mhi"] * 0 + first(_error(header, "m21") * 0.4, Constant(_HI_ERROR_DEX))}


def hyperleda(header: Header) -> InputTerms:
    if not header.has_any("bt", "btc", "mabs") or not header.has_any(*_MARKS):
        return {}
    if not (_observed(header, "bt") or header.has_any("btc", "mabs")) or sum(map(header.has, {*_MARKS, "bt"})) < 2:
        return {}
    t = find_input(header, "t_type", "t") or find_input(header, "t_type", "type")
    t = t if header.suits(t, -6.5, 11) else ABSENT
    log_r25 = header.find("logr25") or formula(
        _log_r25, "logr25({}, {})", header.find("incl"), first(t, Constant(_TYPICAL_T))
    )
    d25, axis_ratio = exp10(header.find("logd25")) * 6, exp10(log_r25 * -1)
    # `mabs` is `btc` less `modbest`.
    modulus = within(header.find("modbest") or header.find("mod0") or header.find("btc") - header.find("mabs"), 15)
    stated_error = header.find("e_modbest") or header.find("e_mod0")
    place = {
        "redshift": ABSENT if _observed(header, "v") else redshift_from(header, "v", "hyperleda_v_helio"),
        "distance_modulus": modulus,
        "is_flow_distance": modulus and first(within(header.find("mod0"), 15) * 0, Constant(1)),
        "distance_modulus_err": stated_error or formula(_flow_error_mag, "flow error({})", modulus),
    }
    return present(
        {
            **place,
            **_photometry(header, t, log_r25),
            **_hi(header, place),
            "d25_arcsec": d25,
            "d25_arcsec_err": _error(header, "logd25") * d25 * LN_10,
            "axis_ratio": axis_ratio,
            "axis_ratio_err": _error(header, "logr25") * axis_ratio * LN_10,
            "t_type": t,
            "t_type_err": _error(header, "t"),
        }
    )
