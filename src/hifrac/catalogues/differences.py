"""For each pair of ways to one quantity, the formula for their difference; `ABSENT` unless a table has both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.derived import distance_of, redshift_of
from hifrac.catalogues.quantities import QUANTITIES
from hifrac.catalogues.terms import ABSENT, Constant, Term, first, formula, log10, where, within
from hifrac.cosmology import H0, LIGHT_SPEED_KMS, kpc_per_arcsec, luminosity_distance_mpc
from hifrac.galaxies.bands import BANDS, COLOURS, TYPICAL_EBV, USUAL_FILTERS, Colour

# Nearer than this a redshift gives no reliable distance, and farther, K-corrections outgrow the tolerances.
_HUBBLE_FLOW_Z, _FARTHEST_Z = 0.01, 0.2
# Distances are checked as far as any row gets a result, and beyond the second, their kinds differ plainly.
_REACH_Z, _COMOVING_Z = 0.55, 0.15
# The largest peculiar velocities: within the Local Volume, and beyond it, where Virgo lies.
_LOCAL_VOLUME_MPC, _QUIET_FLOW_KMS, _CLUSTER_KMS = 10, 600, 2000
_GROSS_FACTOR = 3  # by which one row's distance may miss even what those allow
_SUN_ABSMAG_R, _TYPICAL_LOG_MASS_TO_LIGHT = 4.65, 0.2
_TYPICAL_ABSMAG_R = -20
_DWARF_ABSMAG, _DWARF_LOG_MSTAR = -16, 8.3


class Difference(NamedTuple):
    """The input that would be used, less what the others make of it."""

    term: Term
    others: Term


def _peculiar_kms(distance_mpc: np.ndarray, quiet_mpc: float = _LOCAL_VOLUME_MPC) -> np.ndarray:
    return np.where(distance_mpc < quiet_mpc, _QUIET_FLOW_KMS, _CLUSTER_KMS)


def _is_far_from_redshift(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    # Tully–Fisher distances put a few of Virgo's galaxies well inside the Local Volume.
    allowance = _peculiar_kms(distance_mpc, _LOCAL_VOLUME_MPC / 2) / LIGHT_SPEED_KMS
    nearest, farthest = luminosity_distance_mpc(z - allowance), luminosity_distance_mpc(np.maximum(z, 0) + allowance)
    is_far = (distance_mpc * _GROSS_FACTOR < nearest) | (distance_mpc > farthest * _GROSS_FACTOR)
    return (is_far & (z != 0)).astype(float)  # A redshift of 0 stands for none.


def distance_conflict(inputs: InputTerms) -> Term:
    """1 in each row whose distance no peculiar velocity or ordinary error reconciles with its redshift."""
    distance = within(distance_of(inputs), *QUANTITIES["distance_mpc"].possible)
    z = within(redshift_of(inputs), QUANTITIES["redshift"].possible[0], _REACH_Z)
    return formula(_is_far_from_redshift, "distance against redshift", distance, z, spreads=False)


def _distance_dex(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Nearby, only what no peculiar velocity could explain."""
    allowance_kms = _peculiar_kms(distance_mpc)
    cz_kms = z * LIGHT_SPEED_KMS
    allowed_mpc = np.clip(distance_mpc, (cz_kms - allowance_kms) / H0, (np.maximum(cz_kms, 0) + allowance_kms) / H0)
    return np.log10(distance_mpc / np.where(z > _HUBBLE_FLOW_Z, luminosity_distance_mpc(z), allowed_mpc))


