"""How each galaxy's HI compares with what was expected of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hifrac.catalogues.boundary import to_measurements
from hifrac.galaxies.features import AS_OBSERVED, ENVIRONMENT, Galaxies, derive
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.models.model import Model
from hifrac.models.predictor import forecast_galaxies
from hifrac.tables.new_columns import CENTRAL_QUANTILES

BASES = ("", "luminosity", "mass", "size luminosity", "size mass")
MOST_SIGMAS = 8.0
# In log10(M_HI/M*). It lies in the gap between galaxies with gas and the model's gas-poor tail, which is a prior.
GAS_POOR_LOG_GS = -2.5
MOST_GAS_POOR_SHARE = 0.95


class Expected(NamedTuple):
    log_mhi: np.ndarray  # the median
    scatter_dex: np.ndarray
    basis: np.ndarray  # what each row had, as an index in a list such as BASES


def from_size_and_luminosity(model: Model, galaxies: Galaxies, wanted: np.ndarray) -> Expected:
    """The HI of field galaxies like the `wanted` rows, among those that are not gas-poor.

    Colour is withheld because stripping also reddens a galaxy, so a model that sees it expects the loss. The gas-poor
    are left out because the median falls into their tail as their share nears a half.
    """
    absmag_r, log_mstar, log_r50_kpc = (
        galaxies.features[name]
        if name in galaxies.features and name in {AS_OBSERVED.get(own, own) for own in model.features}
        else np.full(len(galaxies), np.nan)
        for name in ("absmag_r", "log_mstar", "log_r50_kpc")
    )
    by_mass = np.isnan(absmag_r)
    inputs = {
        "absmag_r": absmag_r,
        "log_mstar": np.where(by_mass, log_mstar, np.nan),
        "r50_kpc": 10**log_r50_kpc,
        "distance_mpc": galaxies.distance_mpc,
    } | {EXTRA_COLUMN_PREFIX + name: np.full(len(galaxies), np.nan) for name in model.raw_columns}
    alike = derive(to_measurements(inputs))
    alike = replace(alike, features=alike.features | {ENVIRONMENT: np.zeros(len(alike))})
    mixture = forecast_galaxies(model, alike).mixture
    gas_poor = np.minimum(np.nan_to_num(mixture.cdf(alike.log_mstar + GAS_POOR_LOG_GS)), MOST_GAS_POOR_SHARE)
    levels = gas_poor + (1 - gas_poor) * np.reshape([*CENTRAL_QUANTILES.values()], (-1, 1))
    low, median, high = np.where(wanted, mixture.ppf(levels), np.nan)
    basis = np.where(by_mass, 2, 1) + np.where(np.isfinite(log_r50_kpc), 2, 0)
    return Expected(median, (high - low) / 2, np.where(np.isfinite(median), basis, 0))


def in_sigmas(share_below: np.ndarray) -> np.ndarray:
    """The Gaussian deviate with this share below it."""
    return np.clip(special.ndtri(share_below), -MOST_SIGMAS, MOST_SIGMAS)
