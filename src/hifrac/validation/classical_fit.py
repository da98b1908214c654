"""Refitting the classical relation of HI mass to D25 and type, and the stand-ins for D25."""

import numpy as np
from numpy.typing import ArrayLike

from hifrac.fitting.linear import LinearModel, fit_linear, fit_tobit
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import ENVIRONMENT
from hifrac.surveys.training_set import TrainingSet
from hifrac.validation.classical import ANY_SPIRAL, FIRST_T, STAND_INS, ClassicalRefit, Plane, spiral_classes

DENSEST_FIELD = 0.3  # in `hifrac_environment`: a poor group at most
VIRGO = "evcc"


def spirals_with_d25(sample: TrainingSample) -> TrainingSample:
    log_d25_kpc, t_type = sample.with_features(["log_d25_kpc", "t_type"]).values
    return sample[np.isfinite(log_d25_kpc) & (t_type >= min(FIRST_T.values()))]


def in_the_field(sample: TrainingSample) -> TrainingSample:
    return sample[sample.with_features([ENVIRONMENT]).values[0] < DENSEST_FIELD]


def _plane(fitted: LinearModel, n_galaxies: int) -> Plane:
    return Plane(round(fitted.intercept, 4), fitted.slopes.round(4).tolist(), round(fitted.sigma, 3), n_galaxies)


def _mass_from_size(sample: TrainingSample) -> Plane:
    seen, sizes = sample.seen, sample.with_features(["log_d25_kpc"]).values.T
    log_mhi = np.where(seen.detected, seen.log_mhi, np.nan)
    return _plane(fit_tobit(sizes, log_mhi, seen.threshold, seen.softness), len(sample))


def _size_from(sample: TrainingSample, names: tuple[str, ...]) -> Plane:
    values = sample.with_features(["log_d25_kpc", *names]).values.astype(float)
    values = values[:, np.isfinite(values).all(axis=0)]
    return _plane(fit_linear(values[1:].T, values[0]), values.shape[1])


def fit_classical(data: TrainingSet, without: ArrayLike = ()) -> ClassicalRefit:
    """Masses are fitted to field spirals, with their limits, and sizes to spirals anywhere.

    Virgo's outskirts pass for the field on our map, so no galaxy of its catalogue sets a mass.
    """
    spirals = spirals_with_d25(data.population(without))
    field = in_the_field(spirals_with_d25(data.population(np.union1d(without, data.galaxy_ids[VIRGO]))))
    classes = {name: field[rows] for name, rows in spiral_classes(field.with_features(["t_type"]).values[0]).items()}
    return ClassicalRefit(
        {name: _mass_from_size(part) for name, part in (classes | {ANY_SPIRAL: field}).items()},
        {name: _size_from(spirals, inputs) for name, inputs in STAND_INS.items()},
    )
