"""Our own names, and the other names that many catalogues share."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial

from hifrac.catalogues.conversions import InputTerms, declared_key, find_input, present, read_as
from hifrac.catalogues.header import NEARLY_ALL, Header, simplified
from hifrac.catalogues.quantities import INPUTS, QUANTITIES, Quantity
from hifrac.catalogues.terms import ABSENT, Matching, Term, Unclear, apparent, labelled, within
from hifrac.galaxies.bands import COLOURS, INPUT_COLOURS
from hifrac.tables import units

_BRIGHTEST_GALAXY_MAG = 5
_LARGEST_BARE_REDSHIFT = 8
_SIGN_NAMES = {"DE-", "DE-_1", "DE-_x", "de_sign"}


@cache
def error_names(*names: str) -> tuple[str, ...]:
    return tuple(style.format(name) for name in names for style in ("{}_err", "e_{}", "{}_error", "err_{}"))


def _own_names(key: str) -> tuple[str, ...]:
    base = key.removesuffix("_err")
    names = tuple(filter(None, (base, QUANTITIES[base].stem)))
    return names if key == base else error_names(*names)


def _index(aliases: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
    """The inputs that each name may be, so that those which a table lacks cost nothing."""
    index = defaultdict(list)
    for key, names in aliases.items():
        for name in names:
            index[simplified(name)].append(key)
    return dict(index)


# These are read only once their values, or the rest of the table, bear them out.
_CHECKED_FIRST = {"d25_arcsec", "d25_kpc", "t_type", *INPUT_COLOURS.keys() - COLOURS.keys()}
_PLAIN = [key for key, quantity in QUANTITIES.items() if quantity.form != "class" and key not in _CHECKED_FIRST]
_OUR_NAMES = _index({name: _own_names(name) for key in _PLAIN for name in (key, f"{key}_err")})
_ALIASES = _index({key: QUANTITIES[key].aliases for key in _PLAIN if QUANTITIES[key].form != "angle"})
_IN_ORDER = {key: place for place, key in enumerate(INPUTS)}.__getitem__


def our_names(header: Header) -> InputTerms:
    """Our names, exactly or but for case, spaces and the unit suffix."""
    inputs: InputTerms = {"cz_kms": ABSENT}
    for key in sorted(header.among(_OUR_NAMES), key=_IN_ORDER):
        aliases = _physical_radii(header, key, _own_names(key)) if "_kpc" in key else _own_names(key)
        inputs[key] = find_input(header, key, *aliases)
    redshifts = header.called("redshift") or header.called("z")
    in_velocity_units = [name for name in redshifts if declared_key(header, "redshift", name) == "cz_kms"]
    inputs["cz_kms"] = inputs["cz_kms"] or find_input(header, "cz_kms", *in_velocity_units)
    return present(inputs)


def _physical_radii(header: Header, key: str, aliases: tuple[str, ...]) -> tuple[str, ...]:
    """A bare `r50` is an angle unless it declares a length."""
    angular = key.replace("kpc", "arcsec")
    columns = [name for alias in (*aliases, angular) for name in header.called(alias)]
    return tuple(n for n in columns if declared_key(header, angular, n) == key or "kpc" in n.lower())


def bare_z(header: Header) -> tuple[Term, Term]:
    """`z` as a redshift and as a magnitude. It is the redshift unless it is plainly a magnitude."""

    def is_magnitude(name: str) -> bool:
        if units.is_unit(header.unit(name)):
            return units.conversion_factor(header.unit(name), "mag") is not None
        return header.mostly(within(header.cells(name), 0, 35), _LARGEST_BARE_REDSHIFT, 35, NEARLY_ALL)

    def as_redshift(name: str) -> Term | None:
        return None if is_magnitude(name) else read_as(header, "redshift", name)

    return (
        header.choose(("z",), as_redshift, QUANTITIES["redshift"].tolerance),
        header.choose(("z",), lambda name: read_as(header, "mag_z", name) if is_magnitude(name) else None),
    )


def _split_positions(header: Header, sign_name: str) -> InputTerms:
    """Journal tables give hours, minutes, seconds and the sign a column each."""

    def sum_of(whole: str, minutes: str, seconds: str) -> Term:
        coarse = header.find(whole) + header.find(minutes) / 60
        return coarse + header.find(seconds) / 3600 or coarse

    sign = Matching(sign_name, pattern="[-−]") * -2 + 1
    return {
        "ra": labelled(sum_of("RAh", "RAm", "RAs") * 15, "RAh:RAm:RAs"),
        "dec": labelled(sum_of("DEd", "DEm", "DEs") * sign, "DE-DEd:DEm:DEs"),
    }


def positions(header: Header) -> InputTerms:
    signs = [name for name in header.names if name in _SIGN_NAMES]
    inputs = _split_positions(header, signs[0]) if signs else {}
    for key in ("ra", "dec"):
        sky_coord = [name for name in header.names if name.lower().endswith(f".{key}")]
        # Beside minutes, RAh holds whole hours only.
        aliases = [alias for alias in QUANTITIES[key].aliases if not (alias == "RAh" and header.has("RAm"))]
        inputs[key] = inputs.get(key) or find_input(header, key, *aliases, *sky_coord)
    return present(inputs)


def common_names(header: Header) -> InputTerms:
    """Names in wide use, for inputs that nothing else supplies."""
    inputs: InputTerms = defaultdict(lambda: ABSENT)
    for key in sorted(header.among(_ALIASES), key=_IN_ORDER):
        aliases = QUANTITIES[key].aliases
        inputs[key] = find_input(header, key, *aliases)
        inputs[f"{key}_err"] = find_input(header, f"{key}_err", *error_names(*aliases)) if inputs[key] else ABSENT
    if isinstance(inputs["distance_mpc"], Unclear) and not inputs["distance_mpc"].candidates:
        inputs["distance_mpc"] = ABSENT  # A cross-match's `dist` is an angle.
    z_as_redshift, z_as_magnitude = bare_z(header)
    if not inputs["redshift"]:
        inputs["redshift"] = z_as_redshift
        inputs["redshift_err"] = header.find(*error_names("z")) if inputs["redshift"] else ABSENT
    for band in ("nuv", *"ugriz"):
        # Matched loosely, m_u and m_g would take in `mu` and `Mg`.
        aliases = (f"{band}mag", f"m_{band}") if band == "r" or f"m_{band}" in header.names else (f"{band}mag",)
        inputs[f"mag_{band}"] = apparent(header.find_between(_BRIGHTEST_GALAXY_MAG, 35, *aliases))
        inputs[f"mag_{band}_err"] = header.find(*error_names(*aliases)) if inputs[f"mag_{band}"] else ABSENT
        if band in ("r", "i"):
            inputs[f"absmag_{band}"] = inputs[f"absmag_{band}"] or header.find_between(-30, 0, *aliases)
    inputs["mag_z"] = inputs.get("mag_z") or z_as_magnitude
    if any(units.is_unit(header.unit(name)) for name in header.called("sfr")):
        inputs["log_sfr"] = inputs["log_sfr"] or find_input(header, "log_sfr", "sfr")
    return present(inputs)


def _if_usual(header: Header, quantity: Quantity, name: str) -> Term:
    term = read_as(header, quantity.name, name)
    return term if header.mostly(term, *(quantity.usual or quantity.possible)) else ABSENT


def guessed(header: Header, inputs: InputTerms) -> InputTerms:
    """Names with other meanings too, for what `inputs` lack, and only where the values suit."""
    guesses: InputTerms = {}
    for key, quantity in QUANTITIES.items():
        if quantity.guesses and not quantity.is_given_by(inputs | guesses):
            declared = [
                n for a in quantity.guesses_with_unit for n in header.called(a) if header.unit(n) == quantity.unit
            ]
            term = header.choose(
                (*quantity.guesses, *declared), partial(_if_usual, header, quantity), quantity.tolerance
            )
            if term.columns():
                guesses |= present(
                    {key: term, f"{key}_err": find_input(header, f"{key}_err", *error_names(term.columns()[0]))}
                )
    return guesses
