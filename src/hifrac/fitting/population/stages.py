"""Fit the population model: the optical density, then the teacher, then the network that ships."""

import math
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax
import numpy as np

from hifrac.fitting.loop import fit, predictive_mixture
from hifrac.fitting.population import distillation
from hifrac.fitting.population.density import OpticalDensity
from hifrac.fitting.population.members import balanced_deviates, half_samples, repeated_rows
from hifrac.fitting.population.teacher import GAS_POOR_PRIOR, Teacher, TeacherRows, teacher_loss
from hifrac.fitting.recipe import PopulationRecipe
from hifrac.fitting.sample import TrainingSample, detection_floor
from hifrac.galaxies.features import ENVIRONMENT
from hifrac.models.distilled import PopulationNetwork
from hifrac.models.file import ModelFile
from hifrac.models.mixture import Mixture
from hifrac.models.network import Params
from hifrac.models.scaling import Scaling
from hifrac.progress import track
from hifrac.threads import in_threads

LEAST_ROWS_FOR_A_FEATURE = 100
# A feature whose error exceeds this share of its spread tells the teacher too little, and counts as a gap.
LARGEST_SCALED_ERROR = 1.0
# Below this mass the optical samples thin out, and only HI-selected galaxies show what dwarfs look like.
DWARF_LOG_MSTAR = 8.3
GREATEST_GAS_FRACTION = 2.5
MOCK_PARTS = 10  # to bound the memory


@dataclass(frozen=True)
class TrainedTeacher:
    scaling: Scaling
    density: OpticalDensity
    network: Teacher
    params: Params

    def distribution(self, complete_scaled: np.ndarray) -> Mixture:
        return predictive_mixture(self.network, self.params, complete_scaled)


