"""The one way from a catalogue's measurements to physical quantities, for training and prediction alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.distances import Distances, distances
from hifrac.galaxies.features import (
    AS_OBSERVED,
    DISTANCE_FEATURE,
    FEATURES,
    OBSERVED_TO_REDSHIFT,
    Evidence,
    at_our_distance,
    log_concentration,
    to_our_distance_dex,
)
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX, Measured, Measurements, Values, first_known, or_else
from hifrac.galaxies.membership import among_groups
from hifrac.galaxies.photometry import Photometry, rest_frame
from hifrac.galaxies.spectra import Spectra, shipped_spectra
from hifrac.galaxies.stellar_mass import photometric_log_mstar

# An error in distance moves the luminosity, and the HI mass follows it a little less than in proportion.
MASS_DEX_PER_DISTANCE_DEX = 1.5
# Beyond this a K-correction's slope says nothing.
LARGEST_REDSHIFT_ERROR = 0.15
# Paths in `Measurements`: the arrays that `prepared` leaves alone, and the others that keep their double precision.
_KEPT_AS_GIVEN = ("ra_deg.", "dec_deg.", "extra_columns.")
_HI_MASSES = ("hi.log_mass.", "hi.log_limit")


@dataclass(frozen=True)
class Galaxies:
    """One entry a galaxy, NaN where unknown. `features` and `errors` list only what some row has."""

    ra: np.ndarray
    dec: np.ndarray
    cz_kms: np.ndarray  # heliocentric
    redshift: np.ndarray  # the same, or else from the distance
    redshift_err: np.ndarray
    distance_mpc: np.ndarray  # the luminosity distance
    mass_err_dex: np.ndarray  # what the errors of its distance, redshift and reddening add to a prediction
    aperture_err_dex: np.ndarray  # likewise, but common to a catalogue
    evolution: np.ndarray  # the power of 1 + z that the user set
    log_mstar: np.ndarray  # as given but at our distance, like log_mhi; or else from photometry
    colour: np.ndarray  # the rest-frame g−r as measured, or else estimated from another colour
    r50_kpc: np.ndarray
    axis_ratio: np.ndarray
    log_mhi: np.ndarray
    log_mhi_err: np.ndarray
    log_mhi_limit: np.ndarray
    features: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]  # in excess of each feature's usual error
    flags: np.ndarray
    light_at: Callable[[float], Photometry]  # K-corrected to this redshift

    def __len__(self) -> int:
        return len(self.flags)

    def feature_arrays(self, names: Sequence[str]) -> tuple[list[Any], list[Any]]:
        """The values and the errors of the named features. What no row has is NaN, with an error of 0."""
        features, errors = dict(self.features), dict(self.errors)
        if DISTANCE_FEATURE in names:
            features[DISTANCE_FEATURE] = np.log10(self.distance_mpc)
        if observed := AS_OBSERVED.keys() & names:
            light = self.light_at(OBSERVED_TO_REDSHIFT)
            for name in observed:
                features[name] = or_else(light.features.get(AS_OBSERVED[name], Measured()).value, np.nan)
                errors[name] = or_else(errors.get(AS_OBSERVED[name]), 0)
        return [features.get(name, np.nan) for name in names], [errors.get(name, 0) for name in names]

    def feature_matrices(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The same as float32, each shaped (features, galaxies)."""
        matrices = np.empty((2, len(names), len(self)), np.float32)
        for row, array in zip(chain(*matrices), chain(*self.feature_arrays(names)), strict=True):
            row[:] = array
        return matrices[0], matrices[1]


def _mass_error_dex(measurements: Measurements, place: Distances, light: Photometry) -> np.ndarray:
    """A redshift that is too high makes a galaxy both brighter and bluer, so those two errors add in step."""
    variance = (MASS_DEX_PER_DISTANCE_DEX * place.error_dex) ** 2 + or_else(np.asarray(light.dust_error_dex), 0) ** 2
    if (redshift_err := measurements.redshift.error) is not None:
        by_colours = or_else(light.dex_per_redshift * np.minimum(redshift_err, LARGEST_REDSHIFT_ERROR), 0)
        by_distance = np.where(np.isnan(measurements.filled(measurements.distance_mpc.value)), place.error_dex, 0)
        variance = variance + by_colours * (by_colours + 2 * MASS_DEX_PER_DISTANCE_DEX * by_distance)
    return np.sqrt(np.fmax(variance, 0), dtype=np.float32)


