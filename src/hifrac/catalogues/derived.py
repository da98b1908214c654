"""Inputs that are other ways to write a redshift, a distance or an axis ratio, and that fill those columns' gaps."""

import math
from collections import defaultdict

import numpy as np

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.quantities import QUANTITIES
from hifrac.catalogues.terms import ABSENT, Term, first, formula
from hifrac.cosmology import LIGHT_SPEED_KMS

LOG_MASS_PER_FLUX = math.log10(2.356e5)  # M☉ per Jy km/s at 1 Mpc
DISC_THICKNESS = 0.2  # the axis ratio of a disc seen edge-on
_CONVERTED = {
    name + suffix
    for name in ("cz_kms", "distance_modulus", "ellipticity", "inclination_deg")
    for suffix in ("", "_err")
}


def _distance_mpc(modulus: np.ndarray) -> np.ndarray:
    return np.where(modulus == 0, np.nan, 10 ** (modulus / 5 - 5))


def disc_axis_ratio(inclination_deg: np.ndarray, thickness: np.ndarray | float = DISC_THICKNESS) -> np.ndarray:
    return np.sqrt(1 - (1 - thickness**2) * np.sin(np.radians(inclination_deg)) ** 2)


def _axis_ratio(inclination_deg: np.ndarray) -> np.ndarray:
    low, high = QUANTITIES["inclination_deg"].possible
    return np.where((inclination_deg < low) | (inclination_deg > high), np.inf, disc_axis_ratio(inclination_deg))


def redshift_of(inputs: InputTerms) -> Term:
    return first(inputs.get("redshift", ABSENT), inputs.get("cz_kms", ABSENT) / LIGHT_SPEED_KMS)


def distance_of(inputs: InputTerms) -> Term:
    from_modulus = formula(_distance_mpc, "distance({})", inputs.get("distance_modulus", ABSENT))
    return first(inputs.get("distance_mpc", ABSENT), from_modulus)


def with_derived(inputs: InputTerms) -> InputTerms:
    """`inputs`, with each of these turned into the one that it stands for."""
    if inputs.keys().isdisjoint(_CONVERTED):
        return inputs
    given = defaultdict(lambda: ABSENT, inputs)
    distance = distance_of(inputs)
    derived = {
        "redshift": redshift_of(inputs),
        "redshift_err": first(given["redshift_err"], given["cz_kms_err"] / LIGHT_SPEED_KMS),
        "distance_mpc": distance,
        "distance_mpc_err": first(
            given["distance_mpc_err"], distance * given["distance_modulus_err"] * (math.log(10) / 5)
        ),
        "axis_ratio": first(
            given["axis_ratio"],
            formula(np.subtract, "{} - {}", 1, given["ellipticity"]),
            formula(_axis_ratio, "b/a({})", given["inclination_deg"]),
        ),
        "axis_ratio_err": first(given["axis_ratio_err"], given["ellipticity_err"]),
    }
    return {key: term for key, term in (inputs | derived).items() if term and key not in _CONVERTED}
