"""Two ways to the same quantity must agree. Each `Comparison` says how to take their difference, and what it means."""

import math
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hifrac.catalogues import differences
from hifrac.catalogues.checks import is_made
from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import HALF, NEARLY_ALL, Header
from hifrac.catalogues.quantities import MAGNITUDES, Mistake
from hifrac.catalogues.terms import Term, formula
from hifrac.galaxies.bands import BANDS, COLOURS, LUMINOSITY_BANDS, Colour

INF = math.inf
_LITTLE_H = "It seems to assume h = 1: if so, use --h0 100"
_OTHER_QUANTITY = "One of the two may be another quantity, such as a radius or a flux"


class Comparison(NamedTuple):
    """The first mistake that fits stops the run. Naming a column for `key` overrules it."""

    key: str
    difference: Callable[[InputTerms], differences.Difference]
    unit: str
    mistakes: tuple[Mistake, ...]


def _beyond(tolerance: float, cause: str, share: float = HALF, fewest_rows: int = 1) -> tuple[Mistake, Mistake]:
    return Mistake(tolerance, INF, cause, fewest_rows, share), Mistake(-INF, -tolerance, cause, fewest_rows, share)


def _little_h(low: float, high: float, margin: float) -> tuple[Mistake, Mistake]:
    """Three rows between `low` and `high` show h = 1, and it takes more if they scatter by `margin` beyond."""
    return Mistake(low, high, _LITTLE_H, 3), Mistake(low - margin, high + margin, _LITTLE_H, 8, 0.6)


def _unrelated(low: float, high: float, share: float, cause: str = _OTHER_QUANTITY) -> tuple[Mistake]:
    """Another quantity errs on both sides, which count together."""
    return (Mistake(low, high, cause, share=share, is_outside=True),)


def _impossible_colour(colour: Colour, share: float = NEARLY_ALL) -> tuple[Mistake]:
    """For red less blue."""
    bluest, reddest = colour.possible
    return _unrelated(-reddest - 1, 1 - bluest, share)


def _colour_mistakes(colour: Colour) -> tuple[Mistake, Mistake]:
    """Dust and the choice of aperture move a colour by more, the farther apart its bands are."""
    span = math.log(BANDS[colour.red].wavelength_nm / BANDS[colour.blue].wavelength_nm)
    return _beyond(float(np.clip(span, 0.4, 1)), "It may be in other filters, or in Vega magnitudes")


