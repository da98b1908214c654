"""The one way from a catalogue's columns to physical quantities, for training and prediction alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from hifrac.catalogues.quantities import EVOLUTION
from hifrac.catalogues.reading import RAW_PREFIX
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.distances import Distances, distances
from hifrac.galaxies.features import (
    AS_OBSERVED,
    DISTANCE_FEATURE,
    FEATURES,
    OBSERVED_TO_REDSHIFT,
    Evidence,
    at_our_distance,
    to_our_distance_dex,
)
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.inputs import CheckedInputs, Measured, first_known, or_else
from hifrac.galaxies.membership import among_groups
from hifrac.galaxies.photometry import Photometry, rest_frame
from hifrac.galaxies.spectra import Spectra, shipped_spectra
from hifrac.galaxies.stellar_mass import photometric_log_mstar

# An error in distance moves the luminosity, and the HI mass follows it a little less than in proportion.
MASS_DEX_PER_DISTANCE_DEX = 1.5
# Beyond this a K-correction's slope says nothing.
LARGEST_REDSHIFT_ERROR = 0.15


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


def _mass_error_dex(inputs: CheckedInputs, place: Distances, light: Photometry) -> np.ndarray:
    """A redshift that is too high makes a galaxy both brighter and bluer, so those two errors add in step."""
    variance = (MASS_DEX_PER_DISTANCE_DEX * place.error_dex) ** 2 + or_else(np.asarray(light.dust_error_dex), 0) ** 2
    if (redshift_err := inputs("redshift_err")) is not None:
        by_colours = or_else(light.dex_per_redshift * np.minimum(redshift_err, LARGEST_REDSHIFT_ERROR), 0)
        by_distance = np.where(np.isnan(inputs.filled(inputs("distance_mpc"))), place.error_dex, 0)
        variance = variance + by_colours * (by_colours + 2 * MASS_DEX_PER_DISTANCE_DEX * by_distance)
    return np.sqrt(np.fmax(variance, 0), dtype=np.float32)


def derive(columns: Mapping[str, np.ndarray], spectra: Spectra | None = None) -> Galaxies:
    """Physical quantities for every row of recognised columns. Each row depends on itself alone."""
    inputs, spectra = CheckedInputs(columns), spectra or shipped_spectra()
    environment, place = among_groups(inputs, distances(inputs), spectra)
    light_at = partial(rest_frame, inputs, place.luminosity_mpc, place.redshift, spectra)
    light = light_at(0.0)
    known = Evidence(inputs, place, light, spectra, environment)
    measured = {name: feature.measure(known) for name, feature in FEATURES.items()}
    features = {name: m.value for name, m in measured.items() if m.value is not None}
    errors = {
        name: np.sqrt(np.fmax(m.error**2 - FEATURES[name].usual_error ** 2, 0))
        for name, m in measured.items()
        if m.error is not None
    }
    errors |= {name: np.hypot(or_else(errors.get(name), 0), error) for name, error in light.conversion_errors.items()}
    features |= {name: values for name, values in columns.items() if name.startswith(RAW_PREFIX)}
    from_light = photometric_log_mstar(inputs.filled(features.get("absmag_r")), light.g_r)

    def hi_column(name: str) -> np.ndarray:
        if (checked := inputs(name)) is None:
            return inputs.filled(None)
        shift = 0 if name.endswith("_err") else to_our_distance_dex(inputs("log_mhi_distance_mpc"), place)
        return np.where(np.isnan(checked), np.nan, columns[name] + shift)

    return Galaxies(
        ra=inputs.filled(inputs("ra")),
        dec=inputs.filled(inputs("dec")),
        cz_kms=inputs.filled(inputs("redshift")) * LIGHT_SPEED_KMS,
        redshift=inputs.filled(first_known(inputs("redshift"), place.redshift)),
        redshift_err=inputs.filled(inputs("redshift_err")),
        distance_mpc=place.luminosity_mpc,
        mass_err_dex=_mass_error_dex(inputs, place, light),
        aperture_err_dex=inputs.filled(np.asarray(light.aperture_error_dex, np.float32)),
        evolution=inputs.filled(inputs.setting(EVOLUTION)),
        log_mstar=inputs.filled(first_known(at_our_distance("log_mstar", known).value, from_light)),
        colour=light.g_r,
        r50_kpc=np.exp(math.log(10) * inputs.filled(features.get("log_r50_kpc"))),
        axis_ratio=np.minimum(inputs.filled(inputs("axis_ratio")), 1),
        log_mhi=hi_column("log_mhi"),
        log_mhi_err=hi_column("log_mhi_err"),
        log_mhi_limit=hi_column("log_mhi_limit"),
        features=features,
        errors=errors,
        flags=place.flags | light.flags | Flag.BAD_VALUE.where(inputs.has_bad_value),
        light_at=light_at,
    )
