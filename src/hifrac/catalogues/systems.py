"""Whose filters and apertures a table's magnitudes are in. One table has one system, so that its colours are real."""

import re
from collections.abc import Sequence

import numpy as np

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import Header
from hifrac.catalogues.quantities import APERTURE, BANDS_OF, PHOTOMETRY
from hifrac.catalogues.terms import ABSENT, Constant, Matching, Term, first, formula, labelled, where
from hifrac.galaxies.bands import APERTURES, SYSTEMS, Filter
from hifrac.tables.angles import cosine_between

SYSTEM_NAMES = tuple(SYSTEMS)
SYSTEM_BANDS = {band for band in SYSTEMS["sdss"] if len({filters[band] for filters in SYSTEMS.values()}) > 1}
# The magnitudes and colours whose filter depends on the system.
IN_A_SYSTEM = frozenset(key for key, bands in BANDS_OF.items() if SYSTEM_BANDS.intersection(bands))
_NORTH_OF_DEC_DEG = 32.375  # in the north Galactic cap, where BASS and MzLS take over from DECam
_GALACTIC_POLE_RA_DEG, _GALACTIC_POLE_DEC_DEG = 192.85948, 27.12825


def system(name: str) -> Term:
    return Constant(SYSTEM_NAMES.index(name))


def measured_in(name: str, aperture: str = "unmeasured") -> InputTerms:
    """What a convention returns beside its magnitudes."""
    return {PHOTOMETRY: system(name), APERTURE: Constant(APERTURES.index(aperture))}


SDSS, JOHNSON, LEGACY = system("sdss"), system("johnson"), system("legacy")
UNMEASURED = measured_in("sdss")[APERTURE]


def name_of(key: str, term: Term) -> str:
    """A system or an aperture in words."""
    names = SYSTEM_NAMES if key == PHOTOMETRY else APERTURES
    return names[int(term.value)] if isinstance(term, Constant) else str(term)


def filters_of(labels: InputTerms) -> dict[str, Filter]:
    """SDSS's, where the system varies from row to row."""
    return SYSTEMS.get(name_of(PHOTOMETRY, labels.get(PHOTOMETRY, SDSS)), SYSTEMS["sdss"])


def without_labels(layer: InputTerms) -> InputTerms:
    return {key: term for key, term in layer.items() if key not in (PHOTOMETRY, APERTURE)}


def without(layer: InputTerms, keys: frozenset[str] | set[str]) -> InputTerms:
    """Without these magnitudes, their errors and their extinctions."""
    gone = {name for key in keys for name in (key, f"{key}_err", re.sub("^mag_", "ext_", key))}
    return {key: term for key, term in layer.items() if key not in gone}


def leader_of(layers: Sequence[InputTerms], asked: Term) -> InputTerms:
    """The first of those with the most optical bands. Unless asked for, Johnson's give way to any others."""

    def richness(layer: InputTerms) -> tuple[bool, bool, bool, int]:
        own, stated = IN_A_SYSTEM & layer.keys(), layer.get(PHOTOMETRY, asked)
        n_bands = sum(key.startswith("mag") for key in own)
        return bool(own), bool(asked) and stated == asked, stated != JOHNSON, n_bands

    return max((layer for layer in layers if not BANDS_OF.keys().isdisjoint(layer)), key=richness, default={})


def beside(leader: InputTerms, layer: InputTerms, asked: Term) -> InputTerms:
    """What can stand beside the leader's magnitudes. A layer that names no system has the one asked for."""
    if layer.get(PHOTOMETRY, asked or SDSS) != leader.get(PHOTOMETRY, asked or SDSS):
        rivals = IN_A_SYSTEM & layer.keys()
    elif layer.get(APERTURE) != leader.get(APERTURE):
        rivals = frozenset(key for key in IN_A_SYSTEM & layer.keys() if key.startswith(("mag", "total")))
    else:
        return without_labels(layer)
    # The leader's own extinctions hold, since it may have been corrected already, or be on an older scale.
    theirs = {key for key in leader if key in BANDS_OF or key.startswith("ext_")}
    extinctions = {key for key in layer if key.startswith("ext_")} if "ebv" in leader else set()
    return without(without_labels(layer), rivals | extinctions | (theirs & layer.keys()))


def _is_north_on_sky(ra_deg: np.ndarray, dec_deg: np.ndarray) -> np.ndarray:
    sin_latitude = cosine_between(ra_deg, dec_deg, _GALACTIC_POLE_RA_DEG, _GALACTIC_POLE_DEC_DEG)
    return ((dec_deg > _NORTH_OF_DEC_DEG) & (sin_latitude > 0)).astype(float)


def _is_northern_release(release: np.ndarray) -> np.ndarray:
    """DR4 and DR6 were wholly northern, and from DR8 on the north has the odd numbers."""
    is_north = np.isin(release, (4000, 6000)) | ((release > 8000) & (release % 2 == 1))
    return np.where(np.isfinite(release) & (release >= 3000), is_north, np.nan)


def _legacy_system(is_north: np.ndarray) -> np.ndarray:
    return np.where(is_north == 1, SYSTEM_NAMES.index("legacy-north"), SYSTEM_NAMES.index("legacy")).astype(float)


def legacy_by_row(header: Header, inputs: InputTerms) -> Term:
    """The Legacy Surveys used other cameras in the north."""
    stated = (
        where(Matching(name, pattern="^N$"), Matching(name, pattern="^[NS]$"), above=0)
        for name in filter(header.is_text, header.called("PHOTSYS"))
    )
    releases = (formula(_is_northern_release, "{}", header.cells(n), spreads=False) for n in header.called("RELEASE"))
    on_sky = formula(_is_north_on_sky, "{}", inputs.get("ra", ABSENT), inputs.get("dec", ABSENT), spreads=False)
    by_row = formula(_legacy_system, "{}", first(*stated, *releases, on_sky), spreads=False)
    return labelled(by_row, "legacy (legacy-north in the north)") or LEGACY
