"""How a column that claims to be one of our inputs is read, whatever unit and H0 it has."""

import math
import re

import numpy as np

from hifrac.catalogues.header import NEARLY_ALL, Header
from hifrac.catalogues.hubble_types import HubbleTypes
from hifrac.catalogues.object_classes import classes_in
from hifrac.catalogues.quantities import INPUTS, MAGNITUDES
from hifrac.catalogues.terms import (
    ABSENT,
    Cells,
    Term,
    Unclear,
    apparent,
    exp10,
    first,
    formula,
    log10,
    logarithm_of,
    magnitude,
)
from hifrac.cosmology import HUBBLE_DISTANCE_MPC, distance_ratio, luminosity_distance_mpc
from hifrac.tables import units

InputTerms = dict[str, Term]


_LARGEST_LOG_MASS = 20


def at_our_h0(key: str, term: Term, h0: float) -> Term:
    """An input that assumed `h0`, for ours. Most do not depend on it."""
    quantity = INPUTS[key]
    if not quantity.distance_power:
        return term
    factor = distance_ratio(h0) ** quantity.distance_power
    if quantity.form == "linear":
        return term * factor
    return term + (1 if quantity.form == "logarithm" else -2.5) * math.log10(factor)


def declared_key(header: Header, key: str, name: str) -> str:
    """The input that a column really is, by its unit: `r50` in kpc is no angle, nor `z` in km/s a ratio."""
    declared = units.without_logarithm(units.without_little_h(header.unit(name))[0])
    if units.is_blank(declared):
        return key
    if re.fullmatch(r"(r[59]0|r50_major|d25)_arcsec(_err)?", key) and units.conversion_factor(declared, "kpc"):
        return key.replace("arcsec", "kpc")
    if re.fullmatch(r"(r[59]0|r50_major|d25)_kpc(_err)?", key) and units.conversion_factor(declared, "arcsec"):
        return key.replace("kpc", "arcsec")
    if key.startswith("redshift") and units.conversion_factor(declared, "km/s"):
        return key.replace("redshift", "cz_kms")
    return key


def _logarithm(header: Header, key: str, name: str, index: int | None) -> Term:
    """People label a logarithm with the unit of its argument, so a linear unit alone proves nothing."""
    cells = header.cells(name, index)
    declared, per_h = units.without_little_h(header.unit(name))
    unit = INPUTS[key].unit or ""
    named_log = bool(re.search(r"(?i)log|^lg", name))
    factor = (
        None if units.is_blank(declared) or units.is_logarithmic(declared) else units.conversion_factor(declared, unit)
    )
    if unit != "solMass":  # Only a mass shows by its size that it is linear.
        linear = factor is not None and not named_log
    else:
        large = header.mostly(cells, _LARGEST_LOG_MASS, math.inf, NEARLY_ALL)
        linear = (large and (factor is not None or not named_log)) or (factor or 1) != 1
    term = log10(cells * (factor or 1)) if linear else cells
    power = 2 if "2" in header.unit(name) else 1
    return term + power * math.log10(distance_ratio(100)) if per_h else term


def is_flux(header: Header, name: str) -> bool:
    return units.is_unit(header.unit(name)) and units.conversion_factor(header.unit(name), "nanomaggy") is not None


def with_logarithmic_errors(header: Header, inputs: InputTerms) -> InputTerms:
    """The error on a linear mass or a flux, in dex or magnitudes like the input that it became."""
    converted = {}
    for key, term in inputs.items():
        error = inputs.get(f"{key}_err")
        if isinstance(error, Cells) and (linear := logarithm_of(term)):
            same_unit = header.unit(error.name) == header.unit(linear.columns()[0]) != ""
            if same_unit or header.mostly(error, _LARGEST_LOG_MASS, math.inf):
                relative = error / header.cells(linear.columns()[0])
                converted[f"{key}_err"] = relative * ((2.5 if key in MAGNITUDES else 1) / math.log(10))
    return inputs | converted


def holds_logarithms(header: Header, name: str) -> bool:
    """For a size. Brackets alone are no sign, since people put them around any unit."""
    return bool(re.match("(?i)lo?g", name) or re.match(r"(?i)dex|lo?g|\[0\.1", header.unit(name)))


def read_as(header: Header, key: str, name: str, index: int | None = None) -> Term:
    """The column `name` as the input `key`, from whatever unit it declares."""
    if index is None and header.holds_vectors(name):
        return Unclear(f"{name} holds several values in each row", (f"{name}[0]",))
    if INPUTS[key].form == "class" and INPUTS[key].is_hi:
        return Cells(name) if index is None else Unclear("a flag needs a column of its own", ())
    if INPUTS[key].form == "class":
        return classes_in(header, name, name.lower(), is_chosen=True)
    if INPUTS[key].form == "angle" and index is None:
        return header.angle(name, hours_if_sexagesimal=key == "ra")
    if INPUTS[key].form == "logarithm":
        return _logarithm(header, key, name, index)
    if key in ("d25_arcsec", "d25_kpc") and holds_logarithms(header, name):
        # As in the RC3 and HyperLeda, unless it says otherwise.
        declared = units.without_logarithm(header.unit(name)) or ("0.1arcmin" if key == "d25_arcsec" else "kpc")
        if factor := units.conversion_factor(declared, key.removeprefix("d25_")):
            return exp10(header.cells(name, index)) * factor
    if key == "t_type" and index is None and header.is_text(name):
        return HubbleTypes(name, decimal_mark=header.cells(name).decimal_mark)
    if key in MAGNITUDES:
        if is_flux(header, name):
            return magnitude(header.converted(name, "nanomaggy", index))
        return apparent(header.cells(name, index))
    return header.converted(name, INPUTS[key].unit, index)


def find_input(header: Header, key: str, *aliases: str) -> Term:
    """The first of these columns that the table has, read as the input `key`."""
    if not header.has_any(*aliases):
        return ABSENT
    if INPUTS[key].form == "angle":
        return (header.find_ra if key == "ra" else header.find_dec)(*aliases)

    def read(name: str) -> Term | None:
        return read_as(header, key, name) if declared_key(header, key, name) == key else None

    return header.choose(aliases, read, INPUTS[key].tolerance)


def present(inputs: InputTerms) -> InputTerms:
    return {key: term for key, term in inputs.items() if term}


def luminosity_distance_from(hubble_mpc: Term) -> Term:
    """For a catalogue whose distances are cz / H0."""
    return formula(_luminosity_distance_mpc, "D_L({})", hubble_mpc)


def _luminosity_distance_mpc(hubble_mpc: np.ndarray) -> np.ndarray:
    return luminosity_distance_mpc(hubble_mpc / HUBBLE_DISTANCE_MPC)


def implied_by_hi_mass(distance_mpc: Term, redshift: Term) -> Term:
    """The luminosity distance at which a mass of 2.356e5 D² S, with no factor of 1 + z, is right."""
    return distance_mpc * (first(redshift, distance_mpc / HUBBLE_DISTANCE_MPC) + 1)
