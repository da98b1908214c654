"""Johnson-Cousins U, R and I, whose names differ from SDSS's u, r and i only in case, if at all."""

import re
from functools import lru_cache

import numpy as np

from hifrac.catalogues.band_names import band_name, colour_name
from hifrac.catalogues.header import Header
from hifrac.catalogues.terms import formula
from hifrac.tables import units

_SURELY_JOHNSON = re.compile(r"\(?(U[-_]B|B[-_][VRI]|V-[RI])\)?[T0]?|[BV]_?(?i:mag|t|tot)|(?i:mag)_?[BV]|(?i:m)_[BV]")
_CAPITAL_G = re.compile(r"G[-_ ]?(?i:minus)?_?[RI]|G_?(?i:mag)?|(?i:mag)_?G")
_MAGNITUDE = re.compile(r"(?i)((?:abs_?mag|abs|mag|m)?[_ ]?)([uri])([_ ]?(?:mag|abs_?mag)?|_t|_tot)")
_LOWER_CASE_NAMES = {"ra", "dec", "z", "redshift"}
_MAGNITUDE_SIZES, _LARGEST_COLOUR = (4, 35), 3


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    return re.sub(r"(?<=.)[\[(].*", "", name).strip()


def _is_johnson_colour(blue: str, red: str, columns: dict[str, str]) -> bool:
    """Beside B or V, a letter in the same case is Johnson's. Otherwise it takes capitals, and no capital G."""
    if {blue.lower(), red.lower()} <= {*"ubvri"} and {blue.lower(), red.lower()} & {*"bv"}:
        return blue.isupper() == red.isupper() and (blue + red).lower() != "bv"
    is_revealed = blue == "U" or any(map(_SURELY_JOHNSON.fullmatch, columns))
    return red in "RI" and is_revealed and not any(map(_CAPITAL_G.fullmatch, columns))


def _is_johnson_band(header: Header, stem: str, columns: dict[str, str]) -> bool:
    """With no g in the same spelling, and either a B or V beside it, or a capital that was chosen on purpose."""
    if not (magnitude := _MAGNITUDE.fullmatch(stem)):
        return False
    before, band, after = magnitude.groups()

    def siblings(letters: str) -> list[str]:
        stems = (before + letter + after for letter in (letters.upper() if band.isupper() else letters))
        return [columns[other] for other in stems if other in columns]

    if siblings("g") or not (band.isupper() or siblings("bv")):
        return False
    if not header.mostly(formula(np.abs, "{}", cells := header.cells(columns[stem])), *_MAGNITUDE_SIZES):
        return False
    is_one_style = stem.isupper() or before.startswith("Mag")  # MAG_R, or a title such as Mag R
    on_purpose = not is_one_style or (stem == band and not _LOWER_CASE_NAMES.isdisjoint(columns))
    is_beside_johnsons = (stem == band and siblings("u")) or any(map(_SURELY_JOHNSON.fullmatch, columns))
    if band.isupper() and (on_purpose or is_beside_johnsons):
        return True
    # A bare b is often a latitude, and v a velocity.
    return any(
        header.mostly(cells - header.cells(name), -_LARGEST_COLOUR, _LARGEST_COLOUR, 0.7) for name in siblings("bv")
    )


def says_johnson(header: Header, name: str) -> bool:
    """Whether the name or the unit of a u, r or i says so outright."""
    named = band_name(name)
    is_vega = units.magnitude_scale(header.unit(name)) == "Vega"
    return is_vega or bool(named and (named.system == "johnson" or named.scale == "Vega"))


def johnson_columns(header: Header) -> list[str]:
    """The magnitudes and colours that have a Johnson U, R or I in them."""
    columns = {_stem(name): name for name in header.names}

    def is_johnson(stem: str, name: str) -> bool:
        if colour := colour_name(name):
            return _is_johnson_colour(*colour, columns)
        named = band_name(name)
        if named and named.band in "uri" and says_johnson(header, name):
            return True
        return _is_johnson_band(header, stem, columns)

    return [name for stem, name in columns.items() if is_johnson(stem, name)]


def johnson_band(name: str) -> str:
    """That of one of `johnson_columns`, if it is no colour."""
    named, magnitude = band_name(name), _MAGNITUDE.fullmatch(_stem(name))
    return named.band if named else magnitude[2].lower() if magnitude else ""
