"""Diameters, major axes and morphological types, under the names that people give them."""

import math
import shlex

from hifrac.catalogues.common import error_names
from hifrac.catalogues.conversions import InputTerms, declared_key, find_input, holds_logarithms, present, read_as
from hifrac.catalogues.derived import distance_of, redshift_of
from hifrac.catalogues.header import NEARLY_ALL, Header
from hifrac.catalogues.quantities import QUANTITIES
from hifrac.catalogues.terms import ABSENT, Matching, Term, exp10, first, formula, log10
from hifrac.cosmology import kpc_per_arcsec, luminosity_distance_mpc
from hifrac.galaxies.bands import BANDS
from hifrac.tables import units

_DIAMETERS = ("d25", "logd25", "lgd25")
_MAJOR_RADII = ("r50_maj", "sma50", "r_sma50", "a50", "re_maj", "re_major", "reff_maj", "reff_major", "sersic_th50")
_TYPES = ("t_type", "morph_type", "morphology", "morph", "hubble_type", "hubble", "mtype", "type")
_SPIRAL_STAGE = r"^(\(.*\))?S(A|B|AB)?(\(.*\))?(0|[a-dm])"
# B + 2.5 log(π D25² / 4), in mag per square arcsecond, for most galaxies at any inclination.
_BRIGHTNESS_IN_D25 = (22.3, 25.6)
_MOST = 0.6


def _with_error(header: Header, key: str, name: str) -> InputTerms:
    key = declared_key(header, key, name)
    term, errors = read_as(header, key, name), error_names(name, units.split_unit(name)[0])
    # An error with no unit of its own has its column's, and that of a logarithm is relative.
    error = header.choose(errors, lambda n: header.cells(n) if header.unit(n) in ("", header.unit(name)) else None)
    relative = error * math.log(10) if holds_logarithms(header, name) else error / header.cells(name)
    return present({key: term, f"{key}_err": relative * term})


def _diameter(header: Header, name: str, inputs: InputTerms) -> InputTerms:
    """With no unit, only the surface brightness can tell arcminutes from arcseconds or kpc."""
    if not units.is_blank(header.unit(name)):
        return _with_error(header, "d25_arcsec", name)
    band = next((band for band in "bgvrizk" if f"mag_{band}" in inputs), "b")
    mag_b = inputs.get(f"mag_{band}", ABSENT) + (BANDS["b"].typical_minus_r - BANDS[band].typical_minus_r)
    # VizieR's RC3 has the logarithms as D25 and R25.
    is_logarithm = holds_logarithms(header, name) or header.mostly(header.find("R25"), -1e-3, 1.2, NEARLY_ALL)
    size = exp10(header.cells(name)) if is_logarithm else header.cells(name)
    distance = first(distance_of(inputs), formula(luminosity_distance_mpc, "{}", redshift_of(inputs)))
    arcsec = {"arcmin": size * 60, "arcsec": size, "kpc": size / formula(kpc_per_arcsec, "{}", distance, 0)}

    def fits(diameter: Term) -> bool:
        return header.mostly(mag_b + log10(diameter) * 5 + 2.5 * math.log10(math.pi / 4), *_BRIGHTNESS_IN_D25, _MOST)

    if is_logarithm and (not mag_b or fits(size * 6)):
        fitting = ["0.1arcmin"]  # as in the RC3 and HyperLeda
    else:
        fitting = [unit for unit, diameter in arcsec.items() if fits(diameter)]
    if len(fitting) != 1:
        return {}
    header.declare(name, f"dex({fitting[0]})" if is_logarithm else fitting[0])
    found = _with_error(header, "d25_arcsec", name)
    header.declare(name, "")
    return found


def unread_diameters(header: Header, inputs: InputTerms) -> list[str]:
    """Advice for a diameter whose unit the table does not show."""
    if QUANTITIES["d25_arcsec"].is_given_by(inputs):
        return []
    return [
        f"Not read, since it could be in arcmin, arcsec or kpc: {name}. "
        f"Declare which, as in --column {shlex.quote(f'd25={name} [arcmin]')}"
        for alias in _DIAMETERS
        for name in header.called(alias)
    ][:1]


def _type(header: Header, inputs: InputTerms) -> Term:
    def if_words(name: str) -> Term:
        """Some must be stages of spirals, since E, I and Ib mean other things too."""
        if not header.is_text(name) or not header.has_values(Matching(name, pattern=_SPIRAL_STAGE), above=0):
            return ABSENT
        return read_as(header, "t_type", name)

    def if_stages(name: str) -> Term:
        term = read_as(header, "t_type", name)
        test = header.mostly if header.is_text(name) or name in header.called("T") else header.suits
        return term if test(term, *QUANTITIES["t_type"].possible, NEARLY_ALL) else ABSENT

    # A bare T is a type only among the other columns of such catalogues.
    bare = ("T",) if inputs.keys() & {"mag_b", "absmag_b", "d25_arcsec", "d25_kpc"} else ()
    term = header.choose(("t_type", "t_leda", "t_rc3", *bare), if_stages) or header.choose(_TYPES, if_words)
    return term if term.columns() else ABSENT


def further_shapes(header: Header, inputs: InputTerms) -> InputTerms:
    """Those that `inputs` lack."""
    found: InputTerms = {}
    if header.has_any(*_DIAMETERS) and not QUANTITIES["d25_arcsec"].is_given_by(inputs):
        readings = (_diameter(header, name, inputs) for alias in _DIAMETERS for name in header.called(alias))
        found |= next(filter(None, readings), {})
    if header.has_any(*_MAJOR_RADII) and not QUANTITIES["r50_major_arcsec"].is_given_by(inputs):
        radii = (
            _with_error(header, "r50_major_arcsec", name) for alias in _MAJOR_RADII for name in header.called(alias)
        )
        found |= next((radius for radius in radii if all(term.columns() for term in radius.values())), {})
    if header.has_any("logr25") and not QUANTITIES["axis_ratio"].is_given_by(inputs):
        found["axis_ratio"] = exp10(header.find_between(-1e-3, 1.5, "logr25") * -1)
    if (
        header.has_any(*_TYPES, "t_leda", "t_rc3", "T")
        and "t_type" not in inputs
        and (t := _type(header, inputs | found))
    ):
        found |= {"t_type": t, "t_type_err": find_input(header, "t_type_err", *error_names(t.columns()[0]))}
    return present(found)