_SEPARATION = "It may not be a distance in Mpc, but one from a cluster's centre, or a match's separation"
_IN_KPC = "It seems to be in kpc: if so, use {declare}kpc]'"
_COMOVING = "It may be a comoving or an angular-diameter distance, and must be the luminosity distance"
_OUT_OF_REACH_MPC = 2830  # No row so far away gets a result.
_DWARFS_REACH_MPC = 720
_DISTANCE_MISTAKES = (
    Mistake(5, INF, "It seems to be in pc: if so, use {declare}pc]'"),
    Mistake(2, 4, _IN_KPC),
    *_little_h(-0.19, -0.15, 0.04),
    *_beyond(0.6, _SEPARATION),
    *_beyond(0.3, _SEPARATION, fewest_rows=3),
    *_beyond(0.15, "It may assume another H0: see --h0", 0.75, fewest_rows=8),
)
# Dust and K-corrections make an absolute magnitude brighter, and h = 1 makes it 0.77 fainter.
_ABSOLUTE_MISTAKES = (
    *_little_h(0.55, 1.0, 0.12),
    Mistake(1.0, INF, "It may be in another band, or for another distance", share=HALF),
    Mistake(-INF, -1.5, "It may be in another band, or for another distance", share=HALF),
)
_TOTAL_MISTAKES = _unrelated(-2.5, 2.5, NEARLY_ALL)
_SIZE_MISTAKES = (*_little_h(-0.165, -0.11, 0.03), *_beyond(0.25, "One may be a diameter, or in another unit"))
_MASS_MISTAKES = _beyond(1.3, "It may be a halo's mass, or in other units", NEARLY_ALL)
# Causes come before their effects: a wrong distance upsets the magnitudes, sizes and masses too.
COMPARISONS = (
    Comparison("redshift", differences.redshift_and_velocity, "km/s", _beyond(2000, "One may be another velocity")),
    Comparison("distance_mpc", differences.distance_and_modulus, "dex", _DISTANCE_MISTAKES),
    *(
        Comparison(key, partial(differences.distance_and_redshift, key), "dex", _DISTANCE_MISTAKES)
        for key in ("distance_mpc", "distance_modulus")
    ),
    Comparison("distance_mpc", differences.distance_and_comoving, "dex", (Mistake(0, INF, _COMOVING, share=HALF),)),
    Comparison("distance_mpc", differences.distance_alone, "Mpc", (Mistake(_OUT_OF_REACH_MPC, INF, _IN_KPC, 3),)),
    Comparison(
        "distance_mpc", differences.distance_and_dwarfs, "Mpc", (Mistake(_DWARFS_REACH_MPC, INF, _IN_KPC, 3, 0.7),)
    ),
    *(
        Comparison(f"mag_{c.red}", partial(differences.two_bands, c), "mag", _impossible_colour(c))
        for c in (COLOURS["g_r"], COLOURS["r_z"])
    ),
    *(
        Comparison(f"total_mag_{band}", partial(differences.total_and_band, band), "mag", _TOTAL_MISTAKES)
        for band in LUMINOSITY_BANDS
    ),
    Comparison("mag_r", differences.bare_r_and_g, "mag", _impossible_colour(COLOURS["g_r"], HALF)),
    Comparison("mag_r", differences.bare_r_and_distance, "mag", (Mistake(-INF, -4.5, "It may be a radius", 1, 0.35),)),
    Comparison("distance_mpc", differences.distance_and_light, "mag", (Mistake(-INF, -4.5, _IN_KPC, 2),)),
    *(
        Comparison(f"absmag_{band}", partial(differences.absolute_and_apparent, band), "mag", _ABSOLUTE_MISTAKES)
        for band in LUMINOSITY_BANDS
    ),
    *(
        Comparison(name, partial(differences.colour_and_bands, c), "mag", _colour_mistakes(c))
        for name, c in COLOURS.items()
    ),
    *(Comparison(f"{r}_kpc", partial(differences.two_sizes, r), "dex", _SIZE_MISTAKES) for r in ("r50", "r90")),
    Comparison("log_mstar", differences.mass_and_light, "dex", _MASS_MISTAKES),
)


def _between_rivals(rivals: Sequence[InputTerms]) -> Iterator[Comparison]:
    """Two columns that could each be one band."""
    for layer in rivals:
        for key in sorted(key for key in MAGNITUDES & layer.keys() if layer[key].columns()):
            choice = f"{_OTHER_QUANTITY}. To take the second, use --column {key}={shlex.quote(layer[key].columns()[0])}"
            mistakes = _unrelated(-1.5, 1.5, 0.35, choice.replace("{", "{{").replace("}", "}}"))
            yield Comparison(key, partial(differences.band_and_rival, key, layer[key]), "mag", mistakes)


def contradiction(
    header: Header, inputs: InputTerms, rivals: Sequence[InputTerms] = (), settled: Collection[str] = ()
) -> str | None:
    """The first, in words. `rivals` are readings that lost to `inputs`, and those in `settled` are taken on trust."""
    for key, measure, unit, mistakes in (*_between_rivals(rivals), *COMPARISONS):
        if key not in inputs or key in settled or not (found := measure(inputs)).term:
            continue
        if mistake := next((mistake for mistake in mistakes if is_made(header, mistake, found.term, inputs)), None):
            name, others = inputs[key].columns()[0], " and ".join(_main_columns(found.others, inputs))
            gap = header.votes.typical(formula(np.abs, "{}", found.term))
            fault = f"contradicts {others}: they typically differ by {gap:.3g}" if others else f"is around {gap:,.0f}"
            return (
                f"The column {name}, read as {key}, {fault} {unit}. {mistake.explained(key, name)}. "
                f"To do without {key}, use --column {key}= and to trust {name}, --column {key}={shlex.quote(name)}"
            )
    return None


def _main_columns(term: Term, inputs: InputTerms) -> list[str]:
    minor = {name for key, read in inputs.items() if key.startswith(("ext_", "ebv")) for name in read.columns()}
    return [name for name in dict.fromkeys(term.columns()) if name not in minor][:2] or term.columns()[:1]
