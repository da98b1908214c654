"""The features that a model can take: how each is worked out, and how well catalogues know it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hifrac.cosmology import kpc_per_arcsec
from hifrac.galaxies.bands import COLOURS
from hifrac.galaxies.distances import DEX_PER_RELATIVE_ERROR, Distances
from hifrac.galaxies.filters import APERTURES, USUAL_FILTERS
from hifrac.galaxies.measurements import (
    EXTRA_COLUMN_PREFIX,
    Measured,
    Measurements,
    Values,
    first_measured,
    in_quadrature,
    or_else,
    without_impossible,
)
from hifrac.galaxies.photometry import Photometry
from hifrac.galaxies.spectra import REST_FRAME, Spectra
from hifrac.sky.groups import LARGEST_ERROR

POSSIBLE_CONCENTRATION = (1, 12)
# From a radius along the major axis, such as RESOLVE's, a Petrosian one is radius × factor × (b/a)**power.
MAJOR_TO_PETROSIAN = {"r50": (0.79, 0.2), "r90": (0.68, 0.05)}
# For the conversions that need a b/a, where there is none.
TYPICAL_AXIS_RATIO = 0.55
# How an isophote shrinks as the galaxy is dimmed (de Vaucouleurs et al. 1991).
LOG_D25_PER_MAG = 0.09
# It tells a survey's flux limit, so only a model of detections takes it.
DISTANCE_FEATURE = "log_distance_mpc"
ENVIRONMENT = "environment"
# A model fitted without it has this name in its place, which no row has a value for.
UNKNOWN_ENVIRONMENT = "unknown_environment"


class Evidence(NamedTuple):
    """What features are worked out from."""

    measurements: Measurements
    place: Distances
    light: Photometry
    spectra: Spectra
    environment: Measured
    log_concentration: Measured


@dataclass(frozen=True)
class Feature:
    """A physical property. Errors are in its own unit.

    A model has learnt the `usual_error` of the training surveys as scatter, so only a declared error's excess counts.
    `zero_point_error` is how far surveys differ without saying so, which a network must not read meaning into.
    """

    name: str
    measure: Callable[[Evidence], Measured]
    usual_error: float
    zero_point_error: float = 0.0
    per_dex_of_distance: float = 0.0
    # Set where it fixes a galaxy's scale, as one such feature must: how its error passes to log M_HI.
    mass_dex_per_error: float | None = None
    # The rest shape the mock catalogues: the largest error declared, and the share of rows that have it.
    largest_error: float | None = None
    share: float | None = None
    share_beside: tuple[str, float] | None = None  # in the rows that have this earlier feature


def _from_light(name: str, known: Evidence) -> Measured:
    return known.light.features.get(name, Measured())


def to_our_distance_dex(their_distance_mpc: Values, place: Distances) -> np.ndarray | int:
    """The shift of a mass that a survey worked out for a distance of its own."""
    if their_distance_mpc is None:
        return 0
    return or_else(2 * np.log10(place.luminosity_mpc / their_distance_mpc), 0)


def at_our_distance(stated: Measured, known: Evidence) -> Measured:
    """Return the log of a stellar mass or a star formation rate, moved from the catalogue's distance to ours."""
    if stated.value is None:
        return stated
    shift_dex = to_our_distance_dex(known.measurements.log_mstar_distance_mpc, known.place)
    return Measured(stated.value + shift_dex, stated.error)


def _log_mstar(known: Evidence) -> Measured:
    mass = at_our_distance(known.measurements.log_mstar, known)
    offset_dex = known.measurements.log_mstar_offset_dex
    if mass.value is None or offset_dex is None:
        return mass
    return Measured(mass.value + or_else(offset_dex, 0), mass.error)


def _log_size_kpc(size_kpc: Measured, size_arcsec: Measured, place: Distances) -> Measured:
    """Return log10 of a size in kpc, with its error in dex. A row's size in kpc wins over its angular one."""
    choices = []
    for size, is_angle in (size_kpc, False), (size_arcsec, True):
        if size.value is not None:
            error_dex = None if size.error is None else DEX_PER_RELATIVE_ERROR * size.error / size.value
            kpc = kpc_per_arcsec(place.luminosity_mpc, place.redshift) if is_angle else 1
            choices.append(Measured(np.log10(size.value * kpc), error_dex))
    return first_measured(*choices)


