"""Tables 1 and 2 of the Local Volume catalogue (Karachentsev et al. 2013), after their own notes."""

import numpy as np

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.derived import DISC_THICKNESS, disc_axis_ratio
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import hi_from_magnitude, marked, redshift_from, unless, with_limits
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import ABSENT, Constant, Term, first, formula, within
from hifrac.tables import units

# D25 over the Holmberg diameter, and its relative scatter, among the galaxies that HyperLeda has too.
_D25_PER_HOLMBERG, _D25_SCATTER = 0.83, 0.27
_A_B_PER_EBV = 4.315  # Schlegel et al. 1998
_HI_CLOUD = 11  # a TType
_PRECISE_METHODS, _PRECISE_ERROR, _ROUGH_ERROR = "^(TRGB|Cep|geom|SN|RR|HB|CMD)", 0.05, 0.2
_DWARF_ABSMAG_B, _DWARF_THICKNESS = -17, 0.42


def _diameter(header: Header, unit: str, key: str, scale: float) -> InputTerms:
    """Both tables have an `a26`, which only its unit tells apart in a join."""

    def read(name: str) -> Term:
        fits = units.is_blank(header.unit(name)) or units.conversion_factor(header.unit(name), unit)
        return header.converted(name, unit) if fits else ABSENT

    d25 = within(header.choose(("a26",), read), above=0) * (scale * _D25_PER_HOLMBERG)
    return {key: d25, f"{key}_err": d25 * _D25_SCATTER}


def _observed(header: Header) -> InputTerms:
    redshift, distance = redshift_from(header, "RVel", "HRV"), header.find("Dis", "Dist", unit="Mpc")
    relative_error = marked(header, "f_Dis", _PRECISE_METHODS) * (_PRECISE_ERROR - _ROUGH_ERROR) + _ROUGH_ERROR
    hi = hi_from_magnitude(header.find("21mag", "HImag"), distance, redshift)
    has_one_extinction = len(header.called("AB")) == 1  # Table 2's is the galaxy's own dust.
    return {
        **_diameter(header, "arcmin", "d25_arcsec", 60),
        **with_limits(hi, marked(header, "l_21mag" if header.has("21mag") else "l_HImag", ">")),
        "redshift": redshift,
        "distance_mpc": distance,
        "distance_mpc_err": distance * relative_error,
        "mag_fuv": unless(header.find("FUVmag", "FUV"), marked(header, "l_FUVmag", ">")),
        "mag_b": header.find_between(0, 35, "Bmag"),
        # A starred K is only B and the type over again.
        "mag_k": unless(header.find("Kmag"), marked(header, "f_Kmag", r"\*")),
        "ebv": header.find("AB") / _A_B_PER_EBV if has_one_extinction else ABSENT,
        "axis_ratio": header.find("b/a"),
        "t_type": within(header.find("TType", "TT"), below=_HI_CLOUD),
    }


def _axis_ratio(inclination_deg: np.ndarray, absmag_b: np.ndarray) -> np.ndarray:
    """The catalogue takes dwarfs to be thick."""
    thickness = np.where(absmag_b > _DWARF_ABSMAG_B, _DWARF_THICKNESS, DISC_THICKNESS)
    return disc_axis_ratio(inclination_deg, thickness)


def _derived(header: Header) -> InputTerms:
    """`logKLum` is not read, since nothing here says where it comes from B."""
    absmag_b = header.find_between(-30, 0, "BMag") + first(header.find("AB"), Constant(0))
    return {
        **_diameter(header, "kpc", "d25_kpc", 1),
        "absmag_b": absmag_b,
        "axis_ratio": formula(_axis_ratio, "b/a({})", header.find("inc"), absmag_b),
    }


def local_volume(header: Header) -> InputTerms:
    if not header.has("a26", "Bmag"):
        return {}
    if header.has_any("21mag", "f_Kmag", "Tdw1", "f_Dis", "TType"):
        return present(measured_in("sdss", "lvg") | _observed(header))
    return present(measured_in("sdss", "lvg") | _derived(header)) if header.has_any("SBB", "Theta1", "logM26") else {}