def prepared(measurements: Measurements) -> Measurements:
    """Return the measurements as the steps of `derive` take them.

    All but positions, HI masses and extra columns are in single precision, which is ample and twice as fast. A star
    or a quasar keeps only its position and extra columns, so that nothing of it reaches a plan, a total or a fit.
    """
    is_not_galaxy = measurements.is_not_galaxy
    has_stars = is_not_galaxy is not None and is_not_galaxy.any()
    arrays = {}
    for path, values in measurements.arrays().items():
        if values.dtype.kind == "f" and not path.startswith(_KEPT_AS_GIVEN):
            converted = values if path.startswith(_HI_MASSES) else values.astype(np.float32)
            arrays[path] = np.where(np.asarray(is_not_galaxy), np.nan, converted) if has_stars else converted
    return measurements.with_arrays(arrays)


def derive(measurements: Measurements, spectra: Spectra | None = None) -> Galaxies:
    """Return the physical quantities of every row. Each row's result depends on that row alone."""
    measurements = prepared(measurements)
    spectra = spectra or shipped_spectra()
    environment, place, measurements = among_groups(measurements, distances(measurements), spectra)
    light_at = partial(rest_frame, measurements, place.luminosity_mpc, place.redshift, spectra)
    light = light_at(0.0)
    concentration, has_bad_concentration = log_concentration(measurements)
    known = Evidence(measurements, place, light, spectra, environment, concentration)
    measured = {name: feature.measure(known) for name, feature in FEATURES.items()}
    features = {name: m.value for name, m in measured.items() if m.value is not None}
    errors = {
        name: np.sqrt(np.fmax(m.error**2 - FEATURES[name].usual_error ** 2, 0))
        for name, m in measured.items()
        if m.error is not None
    }
    errors |= {name: np.hypot(or_else(errors.get(name), 0), error) for name, error in light.conversion_errors.items()}
    features |= {EXTRA_COLUMN_PREFIX + name: values for name, values in measurements.extra_columns.items()}
    filled = measurements.filled
    from_light = photometric_log_mstar(filled(features.get("absmag_r")), light.g_r)

    hi = measurements.hi
    hi_shift_dex = to_our_distance_dex(hi.distance_mpc, place)
    has_bad_value = measurements.has_bad_value | has_bad_concentration
    if hi.has_bad_value is not None:
        has_bad_value |= hi.has_bad_value

    def hi_column(values: Values, shift_dex: np.ndarray | int) -> np.ndarray:
        """Return a new array even with no shift, so that `Galaxies` holds no view of the user's table."""
        return filled(None) if values is None else values + shift_dex

    return Galaxies(
        ra=filled(measurements.ra_deg.value),
        dec=filled(measurements.dec_deg.value),
        cz_kms=filled(measurements.redshift.value) * LIGHT_SPEED_KMS,
        redshift=filled(first_known(measurements.redshift.value, place.redshift)),
        redshift_err=filled(measurements.redshift.error),
        distance_mpc=place.luminosity_mpc,
        mass_err_dex=_mass_error_dex(measurements, place, light),
        aperture_err_dex=filled(np.asarray(light.aperture_error_dex, np.float32)),
        evolution=filled(None if measurements.evolution is None else np.asarray(measurements.evolution, float)),
        log_mstar=filled(first_known(at_our_distance(measurements.log_mstar, known).value, from_light)),
        colour=light.g_r,
        r50_kpc=np.exp(math.log(10) * filled(features.get("log_r50_kpc"))),
        axis_ratio=np.minimum(filled(measurements.axis_ratio.value), 1),
        log_mhi=hi_column(hi.log_mass.value, hi_shift_dex),
        log_mhi_err=hi_column(hi.log_mass.error, 0),
        log_mhi_limit=hi_column(hi.log_limit, hi_shift_dex),
        features=features,
        errors=errors,
        flags=place.flags | light.flags | Flag.BAD_VALUE.where(has_bad_value),
        light_at=light_at,
    )