def standardise(sample: TrainingSample, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Values and errors as (galaxies, features), with NaN for gaps and for values too noisy or wild to learn from."""
    sample = sample.with_features(scaling.names)
    values, errors = sample.values.T, sample.errors.T / scaling.scale
    sound = (errors < LARGEST_SCALED_ERROR) & (values >= scaling.low) & (values <= scaling.high)
    return np.where(sound, (values - scaling.centre) / scaling.scale, np.nan), errors


def row_weights(sample: TrainingSample, recipe: PopulationRecipe, purpose: Literal["optical", "hi"]) -> np.ndarray:
    names, index = np.unique(sample.survey, return_inverse=True)
    weights = np.array([getattr(recipe.surveys[name], purpose) for name in names])[index]
    return weights + np.where(sample.seen.truncated, np.clip(DWARF_LOG_MSTAR - sample.log_mstar, 0, 1), 0)


def _teacher(sample: TrainingSample, recipe: PopulationRecipe, scaling: Scaling) -> Teacher:
    settings, mass = recipe.teacher, scaling.names.index("log_mstar")
    surveys = [recipe.surveys[name] for name in np.unique(sample.survey)]
    stripping, slope = None, settings.gas_poor_environment_slope
    if ENVIRONMENT in scaling.names:
        place = scaling.names.index(ENVIRONMENT)
        stripping = place, slope * scaling.centre[place], slope * scaling.scale[place]
    return Teacher(
        **settings.shape(),
        target_centre=-0.3,
        target_scale=0.7,
        sigma_range_dex=(0.08, 0.7),
        mass_input=mass,
        mass_centre=scaling.centre[mass],
        mass_scale=scaling.scale[mass],
        gas_poor=(settings.gas_poor_mean, settings.gas_poor_slope, math.log(settings.gas_poor_sigma)),
        gas_poor_errors=settings.gas_poor_errors,
        stripping=stripping,
        gas_fraction_range=(settings.least_gas_fraction, GREATEST_GAS_FRACTION),
        saturation_log_mhi=settings.saturation_log_mhi,
        rows_per_galaxy=max(survey.hi for survey in surveys),
        zero_point_weights=tuple(survey.zero_point for survey in surveys),
    )


def fit_teacher(sample: TrainingSample, recipe: PopulationRecipe, rng: np.random.Generator) -> TrainedTeacher:
    """Each member of the shipped model gets a group of networks, with its own data and prior."""
    settings, n_groups = recipe.teacher, recipe.student.members
    # A feature that only detections have says nothing about the galaxies that were missed.
    counts = np.isfinite(sample.values[:, ~sample.seen.truncated]).sum(axis=1)
    names = [name for name, count in zip(sample.names, counts, strict=True) if count >= LEAST_ROWS_FOR_A_FEATURE]
    scaling = Scaling.fit(names, sample.with_features(names).values)
    (scaled, errors), weights = standardise(sample, scaling), row_weights(sample, recipe, "optical")
    drawn = rng.random(len(sample)) < 5 * weights  # Most HI-selected rows weigh too little to be worth their time.
    sizes = recipe.density.components, recipe.density.steps
    density = OpticalDensity.fit(scaled[drawn], errors[drawn], np.maximum(weights[drawn], 1 / 5), *sizes, rng)

    network, weights = _teacher(sample, recipe, scaling), row_weights(sample, recipe, "hi")
    group, survey = replace(network, members=network.members // n_groups), np.unique_inverse(sample.survey)[1]
    trust = np.exp(settings.survey_weight_error * balanced_deviates(n_groups, survey.max() + 1, rng))
    own_weights = weights * trust[:, survey] * half_samples(n_groups, len(sample), rng)
    priors, rngs, abandoned = balanced_deviates(n_groups, 3, rng), rng.spawn(n_groups), threading.Event()

    def after_epoch(n_epochs: float) -> None:
        if abandoned.is_set():
            raise CancelledError
        advance(n_epochs)

    def fit_group(index: int) -> Params:
        rng = rngs[index]
        rows = repeated_rows(own_weights[index], round(weights.sum()), rng)
        fillings = density.complete(scaled[rows], errors[rows], settings.fillings, rng)
        start = group.init(rng, len(names))
        start[GAS_POOR_PRIOR][:] = priors[index]
        training, schedule = TeacherRows(fillings, sample[rows].seen, survey[rows]), settings.schedule
        seed = recipe.seed + index
        return fit(
            group, training, schedule=schedule, seed=seed, start=start, loss=teacher_loss, after_epoch=after_epoch
        ).params

    with track("Fitting the surveys", n_groups * settings.schedule.epochs) as advance:
        try:
            fitted = list(in_threads(fit_group, range(n_groups)))
        finally:
            abandoned.set()
    return TrainedTeacher(scaling, density, network, jax.tree.map(lambda *parts: np.concatenate(parts), *fitted))


def distil(
    teacher: TrainedTeacher, sample: TrainingSample, recipe: PopulationRecipe, rng: np.random.Generator
) -> ModelFile:
    settings, weights = recipe.student, row_weights(sample, recipe, "optical")

    def some_mock_rows(rng: np.random.Generator) -> distillation.MockRows:
        rows = rng.choice(len(sample), settings.rows // MOCK_PARTS, p=weights / weights.sum())
        scaled, errors = standardise(sample[rows], teacher.scaling)
        complete = teacher.density.complete(scaled, errors, 1, rng)[:, 0]
        truth = teacher.distribution(complete)
        return distillation.mock_rows(complete.T, np.isfinite(scaled.T), truth, teacher.scaling, settings.members, rng)

    parts = in_threads(some_mock_rows, rng.spawn(MOCK_PARTS))
    mocks = distillation.MockRows(*map(np.concatenate, zip(*parts, strict=True)))
    network = PopulationNetwork(**settings.shape(), target_centre=9.2, target_scale=0.7, sigma_range_dex=(0.05, 1.4))
    result = fit(
        network,
        mocks,
        schedule=settings.schedule,
        seed=recipe.seed,
        loss=partial(distillation.distillation_loss, distillation.reddening_step(teacher.scaling)),
        description="Distilling",
    )
    return ModelFile(recipe.name, network, teacher.scaling, result.params, recipe.calibration, detection_floor(sample))


def fit_population(sample: TrainingSample, recipe: PopulationRecipe) -> ModelFile:
    rng = np.random.default_rng(recipe.seed)
    return distil(fit_teacher(sample, recipe, rng), sample, recipe, rng)
