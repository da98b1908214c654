"""What a column's name says of the magnitude or colour in it: `Kmag`, `B_T`, `w1mpro`, `gmag_ps1`, `(B-V)0`."""

import re
from functools import lru_cache
from typing import NamedTuple

from hifrac.galaxies.bands import BANDS, INPUT_COLOURS
from hifrac.tables import units

_BAND_WORDS = {band: band for band in BANDS} | {"ks": "k", "rc": "r", "ic": "i"}
_SYSTEM_WORDS = {
    word: system
    for system, words in {
        "sdss": "sdss",
        "legacy": "legacy ls decals decam des delve",
        "legacy-north": "bass mzls",
        "lsst": "lsst rubin",
        "hsc": "hsc",
        "ps1": "ps1 panstarrs",
        "johnson": "johnson cousins bessell rc ic",
    }.items()
    for word in words.split()
}
_SURE_WORDS = {"mag", "absmag", "galex", "2mass", "wise", "allwise", "unwise", "vista", "ukidss", "ab", "vega", "dered"}
_OTHER_WORDS = {"m", "abs", "app", "t", "tot", "total", "auto", "kron", "petro", "model", "cmodel", "sersic", "flux"}
_WORD = re.compile(r"(?i)absmag|mag|[a-z0-9]+?(?=absmag|mag|[^a-z0-9]|$)|[^\s_.]")
_TOTAL = re.compile(r"^([BVK])(?i:t|tot)$")
_COLOUR = re.compile(r"(?i)\(?([a-z]+?)(?:[-−_]|_?minus_?)([a-z]+)\)?(?:_?[t0o]{1,2})?")
# Names from a data model, all on the Vega scale. The last are fits of a point source.
_CATALOGUED = re.compile(
    r"(w[12]|[jhk])(?:gmag|(?:_m_|\.)(?:ext|k20f?e)|(mpro|(?<=[jhk])_m(?:_2mass)?))", re.IGNORECASE
)


class BandName(NamedTuple):
    band: str
    system: str | None  # where the name says
    scale: str | None  # "AB" or "Vega", likewise
    words: frozenset[str]  # the rest of the name
    is_capital: bool

    @property
    def is_bare(self) -> bool:
        """A letter that could be anything: a latitude, a velocity, a height or a mass."""
        return not (self.system or self.scale or self.words & _SURE_WORDS)


def _stem(name: str) -> str:
    return units.split_unit(re.sub(r"_[1-9]$", "", name))[0]


@lru_cache(maxsize=4096)
def band_name(name: str) -> BandName | None:
    if catalogued := _CATALOGUED.fullmatch(stem := _stem(name)):
        kind = "point" if catalogued[2] else "catalogued"
        return BandName(catalogued[1].lower(), None, "Vega", frozenset({"mag", kind}), False)
    written = _WORD.findall(_TOTAL.sub(r"\1_t", stem))
    bands = [word for word in written if word.lower() in _BAND_WORDS]
    words = frozenset(word.lower() for word in written if word not in bands)
    if len(bands) != 1 or not words <= _SURE_WORDS | _OTHER_WORDS | _SYSTEM_WORDS.keys():
        return None
    system = next((_SYSTEM_WORDS[word] for word in sorted({*words, bands[0].lower()}) if word in _SYSTEM_WORDS), None)
    scale = "AB" if "ab" in words else "Vega" if "vega" in words else None
    return BandName(_BAND_WORDS[bands[0].lower()], system, scale, words, bands[0][0].isupper())


@lru_cache(maxsize=4096)
def colour_name(name: str) -> tuple[str, str] | None:
    """Its two bands, in the case in which they are written."""
    if not (found := _COLOUR.fullmatch(_stem(name))):
        return None
    blue, red = (word[0] if word.lower() == "ks" else word for word in found.groups())
    return (blue, red) if f"{blue}_{red}".lower() in INPUT_COLOURS else None
