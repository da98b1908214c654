"""The user's say in how a table is read: `--column`, `--h0`, `--photometry` and the like."""

import math
import re
from collections.abc import Mapping
from numbers import Real

from hifrac.catalogues.common import error_names
from hifrac.catalogues.conversions import InputTerms, declared_key, find_input, read_as
from hifrac.catalogues.header import Header, simplified
from hifrac.catalogues.known.offsets import MASS_SCALES_DEX
from hifrac.catalogues.options import ReadingOptions
from hifrac.catalogues.quantities import EVOLUTION, INPUTS, NO_ENVIRONMENT, QUANTITIES
from hifrac.catalogues.systems import SYSTEM_NAMES, system
from hifrac.catalogues.terms import ABSENT, Cells, Constant, Term
from hifrac.errors import HifracError, unknown_name
from hifrac.tables import units

_H0_RANGE = (40, 120)
_LARGEST_MASS_OFFSET_DEX = 1.0
_EVOLUTION_RANGE = (-5, 8)
_DEREDDENED = re.compile(r"(?i)dered|(mag|_)(0|corr?)$")


def our_name(given: str) -> str:
    for key in INPUTS:
        if simplified(given) in (simplified(key), simplified(re.sub("_(kms|mpc|arcsec|deg)|object_", "", key))):
            return key
    raise HifracError(f"--column {given}=…: we have no input called {given}. {unknown_name(given, [*QUANTITIES])}")


def their_column(header: Header, given: str, wanted_by: str) -> tuple[str, int | None]:
    """The column that the user means, and the element if they wrote NAME[4]."""
    if given in header.names:
        return given, None
    if (indexed := re.fullmatch(r"(.+)\[(\d+)\]", given)) and len(header.called(indexed[1])) == 1:
        return header.called(indexed[1])[0], int(indexed[2])
    if len(header.called(given)) == 1:
        return header.called(given)[0], None
    raise HifracError(f"{wanted_by}: the table has no column {given}. {unknown_name(given, header.names)}")


def with_units_declared(header: Header, columns: Mapping[str, str]) -> dict[str, str]:
    """`--column 'distance=D [kpc]'` gives the column D that unit, and chooses it."""
    plain = {ours: "" if theirs is None else str(theirs) for ours, theirs in columns.items()}
    for ours, theirs in plain.items():
        name, unit = units.split_unit(theirs)
        if unit and theirs.endswith("]") and not header.called(theirs) and len(header.called(name)) == 1:
            plain[ours] = header.called(name)[0]
            header.declare(plain[ours], unit)
    return plain


def chosen_inputs(header: Header, columns: Mapping[str, str]) -> InputTerms:
    """Each `--column OURS=THEIRS`. An empty THEIRS gives `ABSENT`, which switches that input off."""
    chosen: InputTerms = {}
    for ours, theirs in columns.items():
        key = our_name(ours)
        if not theirs:
            chosen[key] = ABSENT
            continue
        if key == "ebv" and theirs == "0" and theirs not in header.names:  # The magnitudes are corrected already.
            chosen[key] = Constant(0)
            continue
        name, index = their_column(header, theirs, f"--column {ours}={theirs}")
        key = declared_key(header, key, name)
        chosen[key] = read_as(header, key, name, index)
        if re.fullmatch("mag_[a-z0-9]+", key) and _DEREDDENED.search(name):
            chosen.setdefault(key.replace("mag", "ext"), Constant(0))
    return chosen


def errors_beside(header: Header, chosen: InputTerms) -> InputTerms:
    """The errors that are named after the user's columns, as `z_phot_err` is."""
    errors: InputTerms = {}
    for key, term in chosen.items():
        if f"{key}_err" in INPUTS and INPUTS[key].form != "angle" and len(term.columns()) == 1:
            name = term.columns()[0]
            stem = re.sub("(?i)_(median|mean|best)$", "", units.split_unit(name)[0])
            error = find_input(header, f"{key}_err", *error_names(name, stem), f"{stem}_std", f"sigma_{stem}")
            # A unit that was declared for the value alone may not be its error's.
            if all(header.unit(own) or not header.unit(name) for own in error.columns()):
                errors[f"{key}_err"] = error
    return errors


def confirms(chosen: Term, found: Term | None) -> bool:
    """Whether the user named the column that would be read anyway."""
    return found is not None and [*chosen.leaves()][:1] == [*found.leaves()][:1]


def overridden(found: InputTerms, chosen: InputTerms) -> InputTerms:
    """`found` without what the user's choices replace, and without other readings of the same columns."""
    taken = {leaf for term in chosen.values() for leaf in term.leaves() if isinstance(leaf, Cells)}
    rivals = {
        rival for key, term in chosen.items() for rival in (key, *(INPUTS[key].replaces if term else [f"total_{key}"]))
    }
    rivals |= {f"{rival}_err" for rival in rivals}
    # That the catalogue's own magnitude needs no extinction says nothing of the one that replaces it.
    replaced = (key for key in chosen if key.startswith("mag_") and not confirms(chosen[key], found.get(key)))
    rivals |= {ext for key in replaced if found.get(ext := key.replace("mag", "ext")) == Constant(0)}

    if chosen.get("ebv") == Constant(0):  # A table of corrected magnitudes often keeps the extinctions that it used.
        rivals |= {key for key in found if key.startswith("ext_")}

    def is_taken(term: Term) -> bool:
        read = {leaf for leaf in term.leaves() if isinstance(leaf, Cells)}
        return bool(read) and read <= taken

    return {key: term for key, term in found.items() if key not in rivals and not is_taken(term)}


def checked_h0(h0: float) -> float:
    if not _H0_RANGE[0] <= h0 <= _H0_RANGE[1]:
        raise HifracError(f"--h0 is in km/s/Mpc, from {_H0_RANGE[0]} to {_H0_RANGE[1]} (100 for h = 1); got {h0:g}.")
    return h0


def chosen_system(name: str | None) -> Term:
    if name is None:
        return ABSENT
    named = {simplified(known): known for known in SYSTEM_NAMES}
    if simplified(str(name)) not in named:
        raise HifracError(f"--photometry takes one of {', '.join(SYSTEM_NAMES)}; got {name}.")
    return system(named[simplified(name)])


def model_settings(options: ReadingOptions) -> InputTerms:
    """The choices that pass to the model beside each row's inputs."""
    settings: InputTerms = {} if options.get("environment", True) else {NO_ENVIRONMENT: Constant(1)}
    if (alpha := options.get("evolution")) is None:
        return settings
    low, high = _EVOLUTION_RANGE
    if isinstance(alpha, bool) or not isinstance(alpha, Real) or not low <= float(alpha) <= high:
        raise HifracError(f"--evolution is the power of 1 + z, from {low} to {high} (0 for none); got {alpha}.")
    return settings | {EVOLUTION: Constant(float(alpha))}


def mass_offset_dex(scale: str | float) -> float:
    """What to add to log M* on this scale to reach MPA-JHU's."""
    named = {simplified(name): offset for name, offset in MASS_SCALES_DEX.items()}
    try:
        offset = named[simplified(str(scale))] if simplified(str(scale)) in named else float(scale)
    except ValueError:
        offset = math.nan
    if not abs(offset) <= _LARGEST_MASS_OFFSET_DEX:
        raise HifracError(
            f"--mass-scale takes one of {', '.join(MASS_SCALES_DEX)}, or the dex to add to reach the MPA-JHU "
            f"scale (at most {_LARGEST_MASS_OFFSET_DEX:g}); got {scale}."
        )
    return offset
