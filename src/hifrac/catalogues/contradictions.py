"""Two ways to the same quantity must agree, as a distance must with a redshift, or the run stops.

Each `Comparison` gives the difference between the two as a term, and the mistakes that a typical difference shows.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hifrac.catalogues.checks import EXAMPLE, Stop, tests_for
from hifrac.catalogues.quantities import (
    INF,
    MAGNITUDES,
    NEARLY_ALL,
    QUANTITIES,
    Mistake,
    column_option,
    distance_of,
    redshift_of,
)
from hifrac.catalogues.terms import ABSENT, Constant, InputTerms, Term, first, formula, log10, where, within
from hifrac.cosmology import H0, LIGHT_SPEED_KMS, kpc_per_arcsec, luminosity_distance_mpc
from hifrac.galaxies.bands import BANDS, COLOURS, LUMINOSITY_BANDS, TYPICAL_EBV, USUAL_FILTERS, Colour

_HUBBLE_FLOW_Z = 0.01  # Nearer than this, a redshift gives no reliable distance.
_K_CORRECTED_Z = 0.2  # Farther than this, K-corrections outgrow the tolerances on magnitudes.
_FARTHEST_Z = 0.55  # Distances are checked as far as any row gets a result.
_COMOVING_Z = 0.15  # Beyond this, the kinds of distance differ plainly.
_FARTHEST_MPC = 2830
_FARTHEST_DWARF_MPC = 720
# The largest peculiar velocities: within the Local Volume, and beyond it, where Virgo lies.
_LOCAL_VOLUME_MPC = 10
_QUIET_FLOW_KMS = 600
_CLUSTER_KMS = 2000
_GROSS_FACTOR = 3  # One row's distance may miss even what those allow by this much.
_SUN_ABSMAG_R = 4.65
_TYPICAL_LOG_MASS_TO_LIGHT = 0.2
_TYPICAL_ABSMAG_R = -20
_DWARF_ABSMAG = -16
_DWARF_LOG_MSTAR = 8.3


class Difference(NamedTuple):
    """An input less what the `others` make of it. It is `ABSENT` unless the table has both."""

    term: Term
    others: Term


class Comparison(NamedTuple):
    """A check of the input `key`. The first mistake that fits stops the run, unless the user named its column."""

    key: str
    difference: Callable[[InputTerms], Difference]
    unit: str
    mistakes: tuple[Mistake, ...]


def contradictions(
    inputs: InputTerms, has_several_rows: bool, rivals: Sequence[InputTerms] = (), trusted: Collection[str] = ()
) -> Iterator[Stop]:
    """Yield a stop for each way in which the inputs could contradict each other.

    `rivals` are readings of other columns that lost to `inputs`. The inputs in `trusted` are not checked.
    """
    for key, difference_of, unit, mistakes in (*_with_rivals(rivals), *_COMPARISONS):
        if key not in inputs or key in trusted or not inputs[key].columns():
            continue
        difference = difference_of(inputs)
        if not difference.term:
            continue
        name = inputs[key].columns()[0]
        others = " and ".join(_main_columns(difference.others, inputs))
        fault = f"contradicts {others}: they typically differ by {EXAMPLE}" if others else f"is around {EXAMPLE}"
        choice = f"To do without {key}, use {column_option(key, '')} and to trust {name}, {column_option(key, name)}"
        for mistake in mistakes:
            message = f"The column {name}, read as {key}, {fault} {unit}. {mistake.explained(key, name)}. {choice}"
            size = formula(np.abs, "{}", difference.term)
            yield Stop(tests_for(mistake, difference.term, has_several_rows), message, size)


def _main_columns(term: Term, inputs: InputTerms) -> list[str]:
    """Return up to two columns of a term for a message, passing over the extinctions."""
    minor = {name for key, other in inputs.items() if key.startswith(("ext_", "ebv")) for name in other.columns()}
    return [name for name in dict.fromkeys(term.columns()) if name not in minor][:2] or term.columns()[:1]


def distance_conflict(inputs: InputTerms) -> Term:
    """Return 1 in each row whose distance no peculiar velocity or ordinary error reconciles with its redshift."""
    distance = within(distance_of(inputs), *QUANTITIES["distance_mpc"].possible)
    z = within(redshift_of(inputs), QUANTITIES["redshift"].possible[0], _FARTHEST_Z)
    return formula(_is_far_from_redshift, "distance against redshift", distance, z, spreads=False)


def _is_far_from_redshift(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    # Tully–Fisher distances put a few of Virgo's galaxies well inside the Local Volume.
    allowance = _largest_peculiar_kms(distance_mpc, _LOCAL_VOLUME_MPC / 2) / LIGHT_SPEED_KMS
    nearest_mpc = luminosity_distance_mpc(z - allowance)
    farthest_mpc = luminosity_distance_mpc(np.maximum(z, 0) + allowance)
    is_far = (distance_mpc * _GROSS_FACTOR < nearest_mpc) | (distance_mpc > farthest_mpc * _GROSS_FACTOR)
    return (is_far & (z != 0)).astype(float)  # A redshift of 0 stands for none.


def _largest_peculiar_kms(distance_mpc: np.ndarray, quiet_within_mpc: float = _LOCAL_VOLUME_MPC) -> np.ndarray:
    return np.where(distance_mpc < quiet_within_mpc, _QUIET_FLOW_KMS, _CLUSTER_KMS)


def _redshift_and_velocity(inputs: InputTerms) -> Difference:
    velocity = inputs.get("cz_kms", ABSENT)
    return Difference(within(inputs["redshift"], below=_K_CORRECTED_Z) * LIGHT_SPEED_KMS - velocity, velocity)


def _distance_and_modulus(inputs: InputTerms) -> Difference:
    modulus = inputs.get("distance_modulus", ABSENT)
    return Difference(log10(inputs["distance_mpc"]) - (modulus / 5 - 5), modulus)


def _distance_and_redshift(key: str, inputs: InputTerms) -> Difference:
    if key != "distance_mpc" and "distance_mpc" in inputs:
        return Difference(ABSENT, ABSENT)
    z = within(redshift_of(inputs), below=_FARTHEST_Z)
    return Difference(formula(_log_distance_ratio, "{} {}", distance_of(inputs), z), z)


def _log_distance_ratio(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return log10(distance / the redshift's distance). Nearby, it counts only what no peculiar velocity explains."""
    allowance_kms = _largest_peculiar_kms(distance_mpc)
    cz_kms = z * LIGHT_SPEED_KMS
    allowed_mpc = np.clip(distance_mpc, (cz_kms - allowance_kms) / H0, (np.maximum(cz_kms, 0) + allowance_kms) / H0)
    return np.log10(distance_mpc / np.where(z > _HUBBLE_FLOW_Z, luminosity_distance_mpc(z), allowed_mpc))


