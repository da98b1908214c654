"""Magnitudes and colours beyond SDSS's, under the names that people give them. Each is read only if its values suit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hifrac.catalogues.band_names import BandName, band_name, colour_name
from hifrac.catalogues.common import error_names
from hifrac.catalogues.conversions import InputTerms, find_input, present, read_as
from hifrac.catalogues.header import NEARLY_ALL, Header
from hifrac.catalogues.johnson import johnson_band
from hifrac.catalogues.quantities import ABSOLUTE_MAGNITUDES, BANDS_OF, MAGNITUDES, PHOTOMETRY
from hifrac.catalogues.systems import IN_A_SYSTEM, JOHNSON, SYSTEM_BANDS, system
from hifrac.catalogues.terms import ABSENT, Constant, Term, Unclear, in_quadrature
from hifrac.galaxies.bands import BANDS, COLOURS, INPUT_COLOURS
from hifrac.tables import units

_APPARENT, _ABSOLUTE = (5, 35), (-31, -3)
_ALONE = (5, 24)  # for a bare letter with no other magnitude to check it against
_MOST = 0.7
_POINT_SOURCE_ERROR_MAG = 0.4  # A fit of the point-spread function misses much of a galaxy's light.
# Beside these, a bare letter is a coordinate or an axis.
_PARTNERS = {"b": ("l", "glon", "a"), "y": ("x",), "v": ("w", "vx"), "j": ("i",)}
_CAPITAL_PARTNERS = {"b": ("L", "A"), "y": ("X",)}


def _error(header: Header, key: str, name: str) -> Term:
    stem = units.split_unit(name)[0]
    styles = [stem.replace("mpro", "sigmpro").replace("gmag", "gerr").replace("_m", "_msig", 1), f"{stem}err"]
    styles += [stem.replace(mag, f"{mag}err") for mag in ("mag", "MAG")]
    return find_input(header, f"{key}_err", *error_names(stem), *(style for style in styles if style != stem))


def _read(header: Header, band: str, names: Sequence[str]) -> InputTerms:
    """One band's apparent and absolute magnitudes. Columns that disagree are left for the user to choose from."""
    inputs: InputTerms = {}
    for key, bounds in ((f"mag_{band}", _APPARENT), (f"absmag_{band}", _ABSOLUTE)):
        terms = {name: read_as(header, key, name) for name in names if key in MAGNITUDES | ABSOLUTE_MAGNITUDES}
        if not (suited := {name: term for name, term in terms.items() if header.mostly(term, *bounds)}):
            continue
        best = min(map(_rank, suited))
        if isinstance(term := header.agreed({n: t for n, t in suited.items() if _rank(n) == best}), Unclear):
            continue
        words = _words(name := term.columns()[0])
        inputs |= {key: term, f"{key}_err": _error(header, key, name)}
        if "point" in words:
            inputs[f"{key}_err"] = in_quadrature(inputs[f"{key}_err"], _POINT_SOURCE_ERROR_MAG)
        if "dered" in words and key in MAGNITUDES:
            inputs[f"ext_{band}"] = Constant(0)
    return present(inputs)


def _words(name: str) -> frozenset[str]:
    return named.words if (named := band_name(name)) else frozenset()


def _rank(name: str) -> tuple[bool, bool, bool, bool]:
    named, words = band_name(name), _words(name)
    return "point" in words, not named or named.is_bare, "dered" in words, "20" in name


def _named(header: Header) -> Iterator[tuple[str, BandName]]:
    for name in header.names:
        if (named := band_name(name)) and ("flux" not in named.words or units.is_unit(header.unit(name))):
            yield name, named


def _colour(header: Header, name: str) -> InputTerms:
    key = "_".join(colour_name(name) or ()).lower()
    term = read_as(header, key, name)
    if not header.mostly(term, *INPUT_COLOURS[key].possible, NEARLY_ALL):
        return {}
    return present({key: term, f"{key}_err": find_input(header, f"{key}_err", *error_names(name))})


def _is_implied(key: str, inputs: InputTerms) -> bool:
    """Two magnitudes are better than their colour, which may or may not be corrected for extinction."""
    colour = INPUT_COLOURS.get(key.removesuffix("_err"))
    return colour is not None and f"mag_{colour.blue}" in inputs and f"mag_{colour.red}" in inputs