def _log_r50_kpc(known: Evidence) -> Measured:
    """SDSS's circular Petrosian radius, from a circular one or else from the semi-major axis."""
    measurements = known.measurements
    radius = _log_size_kpc(measurements.r50_kpc, measurements.r50_arcsec, known.place)
    major = _log_size_kpc(measurements.r50_major_kpc, measurements.r50_major_arcsec, known.place)
    if major.value is not None:
        factor, power = MAJOR_TO_PETROSIAN["r50"]
        axis_ratio = or_else(measurements.axis_ratio.value, TYPICAL_AXIS_RATIO)
        radius = first_measured(radius, Measured(major.value + np.log10(factor * axis_ratio**power), major.error))
    if radius.value is None or measurements.aperture is None:
        return radius
    size_dex = np.array([known.spectra.apertures[name].size_dex for name in APERTURES], np.float32)
    return Measured(radius.value + size_dex[measurements.aperture_indices(default=0)], radius.error)


def _log_d25_kpc(known: Evidence) -> Measured:
    """As it would be without the Milky Way's dust and the dimming that comes with redshift."""
    size = _log_size_kpc(known.measurements.d25_kpc, known.measurements.d25_arcsec, known.place)
    if size.value is None:
        return size
    dimming_mag = USUAL_FILTERS["b"].extinction_per_ebv * or_else(known.light.ebv, 0)
    dimming_mag = dimming_mag + 10 * np.log10(1 + or_else(known.place.redshift, 0))
    return Measured(size.value + LOG_D25_PER_MAG * np.minimum(dimming_mag, 3), size.error)


def log_concentration(measurements: Measurements) -> tuple[Measured, Any]:
    """Return log10(R90/R50), which needs no distance, and a mask of the rows whose ratio was impossible."""
    choices = []
    has_bad_value = np.False_
    for r50, r90 in (measurements.r50_kpc, measurements.r90_kpc), (measurements.r50_arcsec, measurements.r90_arcsec):
        if r50.value is not None and r90.value is not None:
            pairs = (r50.error, r50.value), (r90.error, r90.value)
            errors = (DEX_PER_RELATIVE_ERROR * error / radius for error, radius in pairs if error is not None)
            ratio, is_impossible = without_impossible(r90.value / r50.value, POSSIBLE_CONCENTRATION)
            has_bad_value = has_bad_value | is_impossible
            choices.append(Measured(np.log10(ratio), in_quadrature(*errors)))
    return first_measured(*choices), has_bad_value


_RECORDS = (
    Feature("absmag_r", partial(_from_light, "absmag_r"), 0.05, 0.04, -5, mass_dex_per_error=0.2),
    Feature("log_mstar", _log_mstar, 0.1, 0.04, 2, mass_dex_per_error=0.7, largest_error=0.7),
    *(Feature(name, partial(_from_light, name), c.usual_error, c.zero_point_error) for name, c in COLOURS.items()),
    Feature("log_r50_kpc", _log_r50_kpc, 0.03, 0.015, 1, largest_error=0.35, share=0.55),
    Feature("log_concentration", lambda known: known.log_concentration, 0.03, 0.005,
            largest_error=0.3, share=0.05, share_beside=("log_r50_kpc", 0.7)),
    Feature("axis_ratio", lambda known: known.measurements.axis_ratio, 0.05,
            largest_error=0.35, share=0.25, share_beside=("log_r50_kpc", 0.7)),
    Feature("log_sfr", lambda known: at_our_distance(known.measurements.log_sfr, known), 0.3, 0.05, 2,
            largest_error=1.5, share=0.1, share_beside=("log_mstar", 0.5)),
    Feature("log_d25_kpc", _log_d25_kpc, 0.06, 0.02, 1,
            largest_error=0.3, share=0.4, share_beside=("log_r50_kpc", 0.1)),
    Feature("t_type", lambda known: known.measurements.t_type, 1.2, 0.3,
            largest_error=6, share=0.06, share_beside=("log_d25_kpc", 0.65)),
    Feature(ENVIRONMENT, lambda known: known.environment, 0.15, largest_error=LARGEST_ERROR, share=0.6),
)  # fmt: skip
FEATURES = {feature.name: feature for feature in _RECORDS}
# Models of format 1 learnt photometry as observed, out to this redshift. Their features have these names.
AS_OBSERVED, OBSERVED_TO_REDSHIFT = {f"{name}_observed": name for name in REST_FRAME}, 0.05
READABLE_FEATURES = FEATURES | {name: FEATURES[rest] for name, rest in AS_OBSERVED.items()}
SCALE_FEATURES = tuple(name for name, feature in READABLE_FEATURES.items() if feature.mass_dex_per_error)


def raw_columns_of(features: Sequence[str]) -> tuple[str, ...]:
    """The table's own columns among these."""
    return tuple(name.removeprefix(EXTRA_COLUMN_PREFIX) for name in features if name.startswith(EXTRA_COLUMN_PREFIX))


def needs_of(features: Sequence[str]) -> tuple[str, ...]:
    """What else a table must hold to give these, in the words of `read_columns`."""
    if DISTANCE_FEATURE in features:
        return "prediction", "distance"
    return ("prediction",) if len(raw_columns_of(features)) < len(features) else ()