def _distance_and_comoving(inputs: InputTerms) -> Difference:
    z = within(redshift_of(inputs), 0, _FARTHEST_Z)
    return Difference(formula(_comoving_shortfall_dex, "{} {}", inputs["distance_mpc"], z), z)


def _comoving_shortfall_dex(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return log10(D_L / distance) in far rows where it nears log10(1 + z), as for a comoving distance; else 0."""
    shortfall = np.log10(luminosity_distance_mpc(z) / distance_mpc)
    is_comoving = (z > _COMOVING_Z) & (shortfall > 0.6 * np.log10(1 + z))
    return np.where(is_comoving | np.isnan(shortfall), shortfall, 0)


def _where_no_redshift(term: Term, inputs: InputTerms) -> Term:
    """Return the term, but 0 in rows with a redshift, since that is the better check of their distance."""
    return formula(_zero_beside_redshift, "{}", term, redshift_of(inputs), spreads=False) or term


def _zero_beside_redshift(values: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(z) | np.isnan(values), values, 0)


def _distance_alone(inputs: InputTerms) -> Difference:
    return Difference(_where_no_redshift(inputs["distance_mpc"], inputs), ABSENT)


def _distance_of_dwarfs(inputs: InputTerms) -> Difference:
    """Return the distance in the rows that are too faint to be seen from far away, and 0 in the others."""
    absolute = first(*(inputs.get(f"absmag_{band}", ABSENT) for band in "rvbig"))
    faintness = first(absolute - _DWARF_ABSMAG, inputs.get("log_mstar", ABSENT) * -1 + _DWARF_LOG_MSTAR)
    distance = formula(_zero_unless_positive, "{}", inputs["distance_mpc"], faintness)
    return Difference(_where_no_redshift(distance, inputs), ABSENT)


def _zero_unless_positive(values: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.where(test > 0, values, np.where(np.isnan(test), np.nan, 0))


def _distance_and_light(inputs: InputTerms) -> Difference:
    """Return M_r less a typical galaxy's, with r estimated from whichever band there is."""
    as_r = first(*(_apparent(inputs, band) - BANDS[band].typical_minus_r for band in ("r", "v", "b", "k", "w1")))
    excess = _absolute(as_r, inputs["distance_mpc"]) - _TYPICAL_ABSMAG_R
    return Difference(_where_no_redshift(excess, inputs), as_r)


def _at_distance(inputs: InputTerms, difference: Callable[[Term], Term]) -> Term:
    """Return `difference` at the distance that each row will be given."""
    z = within(redshift_of(inputs), below=_K_CORRECTED_Z)
    at_redshift = difference(formula(luminosity_distance_mpc, "{}", z))
    return first(difference(distance_of(inputs)), formula(_zero_if_nearby, "{}", at_redshift, z, spreads=False))


def _zero_if_nearby(difference: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A nearby row agrees rather than abstains, or a few background galaxies would speak for a table of Virgo."""
    return np.where((z > _HUBBLE_FLOW_Z) | np.isnan(difference), difference, 0)


def _dereddened(inputs: InputTerms, key: str, band: str) -> Term:
    per_ebv = USUAL_FILTERS[band].extinction_per_ebv
    stated = inputs.get(f"ext_{band}") or inputs.get("ebv", ABSENT) * per_ebv
    return inputs.get(key, ABSENT) - first(stated, Constant(TYPICAL_EBV * per_ebv))


def _apparent(inputs: InputTerms, band: str) -> Term:
    """Return the dereddened magnitude in a band. For r and i, another band whose colour varies little will do."""
    for other in sorted("rizg", key=lambda other: other != band) if band in ("r", "i") else [band]:
        if term := _dereddened(inputs, f"total_mag_{other}", other) or _dereddened(inputs, f"mag_{other}", other):
            return term + (BANDS[band].typical_minus_r - BANDS[other].typical_minus_r)
    return ABSENT


def _absolute(apparent: Term, distance_mpc: Term) -> Term:
    return formula(_less_modulus, "{}", apparent, distance_mpc, spreads=False)


def _less_modulus(apparent: np.ndarray, distance_mpc: np.ndarray) -> np.ndarray:
    return apparent - 5 * np.log10(distance_mpc) - 25


def _absolute_and_apparent(band: str, inputs: InputTerms) -> Difference:
    apparent = _apparent(inputs, band)
    return Difference(_at_distance(inputs, lambda mpc: inputs[f"absmag_{band}"] - _absolute(apparent, mpc)), apparent)


def _colour_and_its_bands(colour: Colour, inputs: InputTerms) -> Difference:
    blue, red = (_dereddened(inputs, f"mag_{band}", band) for band in (colour.blue, colour.red))
    from_bands = where(blue - red, first(redshift_of(inputs), Constant(0)), below=_K_CORRECTED_Z)
    return Difference(inputs[colour.name] - from_bands, from_bands)


def _one_less_other(key: str, other_key: str, inputs: InputTerms) -> Difference:
    other = inputs.get(other_key, ABSENT)
    return Difference(inputs[key] - other, other)


def _if_bare_r(difference_of: Callable[[InputTerms], Difference], inputs: InputTerms) -> Difference:
    """A column called only `r` may be a radius, so it gets stricter checks."""
    return difference_of(inputs) if inputs["mag_r"].columns() in (["r"], ["R"]) else Difference(ABSENT, ABSENT)


def _r_and_distance(inputs: InputTerms) -> Difference:
    excess = _at_distance(inputs, lambda mpc: _absolute(inputs["mag_r"], mpc) - _TYPICAL_ABSMAG_R)
    return Difference(excess, distance_of(inputs) or redshift_of(inputs))


def _two_sizes(radius: str, inputs: InputTerms) -> Difference:
    angle = inputs.get(f"{radius}_arcsec", ABSENT)
    z = first(within(redshift_of(inputs), below=_K_CORRECTED_Z), Constant(0))

    def log_ratio(distance_mpc: Term) -> Term:
        return log10(inputs[f"{radius}_kpc"] / (angle * formula(kpc_per_arcsec, "{}", distance_mpc, z)))

    return Difference(_at_distance(inputs, log_ratio), angle)


def _mass_and_light(inputs: InputTerms) -> Difference:
    """Return log10 of the mass-to-light ratio in r, less a typical galaxy's."""

    def excess_dex(absmag_r: Term) -> Term:
        return inputs["log_mstar"] + (absmag_r - _SUN_ABSMAG_R) * 0.4 - _TYPICAL_LOG_MASS_TO_LIGHT

    absolute = first(inputs.get("absmag_r", ABSENT), inputs.get("absmag_i", ABSENT))
    apparent = _apparent(inputs, "r")
    from_apparent = _at_distance(inputs, lambda mpc: excess_dex(_absolute(apparent, mpc)))
    return Difference(first(excess_dex(absolute), from_apparent), absolute or apparent)


def _magnitude_and_rival(key: str, rival: Term, inputs: InputTerms) -> Difference:
    return Difference(ABSENT if rival.columns() == inputs[key].columns() else inputs[key] - rival, rival)


def _with_rivals(rivals: Sequence[InputTerms]) -> Iterator[Comparison]:
    """Yield a comparison for each unread column that could as well be one of the magnitudes."""
    for rival in rivals:
        for key in sorted(key for key in MAGNITUDES & rival.keys() if rival[key].columns()):
            cause = f"{_OTHER_QUANTITY}. To take the second, use {column_option(key, rival[key].columns()[0])}"
            mistakes = _outside(-1.5, 1.5, 0.35, cause)
            yield Comparison(key, partial(_magnitude_and_rival, key, rival[key]), "mag", mistakes)


_LITTLE_H = "It seems to assume h = 1: if so, use `h0=100`"
_OTHER_QUANTITY = "One of the two may be another quantity, such as a radius or a flux"
_SEPARATION = "It may not be a distance in Mpc, but one from a cluster's centre, or a match's separation"
_OTHER_BAND = "It may be in another band, or for another distance"
_COMOVING = "It may be a comoving or an angular-diameter distance, and must be the luminosity distance"


def _beyond(tolerance: float, cause: str, share: float = 0.5, fewest_rows: int = 1) -> tuple[Mistake, ...]:
    """Return the mistakes of being too high, and of being too low, in most rows."""
    ranges = (tolerance, INF), (-INF, -tolerance)
    return tuple(Mistake(low, high, cause, fewest_rows=fewest_rows, share=share) for low, high in ranges)


def _outside(low: float, high: float, share: float, cause: str = _OTHER_QUANTITY) -> tuple[Mistake]:
    """Return the mistake of being another quantity, which errs on both sides."""
    return (Mistake(low, high, cause, share=share, is_outside=True),)


def _little_h(low: float, high: float, margin: float) -> tuple[Mistake, Mistake]:
    """Three rows between `low` and `high` show h = 1. It takes eight if they scatter by `margin` beyond."""
    scattered = Mistake(low - margin, high + margin, _LITTLE_H, fewest_rows=8, share=0.6)
    return Mistake(low, high, _LITTLE_H, fewest_rows=3), scattered


def _in_kpc(low: float, high: float, fewest_rows: int = 1, share: float = NEARLY_ALL) -> Mistake:
    cause = "It seems to be in kpc: if so, use {option}"
    return Mistake(low, high, cause, unit="kpc", fewest_rows=fewest_rows, share=share)


def _impossible_colour(colour: Colour, share: float = NEARLY_ALL) -> tuple[Mistake]:
    """Return the mistake for the red band less the blue."""
    bluest, reddest = colour.possible
    return _outside(-reddest - 1, 1 - bluest, share)


def _colour_mistakes(colour: Colour) -> tuple[Mistake, ...]:
    """Dust and the choice of aperture move a colour by more, the farther apart its bands are."""
    span = math.log(BANDS[colour.red].wavelength_nm / BANDS[colour.blue].wavelength_nm)
    return _beyond(float(np.clip(span, 0.4, 1)), "It may be in other filters, or in Vega magnitudes")


_DISTANCE_MISTAKES = (
    Mistake(5, INF, "It seems to be in pc: if so, use {option}", unit="pc"),
    _in_kpc(2, 4),
    *_little_h(-0.19, -0.15, 0.04),
    *_beyond(0.6, _SEPARATION),
    *_beyond(0.3, _SEPARATION, fewest_rows=3),
    *_beyond(0.15, "It may assume another H0: see `h0=`", share=0.75, fewest_rows=8),
)
# Dust and K-corrections make an absolute magnitude brighter, and h = 1 makes it 0.77 fainter.
_ABSOLUTE_MISTAKES = (
    *_little_h(0.55, 1.0, 0.12),
    Mistake(1.0, INF, _OTHER_BAND, share=0.5),
    Mistake(-INF, -1.5, _OTHER_BAND, share=0.5),
)
_SIZE_MISTAKES = (*_little_h(-0.165, -0.11, 0.03), *_beyond(0.25, "One may be a diameter, or in another unit"))
_TOO_LUMINOUS = (-INF, -4.5)  # in magnitudes, against a typical galaxy

# Causes come before their effects: a wrong distance upsets the magnitudes, sizes and masses too.
_COMPARISONS = (
    Comparison("redshift", _redshift_and_velocity, "km/s", _beyond(2000, "One may be another velocity")),
    Comparison("distance_mpc", _distance_and_modulus, "dex", _DISTANCE_MISTAKES),
    *(
        Comparison(key, partial(_distance_and_redshift, key), "dex", _DISTANCE_MISTAKES)
        for key in ("distance_mpc", "distance_modulus")
    ),
    Comparison("distance_mpc", _distance_and_comoving, "dex", (Mistake(0, INF, _COMOVING, share=0.5),)),
    Comparison("distance_mpc", _distance_alone, "Mpc", (_in_kpc(_FARTHEST_MPC, INF, fewest_rows=3),)),
    Comparison("distance_mpc", _distance_of_dwarfs, "Mpc", (_in_kpc(_FARTHEST_DWARF_MPC, INF, 3, share=0.7),)),
    *(
        Comparison(f"mag_{c.red}", partial(_one_less_other, f"mag_{c.red}", f"mag_{c.blue}"), "mag",
                   _impossible_colour(c))
        for c in (COLOURS["g_r"], COLOURS["r_z"])
    ),
    *(
        Comparison(f"total_mag_{band}", partial(_one_less_other, f"total_mag_{band}", f"mag_{band}"), "mag",
                   _outside(-2.5, 2.5, NEARLY_ALL))
        for band in LUMINOSITY_BANDS
    ),
    Comparison("mag_r", partial(_if_bare_r, partial(_one_less_other, "mag_r", "mag_g")), "mag",
               _impossible_colour(COLOURS["g_r"], share=0.5)),
    Comparison("mag_r", partial(_if_bare_r, _r_and_distance), "mag",
               (Mistake(*_TOO_LUMINOUS, "It may be a radius", share=0.35),)),
    Comparison("distance_mpc", _distance_and_light, "mag", (_in_kpc(*_TOO_LUMINOUS, fewest_rows=2),)),
    *(
        Comparison(f"absmag_{band}", partial(_absolute_and_apparent, band), "mag", _ABSOLUTE_MISTAKES)
        for band in LUMINOSITY_BANDS
    ),
    *(
        Comparison(name, partial(_colour_and_its_bands, colour), "mag", _colour_mistakes(colour))
        for name, colour in COLOURS.items()
    ),
    *(Comparison(f"{radius}_kpc", partial(_two_sizes, radius), "dex", _SIZE_MISTAKES) for radius in ("r50", "r90")),
    Comparison("log_mstar", _mass_and_light, "dex",
               _beyond(1.3, "It may be a halo's mass, or in other units", NEARLY_ALL)),
)  # fmt: skip