def _as_magnitude(name: str, colour: InputTerms, inputs: InputTerms) -> InputTerms:
    """A `B-V` beside V is as observed, like it, and must be dereddened with it. Only a `(B-V)0` is corrected."""
    key = next(iter(colour), "")
    if key not in INPUT_COLOURS or name[-1] in "0oO":
        return {}
    blue, red = (f"mag_{band}" for band in BANDS_OF[key])
    known, other, sign = (red, blue, 1) if red in inputs else (blue, red, -1)
    if known not in inputs or other in IN_A_SYSTEM or known.replace("mag", "ext") in inputs:
        return {}
    return present({other: inputs[known] + colour[key] * sign, f"{other}_err": colour.get(f"{key}_err", ABSENT)})


def other_systems(header: Header, johnson: Sequence[str]) -> list[InputTerms]:
    """A layer for each system that the names reveal, with `johnson`'s columns as that one's."""
    columns: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, named in _named(header):
        if named.system and named.band in SYSTEM_BANDS and name not in johnson:
            columns[named.system, named.band].append(name)
    layers: dict[Term, InputTerms] = defaultdict(dict)
    for name in johnson:
        if colour_name(name):
            layers[JOHNSON] |= _colour(header, name)
        else:
            columns["johnson", johnson_band(name)].append(name)
    for (system_name, band), names in columns.items():
        layers[system(system_name)] |= _read(header, band, names)
    return [{PHOTOMETRY: label} | layer for label, layer in layers.items() if layer]


def _fits_beside(header: Header, band: str, term: Term, other_band: str, other: Term) -> bool:
    typical = BANDS[band].typical_minus_r - BANDS[other_band].typical_minus_r
    # Wide enough for dwarfs and ellipticals, and for AB magnitudes, which a later check tells apart.
    return header.mostly(term - other, typical - 1 - abs(typical), typical + 1 + abs(typical), _MOST)


def _is_credible(header: Header, key: str, term: Term, others: InputTerms) -> bool:
    """For a name that does not say it is a magnitude."""
    band, named = key.removeprefix("mag_"), band_name(term.columns()[0])
    if not named or not named.is_bare or key not in MAGNITUDES:
        return True
    is_letter = len(band) == 1 and not named.words
    partners = _CAPITAL_PARTNERS.get(band, ()) if named.is_capital else _PARTNERS.get(band, ())
    if is_letter and (not {*partners}.isdisjoint(header.names) if named.is_capital else header.has_any(*partners)):
        return False
    if "m" in named.words and (not named.is_capital or term.columns()[0].startswith("M")):
        return False  # M_B that is positive, and m_h, are masses.
    if rest := [other for other in others if other in MAGNITUDES and other != key]:
        nearest = min(rest, key=lambda other: BANDS[other.rpartition("_")[2]].distance_from_r)
        return _fits_beside(header, band, term, nearest.rpartition("_")[2], others[nearest])
    is_usual = band in ("b", "v", "k", "w1") and named.is_capital and not (band == "b" and header.has_any("l", "glon"))
    return is_usual and header.mostly(term, *_ALONE, NEARLY_ALL)


def further_bands(header: Header, inputs: InputTerms, passed_over: Sequence[str]) -> InputTerms:
    """Those that go with the magnitudes in `inputs`, from columns that nothing else has used."""
    taken = {name for term in inputs.values() for name in term.columns()} | {*passed_over}
    columns = defaultdict(list)
    for name, named in _named(header):
        if name not in taken and not (named.system and named.band in SYSTEM_BANDS):
            columns[named.band].append(name)
    read = {key: term for band, names in columns.items() for key, term in _read(header, band, names).items()}
    # u to z have rules of their own, but for the absolute magnitudes.
    read = {
        key: term for key, term in read.items() if key not in inputs and key[:5] not in map("mag_{}".format, "ugriz")
    }
    found = {
        key: term for key, term in read.items() if key in MAGNITUDES and _is_credible(header, key, term, inputs | read)
    }
    if IN_A_SYSTEM.isdisjoint(apparent := MAGNITUDES & (inputs | found).keys()):
        # An absolute magnitude would win over the others, so it needs its own band's as a check, or to stand alone.
        found |= {key: read[key] for key in ABSOLUTE_MAGNITUDES & read.keys() if not apparent or key[3:] in apparent}
    found |= {key: term for key, term in read.items() if key.removesuffix("_err").replace("ext", "mag") in found}
    for name in header.names:
        if (bands := colour_name(name)) and name not in taken and "_".join(bands).lower() not in COLOURS:
            colour = {key: term for key, term in _colour(header, name).items() if not _is_implied(key, inputs | found)}
            found |= _as_magnitude(name, colour, inputs | found) or colour
    return {key: found[key] for key in sorted(found)}
