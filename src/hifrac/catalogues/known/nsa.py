"""The NASA-Sloan Atlas, versions 0.1.2 and 1.0.1, and the `nsa_*` copies in MaNGA and other catalogues.

Fluxes are nanomaggies in vectors of seven bands; masses and absolute magnitudes assume h = 1.
"""

import re

from hifrac.catalogues.conversions import InputTerms, at_our_h0, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known import offsets
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import ABSENT, Constant, Term, formula, log10, magnitude, magnitude_error, where, within
from hifrac.cosmology import HUBBLE_DISTANCE_MPC, luminosity_distance_mpc

VECTOR_BANDS = ("fuv", "nuv", "u", "g", "r", "i", "z")
_ATLAS_H0 = 100.0
_MARKS = ("NSAID", "IAUNAME", "ZDIST", "NMGY", "SERSIC_BA", "SERSIC_TH50", "SERSICFLUX", "PETROTH50", "ABSMAG")
_FLUXES = ("ELPETRO_FLUX", "SERSIC_FLUX", "PETRO_FLUX")
# Below this, the Atlas's flow model gives a better distance than the redshift does.
_FLOW_MODEL_BELOW_Z = 0.01


def _spellings(*names: str) -> list[str]:
    return [prefix + name for name in names for prefix in ("nsa_", "")]


def _band(header: Header, band: str, *names: str) -> Term:
    """One band of a vector column, or of the columns that it was split into."""
    index = VECTOR_BANDS.index(band)
    for name in _spellings(*names):
        vector = header.choose((name,), lambda n: header.cells(n, index) if header.holds_vectors(n) else None)
        numbered_from = 0 if header.has(f"{name}_0") else 1
        letters = [f"{name}_{band}", f"{name}_{band[0]}"]
        if term := vector or header.find(*letters, f"{name}_{index + numbered_from}"):
            return term
    return ABSENT


def _photometry(header: Header) -> InputTerms:
    inputs: InputTerms = {}
    if kind := next((kind for kind in _FLUXES if _band(header, "r", kind)), None):
        for band in VECTOR_BANDS:
            flux = within(_band(header, band, kind), above=0)
            inputs[f"mag_{band}"] = magnitude(flux)
            inputs[f"mag_{band}_err"] = magnitude_error(flux, within(_band(header, band, f"{kind}_IVAR")))
        inputs["ebv"] = within(_band(header, "r", "EXTINCTION")) / offsets.OLD_EXTINCTION_R_PER_EBV
    else:
        for band in VECTOR_BANDS[1:]:
            absolute = within(_band(header, band, "ELPETRO_ABSMAG", "SERSIC_ABSMAG", "ABSMAG"), -90, 0)
            inputs[f"absmag_{band}"] = at_our_h0(f"absmag_{band}", absolute, _ATLAS_H0)
    return inputs | measured_in("sdss", "nsa") if present(inputs) else {}


def assumed_h0(name: str) -> float | None:
    """For one of the Atlas's masses or absolute magnitudes that the user picks instead of our choice."""
    return _ATLAS_H0 if re.fullmatch(r"(?i)(nsa_)?(elpetro_|sersic_)?(mass|absmag(_\w)?)", name) else None


def nsa(header: Header) -> InputTerms:
    copied = any(name.lower().startswith(("nsa_elpetro", "nsa_sersic", "nsa_z", "nsa_mass")) for name in header.names)
    elliptical = any(name.lower().startswith("elpetro_") for name in header.names)
    if not (copied or elliptical or sum(map(header.has, _MARKS)) >= 2):
        return {}

    def positive(*names: str) -> Term:
        return within(header.find(*_spellings(*names)), above=0)

    mass = log10(positive("ELPETRO_MASS", "SERSIC_MASS", "MASS")) + offsets.MASS_SCALES_DEX["nsa"]
    axis_ratio = positive("ELPETRO_BA", "SERSIC_BA", "BA90")
    flow_z = positive("ZDIST")
    return present(
        {
            "redshift": within(header.find("nsa_z", "nsa_redshift") or header.find_between(-1, 1, "Z")) or flow_z,
            "distance_mpc": where(flow_z * HUBBLE_DISTANCE_MPC, flow_z, below=_FLOW_MODEL_BELOW_Z),
            "is_flow_distance": flow_z and Constant(1),
            **_photometry(header),
            "r50_arcsec": positive("PETRO_TH50", "ELPETRO_TH50_R"),
            "r90_arcsec": positive("PETRO_TH90", "ELPETRO_TH90_R"),
            "axis_ratio": axis_ratio,
            "log_mstar": at_our_h0("log_mstar", mass, _ATLAS_H0),
            "log_mstar_distance_mpc": formula(luminosity_distance_mpc, "D_L({})", flow_z),
        }
    )
