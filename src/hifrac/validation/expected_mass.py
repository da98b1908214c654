"""The HI mass that a galaxy would have in the field, from which its deficiency is measured.

There are two estimates. `expected_from_model` asks the model about galaxies of the same size and luminosity.
`ClassicalRelation` is the usual straight line in log D25 for each type of spiral. Its coefficients are not published
ones: `fit_classical` fits them to the training surveys, and scripts/fit_classical.py stores them in classical.json.
"""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hifrac.catalogues.boundary import to_measurements
from hifrac.fitting.linear import LinearModel, fit_linear, fit_tobit
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import ENVIRONMENT, Galaxies, derive
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.models.model import Model, forecast_galaxies
from hifrac.tables.new_columns import CENTRAL_QUANTILES

if TYPE_CHECKING:
    from hifrac.surveys.training_set import TrainingSet

# A basis names the inputs that an expected mass rests on. The empty one is for a galaxy that has no expected mass.
MODEL_BASES = ("", "luminosity", "mass", "size luminosity", "size mass")
# This log10(M_HI/M*) lies in the gap between galaxies with gas and the model's gas-poor tail, which is a prior.
_GAS_POOR_LOG_GS = -2.5
# At least the top 5% of a distribution is kept, however gas-poor the galaxy looks.
_MAX_GAS_POOR_SHARE = 0.95

CLASSICAL_JSON = Path(__file__).with_name("classical.json")
CLASSICAL_FEATURES = ("log_d25_kpc", "t_type", "log_r50_kpc", "absmag_r", "axis_ratio")
# The features from which a missing D25 is estimated, best first.
D25_PROXIES = {
    "r50 luminosity axis_ratio": ("log_r50_kpc", "absmag_r", "axis_ratio"),
    "r50 luminosity": ("log_r50_kpc", "absmag_r"),
    "luminosity": ("absmag_r",),
}
CLASSICAL_BASES = ("", *(size + suffix for size in ("d25", *D25_PROXIES) for suffix in (" type", "")))
# The Hubble type T at which each class begins. An earlier type is no spiral.
_FIRST_T_OF_CLASS = {"Sa-Sab": 0.5, "Sb-Sbc": 2.5, "Sc-Scd": 4.5, "Sd-Sdm": 6.5, "Sm-Im": 8.5}
_UNTYPED_CLASS = "any spiral"
# A field galaxy has a smaller `hifrac_environment` than this, and so is in a poor group at most.
_MAX_FIELD_ENVIRONMENT = 0.3
VIRGO_SURVEY = "evcc"


class ExpectedMass(NamedTuple):
    """The expected log10(M_HI / M☉) of each galaxy, and the scatter among field galaxies like it."""

    log_mhi: np.ndarray
    scatter_dex: np.ndarray
    basis: np.ndarray  # An index into MODEL_BASES or CLASSICAL_BASES.


def expected_from_model(model: Model, galaxies: Galaxies, is_usable: np.ndarray) -> ExpectedMass:
    """Return the median HI mass of field galaxies that have gas, at the size and luminosity of each usable row.

    Stellar mass stands in for a missing luminosity. Colour is withheld because stripping also reddens a galaxy, so a
    model that sees it expects the loss. Gas-poor galaxies are left out because the median falls into their tail as
    their share g nears a half. The quantile q of the rest is F⁻¹(g + (1 − g) q), and the scatter is half the range
    from 16% to 84%.
    """
    model_features = model.rest_frame_features
    blank = np.full(len(galaxies), np.nan)
    absmag_r, log_mstar, log_r50_kpc = (
        galaxies.features.get(name, blank) if name in model_features else blank
        for name in ("absmag_r", "log_mstar", "log_r50_kpc")
    )
    lacks_luminosity = np.isnan(absmag_r)
    inputs = {
        "absmag_r": absmag_r,
        "log_mstar": np.where(lacks_luminosity, log_mstar, np.nan),
        "r50_kpc": 10**log_r50_kpc,
        "distance_mpc": galaxies.distance_mpc,
        **{EXTRA_COLUMN_PREFIX + name: blank for name in model.raw_columns},
    }
    analogues = derive(to_measurements(inputs))
    analogues = replace(analogues, features=analogues.features | {ENVIRONMENT: np.zeros(len(analogues))})
    mixture = forecast_galaxies(model, analogues).mixture

    gas_poor_share = np.nan_to_num(mixture.cdf(analogues.log_mstar + _GAS_POOR_LOG_GS))
    gas_poor_share = np.minimum(gas_poor_share, _MAX_GAS_POOR_SHARE)
    levels = gas_poor_share + (1 - gas_poor_share) * np.reshape([*CENTRAL_QUANTILES.values()], (-1, 1))
    low, median, high = np.where(is_usable, mixture.ppf(levels), np.nan)
    basis = 1 + lacks_luminosity + 2 * np.isfinite(log_r50_kpc)
    return ExpectedMass(median, (high - low) / 2, np.where(np.isfinite(median), basis, 0))


@dataclass(frozen=True)
class LinearRelation:
    """A fitted relation y = intercept + slopes · x, with Gaussian scatter. The fields are keys of classical.json."""

    intercept: float
    slopes: list[float]
    scatter_dex: float
    n_galaxies: int

    def at(self, *x: np.ndarray) -> np.ndarray:
        return self.intercept + np.dot(self.slopes, x)