def _if_in_flow(difference: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A nearby row agrees rather than abstains, or a few background galaxies would speak for a table of Virgo."""
    return np.where((z > _HUBBLE_FLOW_Z) | np.isnan(difference), difference, 0)


def _redshift(inputs: InputTerms) -> Term:
    return within(redshift_of(inputs), below=_FARTHEST_Z)


def _at_distance(inputs: InputTerms, difference: Callable[[Term], Term]) -> Term:
    """`difference` at the distance that each row will be given."""
    z = _redshift(inputs)
    by_redshift = formula(_if_in_flow, "{}", difference(formula(luminosity_distance_mpc, "{}", z)), z, spreads=False)
    return first(difference(distance_of(inputs)), by_redshift)


def _dereddened(inputs: InputTerms, key: str, band: str) -> Term:
    if key not in inputs:
        return ABSENT
    per_ebv = USUAL_FILTERS[band].extinction_per_ebv
    stated = inputs.get(f"ext_{band}") or inputs.get("ebv", ABSENT) * per_ebv
    return inputs[key] - first(stated, Constant(TYPICAL_EBV * per_ebv))


def _apparent(inputs: InputTerms, band: str) -> Term:
    """In this band, from it or from another whose colour varies little."""
    for other in sorted("rizg", key=lambda other: other != band) if band in ("r", "i") else [band]:
        if term := _dereddened(inputs, f"total_mag_{other}", other) or _dereddened(inputs, f"mag_{other}", other):
            return term + (BANDS[band].typical_minus_r - BANDS[other].typical_minus_r)
    return ABSENT


def _less_modulus(apparent: np.ndarray, distance_mpc: np.ndarray) -> np.ndarray:
    return apparent - 5 * np.log10(distance_mpc) - 25


def _absolute(apparent: Term, distance_mpc: Term) -> Term:
    return formula(_less_modulus, "{}", apparent, distance_mpc, spreads=False)


def distance_and_modulus(inputs: InputTerms) -> Difference:
    modulus = inputs.get("distance_modulus", ABSENT)
    return Difference(log10(inputs["distance_mpc"]) - (modulus / 5 - 5), modulus)


def distance_and_redshift(key: str, inputs: InputTerms) -> Difference:
    if key != "distance_mpc" and "distance_mpc" in inputs:
        return Difference(ABSENT, ABSENT)
    z = within(redshift_of(inputs), below=_REACH_Z)
    return Difference(formula(_distance_dex, "{} {}", distance_of(inputs), z), z)


def _comoving_dex(distance_mpc: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The shortfall, in the far rows that are comoving distances or cz/H0; 0 in the others."""
    shortfall = np.log10(luminosity_distance_mpc(z) / distance_mpc)
    is_comoving = (z > _COMOVING_Z) & (shortfall > 0.6 * np.log10(1 + z))
    return np.where(is_comoving | np.isnan(shortfall), shortfall, 0)


def distance_and_comoving(inputs: InputTerms) -> Difference:
    z = within(redshift_of(inputs), 0, _REACH_Z)
    return Difference(formula(_comoving_dex, "{} {}", inputs["distance_mpc"], z), z)


def _if_no_redshift(values: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A row with a redshift agrees, since that is the better check of its distance."""
    return np.where(np.isnan(z) | np.isnan(values), values, 0)


def _if_positive(values: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.where(test > 0, values, 0 * test)


def _unchecked(values: Term, inputs: InputTerms) -> Term:
    return formula(_if_no_redshift, "{}", values, redshift_of(inputs), spreads=False) or values


def distance_alone(inputs: InputTerms) -> Difference:
    return Difference(_unchecked(inputs["distance_mpc"], inputs), ABSENT)


def distance_and_dwarfs(inputs: InputTerms) -> Difference:
    """The distance, in the rows that are too faint to be seen from far away."""
    light = (inputs.get(f"absmag_{band}", ABSENT) for band in "rvbig")
    is_dwarf = (
        next(filter(None, light), ABSENT) - _DWARF_ABSMAG or inputs.get("log_mstar", ABSENT) * -1 + _DWARF_LOG_MSTAR
    )
    return Difference(_unchecked(formula(_if_positive, "{}", inputs["distance_mpc"], is_dwarf), inputs), ABSENT)


def _as_r(inputs: InputTerms) -> Term:
    """Roughly, from whichever band there is."""
    others = (_apparent(inputs, band) - BANDS[band].typical_minus_r for band in ("r", "v", "b", "k", "w1"))
    return next(filter(None, others), ABSENT)


def distance_and_light(inputs: InputTerms) -> Difference:
    apparent = _as_r(inputs)
    return Difference(_unchecked(_absolute(apparent, inputs["distance_mpc"]) - _TYPICAL_ABSMAG_R, inputs), apparent)


def redshift_and_velocity(inputs: InputTerms) -> Difference:
    z, velocity = within(inputs["redshift"], below=_FARTHEST_Z), inputs.get("cz_kms", ABSENT)
    return Difference(z * LIGHT_SPEED_KMS - velocity, velocity)


def absolute_and_apparent(band: str, inputs: InputTerms) -> Difference:
    apparent = _apparent(inputs, band)
    return Difference(_at_distance(inputs, lambda at: inputs[f"absmag_{band}"] - _absolute(apparent, at)), apparent)


def _bands(colour: Colour, inputs: InputTerms) -> Term:
    blue, red = (_dereddened(inputs, f"mag_{band}", band) for band in (colour.blue, colour.red))
    return where(blue - red, first(redshift_of(inputs), Constant(0)), below=_FARTHEST_Z)


def colour_and_bands(colour: Colour, inputs: InputTerms) -> Difference:
    return Difference(inputs[colour.name] - _bands(colour, inputs), _bands(colour, inputs))


def two_bands(colour: Colour, inputs: InputTerms) -> Difference:
    blue = inputs.get(f"mag_{colour.blue}", ABSENT)
    return Difference(inputs[f"mag_{colour.red}"] - blue, blue)


def total_and_band(band: str, inputs: InputTerms) -> Difference:
    other = inputs.get(f"mag_{band}", ABSENT)
    return Difference(inputs[f"total_mag_{band}"] - other, other)


def _is_bare_r(inputs: InputTerms) -> bool:
    return inputs["mag_r"].columns() in (["r"], ["R"])


def bare_r_and_g(inputs: InputTerms) -> Difference:
    return two_bands(COLOURS["g_r"], inputs) if _is_bare_r(inputs) else Difference(ABSENT, ABSENT)


def bare_r_and_distance(inputs: InputTerms) -> Difference:
    """A column called only `r` is a guess, which must not make galaxies far brighter than any can be."""
    if not _is_bare_r(inputs):
        return Difference(ABSENT, ABSENT)
    place = distance_of(inputs) or redshift_of(inputs)
    return Difference(_at_distance(inputs, lambda at: _absolute(inputs["mag_r"], at) - _TYPICAL_ABSMAG_R), place)


def two_sizes(radius: str, inputs: InputTerms) -> Difference:
    angle, z = inputs.get(f"{radius}_arcsec", ABSENT), first(_redshift(inputs), Constant(0))

    def difference(distance_mpc: Term) -> Term:
        return log10(inputs[f"{radius}_kpc"] / (angle * formula(kpc_per_arcsec, "{}", distance_mpc, z)))

    return Difference(_at_distance(inputs, difference), angle)


def _excess_mass_dex(log_mstar: np.ndarray, absmag_r: np.ndarray) -> np.ndarray:
    return log_mstar + 0.4 * (absmag_r - _SUN_ABSMAG_R) - _TYPICAL_LOG_MASS_TO_LIGHT


def mass_and_light(inputs: InputTerms) -> Difference:
    def difference(absmag_r: Term) -> Term:
        return formula(_excess_mass_dex, "{}", inputs["log_mstar"], absmag_r, spreads=False)

    if absolute := inputs.get("absmag_r") or inputs.get("absmag_i"):
        return Difference(difference(absolute), absolute)
    apparent = _apparent(inputs, "r")
    return Difference(_at_distance(inputs, lambda at: difference(_absolute(apparent, at))), apparent)


def band_and_rival(key: str, rival: Term, inputs: InputTerms) -> Difference:
    return Difference(ABSENT if rival.columns() == inputs[key].columns() else inputs[key] - rival, rival)