@dataclass(frozen=True)
class ClassicalRelation:
    """The mean HI mass of field spirals, log M_HI = a + b log D25, with D25 in kpc."""

    log_mhi: dict[str, LinearRelation]  # For each class of spiral.
    log_d25_kpc: dict[str, LinearRelation]  # For each of D25_PROXIES.

    def expected(self, values: np.ndarray) -> ExpectedMass:
        """Return the expected masses from CLASSICAL_FEATURES, shaped (features, galaxies).

        A galaxy with no type is taken for a spiral, and an early type gets NaN. Where D25 is estimated, its error
        adds to the relation's own scatter through the slope: σ² = σ_relation² + (b σ_logD25)².
        """
        features = dict(zip(CLASSICAL_FEATURES, values, strict=True))
        log_d25_kpc, d25_error_dex, proxy_number = self._measured_or_estimated_d25(features)
        is_untyped = np.isnan(features["t_type"])
        log_mhi, scatter_dex = np.full((2, len(is_untyped)), np.nan)
        for name, rows in (_spiral_classes(features["t_type"]) | {_UNTYPED_CLASS: is_untyped}).items():
            relation = self.log_mhi[name]
            log_mhi[rows] = relation.at(log_d25_kpc[rows])
            scatter_dex[rows] = np.hypot(relation.scatter_dex, relation.slopes[0] * d25_error_dex[rows])
        has_mass = np.isfinite(log_mhi)
        basis = 1 + 2 * proxy_number + is_untyped
        return ExpectedMass(log_mhi, np.where(has_mass, scatter_dex, np.nan), np.where(has_mass, basis, 0))

    def _measured_or_estimated_d25(self, features: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return log D25, its error in dex, and which proxy gave it, from 1. The last two are 0 if it is measured."""
        log_d25_kpc = features["log_d25_kpc"]
        error_dex = np.zeros(len(log_d25_kpc))
        proxy_number = np.zeros(len(log_d25_kpc), int)
        for number, (proxy, names) in enumerate(D25_PROXIES.items(), 1):
            relation = self.log_d25_kpc[proxy]
            is_missing = np.isnan(log_d25_kpc)
            log_d25_kpc = np.where(is_missing, relation.at(*(features[name] for name in names)), log_d25_kpc)
            error_dex[is_missing] = relation.scatter_dex
            proxy_number[is_missing] = number
        return log_d25_kpc, error_dex, proxy_number

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"


def _spiral_classes(t_type: np.ndarray) -> dict[str, np.ndarray]:
    """Return a mask for each class of spiral."""
    class_number = np.where(np.isnan(t_type), 0, np.digitize(t_type, [*_FIRST_T_OF_CLASS.values()]))
    return {name: class_number == number for number, name in enumerate(_FIRST_T_OF_CLASS, 1)}


@cache
def shipped_classical_relation() -> ClassicalRelation:
    stored = json.loads(CLASSICAL_JSON.read_bytes())
    return ClassicalRelation(
        log_mhi={name: LinearRelation(**fields) for name, fields in stored["log_mhi"].items()},
        log_d25_kpc={name: LinearRelation(**fields) for name, fields in stored["log_d25_kpc"].items()},
    )


def fit_classical(data: "TrainingSet", withheld_ids: ArrayLike = ()) -> ClassicalRelation:
    """Fit the masses to field spirals, with their upper limits, and the proxies for D25 to spirals anywhere.

    Virgo's outskirts pass for the field on our map, so no galaxy of its catalogue is used for the masses.
    """
    spirals = spirals_with_d25(data.population(withheld_ids))
    outside_virgo = data.population(np.union1d(withheld_ids, data.galaxy_ids[VIRGO_SURVEY]))
    field_spirals = field_galaxies(spirals_with_d25(outside_virgo))
    (t_type,) = field_spirals.with_features(["t_type"]).values
    samples = {name: field_spirals[rows] for name, rows in _spiral_classes(t_type).items()}
    samples[_UNTYPED_CLASS] = field_spirals
    return ClassicalRelation(
        log_mhi={name: _fit_mass_to_d25(sample) for name, sample in samples.items()},
        log_d25_kpc={proxy: _fit_d25_to(spirals, names) for proxy, names in D25_PROXIES.items()},
    )


def spirals_with_d25(sample: TrainingSample) -> TrainingSample:
    log_d25_kpc, t_type = sample.with_features(["log_d25_kpc", "t_type"]).values
    return sample[np.isfinite(log_d25_kpc) & (t_type >= min(_FIRST_T_OF_CLASS.values()))]


def field_galaxies(sample: TrainingSample) -> TrainingSample:
    return sample[sample.with_features([ENVIRONMENT]).values[0] < _MAX_FIELD_ENVIRONMENT]


def _fit_mass_to_d25(sample: TrainingSample) -> LinearRelation:
    outcomes = sample.outcomes
    log_d25_kpc = sample.with_features(["log_d25_kpc"]).values.T
    log_mhi = np.where(outcomes.detected, outcomes.log_mhi, np.nan)
    return _rounded_relation(fit_tobit(log_d25_kpc, log_mhi, outcomes.threshold, outcomes.softness), len(sample))


def _fit_d25_to(sample: TrainingSample, names: tuple[str, ...]) -> LinearRelation:
    values = sample.with_features(["log_d25_kpc", *names]).values.astype(float)
    values = values[:, np.isfinite(values).all(axis=0)]
    return _rounded_relation(fit_linear(values[1:].T, values[0]), values.shape[1])


def _rounded_relation(fit: LinearModel, n_galaxies: int) -> LinearRelation:
    return LinearRelation(round(fit.intercept, 4), fit.slopes.round(4).tolist(), round(fit.sigma, 3), n_galaxies)
