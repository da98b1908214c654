"""Fit a network directly to galaxies' HI data, with no teacher.

There are three such fits:

- `AdaptingLearner` adapts an existing model to a user's survey.
- `FromScratchLearner` fits a new ensemble to a user's survey alone.
- `fit_detections` fits the shipped model of detected galaxies, from its recipe.

All three train on copies of the sample with features hidden at random, so that the result also serves catalogues with
fewer columns. The two learners find the maximum a posteriori (MAP) weights under a Gaussian prior. They do not stop
early: that would need rows of its own, and on a small sample it would stop each fold somewhere else, so that a
calibration measured on the folds would not suit the final fit. `recalibrate` measures that calibration, and
`hifrac.validation` runs the folds.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from hifrac.errors import HifracError
from hifrac.fitting.loop import Loss, Schedule, TrainingRows, fit_network, mean_member_nll
from hifrac.fitting.mock_catalogues import draw_observed_features
from hifrac.fitting.recipe import DetectionsRecipe
from hifrac.fitting.sample import TrainingSample, detection_floor
from hifrac.galaxies.features import FEATURES, SCALE_FEATURES
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.migrations import rest_frame_names
from hifrac.models.mixture import Mixture, mixture_from_components
from hifrac.models.mixture_math import Components
from hifrac.models.model_file import Calibration, ModelFile
from hifrac.models.networks import (
    BASE_PREFIX,
    AdaptedNetwork,
    MixtureEnsemble,
    Network,
    Params,
    PopulationNetwork,
    Scaling,
)

# The prior on a feature's zero point is this many times as wide as the feature's usual error.
ZERO_POINT_PRIOR_IN_USUAL_ERRORS = 3.0
ADAPTING_STEPS = 300
ADAPTING_LEARNING_RATE = 0.06
# The domain grows to hold only the bulk of a user's sample, so that the sample's own gross errors are still flagged.
DOMAIN_SCORE_QUANTILE = 0.9
FEATURE_RANGE_QUANTILES = (0.01, 0.99)

# This is the standard deviation of the prior on each weight of a new ensemble.
PRIOR_WIDTH = 0.4
ENSEMBLE_STEPS = 400
ENSEMBLE_LEARNING_RATE = 0.015
# One survey cannot measure its own zero point, so a model from scratch assumes this error in it.
SHARED_ERROR_DEX = 0.05

# A learner uses the sample four times. Half of the weight is on the first copy, in which nothing is hidden.
COPY_WEIGHTS = np.array([2, 2 / 3, 2 / 3, 2 / 3], np.float32)
# In the other copies, a feature that is one of the user's own columns is hidden with this chance.
OWN_COLUMN_HIDDEN_CHANCE = 0.3
# Each copy is padded to a multiple of this many rows.
ROW_MULTIPLE = 512
BATCH_SIZE = 256
# A number of steps is stated for this many rows, which is about a thousand galaxies in four copies.
REFERENCE_ROWS = 4096


class RowsWithPrior(NamedTuple):
    """`TrainingRows`, with the prior's weight in the loss.

    That weight is one number, repeated in every row. It travels as data, so that a new value compiles nothing.
    """

    inputs: Any
    outcomes: HiOutcomes
    weights: Any
    prior_weight: Any


# Adapting a model


def check_adaptable(base: ModelFile) -> None:
    """Refuse a model that cannot take missing features, or that has neither a luminosity nor a stellar mass."""
    if base.scaling.fill or not set(SCALE_FEATURES) & set(rest_frame_names(base.scaling.names)):
        raise HifracError(f"{base.name} takes a fixed set of columns, and cannot be adapted. Use `from_scratch=True`.")


@dataclass(frozen=True)
class AdaptingLearner:
    """Fits corrections to a model, whose own weights stay as they are. `AdaptedNetwork` describes the corrections.

    A sample must have the base's features, followed by any new ones.

    Attributes
    ----------
    base
        The model to adapt.
    n_galaxies
        The size of the whole sample. Every fit is padded to it, so that cross-validation compiles only once.
    seed
        The seed of every random choice.
    calibration_freedom
        The width of the prior in `recalibrate`. It is narrow, since the base is calibrated already.
    """

    calibration_freedom: ClassVar[float] = 0.03
    base: ModelFile
    n_galaxies: int
    seed: int

    def fit(self, sample: TrainingSample) -> ModelFile:
        """Return the base with the MAP corrections for this sample."""
        start = self.with_zero_corrections(sample)
        params = _maximise_posterior(
            start.network,
            _AdaptingLoss(start.calibration),
            _learner_rows(sample, start.scaling, self.n_galaxies, np.random.default_rng(self.seed)),
            prior_weight=1 / len(sample),
            steps=ADAPTING_STEPS,
            learning_rate=ADAPTING_LEARNING_RATE,
            seed=self.seed,
            start=start.params,
        )
        return replace(start, params=params)

    def with_zero_corrections(self, sample: TrainingSample) -> ModelFile:
        """Return the base in the adapted form, with every correction at zero, so that it predicts as the base does."""
        network = AdaptedNetwork(
            base=self.base.network,
            base_kind=self.base.network.kind,
            zero_point_widths=_zero_point_prior_widths(self.base.scaling),
        )
        scaling = _with_new_features(self.base.scaling, sample)
        params = network.init(np.random.default_rng(self.seed), scaling.n_inputs)
        params |= {BASE_PREFIX + name: value for name, value in self.base.params.items()}
        return replace(self.base, network=network, scaling=scaling, params=params)

    def extend_domain(self, file: ModelFile, sample: TrainingSample) -> ModelFile:
        """Extend the domain, the features' ranges and the detection floor to the sample that `file` was adapted to."""
        return replace(
            file,
            network=_raise_domain_threshold(file, sample, self.n_galaxies),
            scaling=_widen_feature_ranges(file.scaling, sample),
            detection_floor=_lower_envelope(file.detection_floor, detection_floor(sample)),
        )


def _zero_point_prior_widths(scaling: Scaling) -> tuple[float, ...]:
    """Return the prior's width for each feature's zero point, in standardised units. A table's own column has 0."""
    return tuple(
        ZERO_POINT_PRIOR_IN_USUAL_ERRORS * FEATURES[name].usual_error / scale if name in FEATURES else 0.0
        for name, scale in zip(rest_frame_names(scaling.names), scaling.scale, strict=True)
    )


def _with_new_features(scaling: Scaling, sample: TrainingSample) -> Scaling:
    """Return the base's scaling, followed by one that is fitted to the sample's further features."""
    new_names = sample.names[len(scaling.names) :]
    if not new_names:
        return scaling
    new = Scaling.fit(new_names, sample.with_features(new_names).values)
    return Scaling(
        names=scaling.names + new.names,
        centre=scaling.centre + new.centre,
        scale=scaling.scale + new.scale,
        low=scaling.low + new.low,
        high=scaling.high + new.high,
    )


@dataclass(frozen=True)
class _AdaptingLoss:
    """The negative log-posterior of the corrections θ, which have unit normal priors, per galaxy:

        mean_i w_i [−ln(mean_m L_mi) + ln(1 + softplus(s_i))] + |θ|² / (2 × galaxies).

    L_mi is galaxy i's likelihood under member m, with the base's calibration, which the adapted model inherits.

    s_i is the base's domain score, if it has one. These are real galaxies, so the right zero points make them look
    real, whereas HI alone could not tell which colour is off. The logarithm keeps a few wrong rows from steering the
    rest.

    This is a frozen class, and not a closure, so that equal losses share their compiled code.
    """

    calibration: Calibration

    def __call__(self, network: AdaptedNetwork, params: Params, batch: RowsWithPrior, key: jax.Array) -> jax.Array:
        components = self.calibration.applied_to(network.prediction_pass(params, batch.inputs))
        log_likelihoods = log_likelihood(components, batch.outcomes)
        row_losses = math.log(len(log_likelihoods)) - jax.nn.logsumexp(log_likelihoods, axis=0)
        if isinstance(network.base, PopulationNetwork):
            row_losses += jnp.log1p(jax.nn.softplus(_domain_scores(network, params, batch.inputs)))
        prior = sum(jnp.sum(value**2) for name, value in params.items() if not name.startswith(BASE_PREFIX)) / 2
        return jnp.mean(row_losses * batch.weights) + batch.prior_weight[0] * prior


@partial(jax.jit, static_argnames="network")
def _domain_scores(network: AdaptedNetwork, params: Params, inputs: jax.Array) -> jax.Array:
    """Return the base's domain score for each row, after the zero points have moved its features."""
    _, scores = network.base.heads(*network.base_arguments(params, inputs))
    return scores


def _raise_domain_threshold(file: ModelFile, sample: TrainingSample, padded_size: int) -> Network:
    """Return the network with its threshold raised by as much as the sample's scores pass the onset of widening."""
    network = file.network
    assert isinstance(network, AdaptedNetwork)
    base = network.base
    if not isinstance(base, PopulationNetwork):
        return network
    rows, _ = pad_row_numbers(padded_size, len(sample))
    inputs = file.scaling.inputs(sample.values, sample.errors)[rows]
    scores = np.asarray(_domain_scores(network, file.params, inputs))[: len(sample)]
    excess = max(float(np.quantile(scores, DOMAIN_SCORE_QUANTILE)) - base.widening_onset, 0)
    return replace(network, base=replace(base, domain_threshold=base.domain_threshold + excess))


def _widen_feature_ranges(scaling: Scaling, sample: TrainingSample) -> Scaling:
    """Return the scaling with each feature's range widened to hold the bulk of the sample."""
    low = np.array(scaling.low)
    high = np.array(scaling.high)
    for index, values in enumerate(sample.values):
        if np.isfinite(values).any():
            least, greatest = np.quantile(values[np.isfinite(values)], FEATURE_RANGE_QUANTILES, method="nearest")
            low[index] = min(low[index], least)
            high[index] = max(high[index], greatest)
    return replace(scaling, low=tuple(low.tolist()), high=tuple(high.tolist()))


def _lower_envelope(*floors: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    """Return the lowest of several detection floors, as (log M*, log M_HI) at the knots of them all.

    A floor says nothing of galaxies that are more massive than its own last knot.
    """
    curves = [np.transpose(knots) for knots in floors if knots]
    stellar_masses = sorted({float(log_mstar) for knots in floors for log_mstar, _ in knots})
    return tuple(
        (log_mstar, float(min(np.interp(log_mstar, masses, depths, right=np.inf) for masses, depths in curves)))
        for log_mstar in stellar_masses
    )


# Fitting a new ensemble


@dataclass(frozen=True)
class FromScratchLearner:
    """Fits an ensemble of mixture networks to the sample alone. Its attributes mean what `AdaptingLearner`'s do."""

    calibration_freedom: ClassVar[float] = 0.15
    n_galaxies: int
    seed: int

    def fit(self, sample: TrainingSample) -> ModelFile:
        """Return a new model with the MAP weights for this sample."""
        scaling = Scaling.fit(sample.names, sample.values)
        network = MixtureEnsemble(hidden=(32, 32), components=2, target_centre=9.0, sigma_range_dex=(0.08, 0.9))
        rows = _learner_rows(sample, scaling, self.n_galaxies, np.random.default_rng(self.seed))
        params = fit_ensemble(network, rows, len(sample), self.seed)
        calibration = Calibration(shared_error_dex=SHARED_ERROR_DEX)
        return ModelFile(name="own", network=network, scaling=scaling, params=params, calibration=calibration)

    def extend_domain(self, file: ModelFile, sample: TrainingSample) -> ModelFile:
        """Record the sample's detection floor. The features' ranges are the sample's already."""
        return replace(file, detection_floor=detection_floor(sample))


def fit_ensemble(
    network: MixtureEnsemble,
    rows: TrainingRows,
    n_galaxies: int,
    seed: int,
    prior_width: float = PRIOR_WIDTH,
    steps: int = ENSEMBLE_STEPS,
) -> Params:
    """Return an ensemble's MAP weights, under the prior N(0, prior_width²) on all but the biases.

    Each member, with weights θ, minimises −mean_i w_i ln L_i + |θ|² / (2 × n_galaxies × prior_width²). The rows may
    repeat galaxies, so `n_galaxies` says how many distinct ones they hold.
    """
    return _maximise_posterior(
        network,
        _ensemble_loss,
        rows,
        prior_weight=1 / (n_galaxies * prior_width**2),
        steps=steps,
        learning_rate=ENSEMBLE_LEARNING_RATE,
        seed=seed,
    )


def _ensemble_loss(network: MixtureEnsemble, params: Params, batch: RowsWithPrior, key: jax.Array) -> jax.Array:
    """Return the negative log-posterior that `fit_ensemble` describes, averaged over the members."""
    prior = sum(jnp.sum(value**2) for name, value in params.items() if "bias" not in name) / 2 / network.members
    nll = mean_member_nll(network, params, TrainingRows(batch.inputs, batch.outcomes, batch.weights), key)
    return nll + batch.prior_weight[0] * prior


def fit_detections(sample: TrainingSample, recipe: DetectionsRecipe) -> ModelFile:
    """Fit a model of the HI mass given that the galaxy was detected, on every feature that the sample has."""
    has_values = np.isfinite(sample.values).any(axis=1)
    sample = sample.with_features(np.array(sample.names)[has_values].tolist())
    scaling = Scaling.fit(sample.names, sample.values)
    network = MixtureEnsemble(**recipe.network.network_keywords())
    rows = _copies_with_hidden_features(sample, scaling, recipe.copies, np.random.default_rng(recipe.seed))
    params = fit_network(network, rows, schedule=recipe.schedule, seed=recipe.seed).params
    return ModelFile(name=recipe.name, network=network, scaling=scaling, params=params, describes="detections")


# The steps that these fits share


def _learner_rows(sample: TrainingSample, scaling: Scaling, padded_size: int, rng: np.random.Generator) -> TrainingRows:
    """Return a learner's weighted rows: the padded sample as it is, then copies with features of any kind hidden."""
    rows, row_weights = pad_row_numbers(padded_size, len(sample))
    inputs, hi_outcomes, _ = _copies_with_hidden_features(sample[rows], scaling, len(COPY_WEIGHTS), rng)
    n_features = len(scaling.names)
    for index, name in enumerate(scaling.names):
        if name.startswith(EXTRA_COLUMN_PREFIX):
            is_hidden = rng.random(len(inputs)) < OWN_COLUMN_HIDDEN_CHANCE
            is_hidden[: len(rows)] = False
            inputs[is_hidden, index::n_features] = 0  # both the feature's value and its reliability
    return TrainingRows(inputs, hi_outcomes, np.outer(COPY_WEIGHTS, row_weights).ravel())


def pad_row_numbers(padded_size: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Repeat the row numbers up to at least `padded_size`, so that samples of different sizes share compiled code.

    Return them with their weights, which have a mean of 1, and under which every original row counts equally.
    """
    rows = np.arange(ROW_MULTIPLE * math.ceil(padded_size / ROW_MULTIPLE)) % n_rows
    n_repeats = np.bincount(rows)[rows]
    return rows, (len(rows) / n_rows / n_repeats).astype(np.float32)


def _copies_with_hidden_features(
    sample: TrainingSample, scaling: Scaling, n_copies: int, rng: np.random.Generator
) -> TrainingRows:
    """Return the sample as it is, then `n_copies` − 1 more times without the features that other users might lack.

    Only our standard features are hidden, so a sample that has none of them is returned once.
    """
    sample = sample.with_features(scaling.names)
    names = rest_frame_names(scaling.names)
    is_standard = np.isin(names, list(FEATURES))
    is_scale = np.isin(names, SCALE_FEATURES)
    standard_names = [name for name in names if name in FEATURES]
    copies = [sample.values]
    for _ in range(n_copies - 1 if standard_names else 0):
        is_shown = np.ones(sample.values.shape, bool)
        is_shown[is_standard] = draw_observed_features(standard_names, len(sample), rng)
        # A row that would be left with neither a luminosity nor a stellar mass keeps whichever it has.
        has_scale = (is_shown & np.isfinite(sample.values))[is_scale].any(axis=0)
        is_shown[is_scale] |= ~has_scale
        copies.append(np.where(is_shown, sample.values, np.nan))
    inputs = np.concatenate([scaling.inputs(values, sample.errors) for values in copies])
    return TrainingRows(inputs, jax.tree.map(lambda array: np.tile(array, len(copies)), sample.outcomes))


def _maximise_posterior(
    network: Network,
    loss: Loss,
    rows: TrainingRows,
    *,
    prior_weight: float,
    steps: int,
    learning_rate: float,
    seed: int,
    start: Params | None = None,
) -> Params:
    """Return the weights that minimise a loss on `RowsWithPrior`.

    Beyond REFERENCE_ROWS, the number of steps grows from `steps` as the square root of the number of rows.
    """
    n_rows = len(rows.inputs)
    n_steps = steps * math.sqrt(max(n_rows / REFERENCE_ROWS, 1))
    n_epochs = math.ceil(n_steps * BATCH_SIZE / n_rows)
    return fit_network(
        network,
        RowsWithPrior(*rows, prior_weight=np.full(n_rows, prior_weight, np.float32)),
        schedule=Schedule(epochs=n_epochs, batch_size=BATCH_SIZE, learning_rate=learning_rate),
        seed=seed,
        start=start,
        loss=loss,
        after_epoch=lambda _: None,  # The caller shows progress over whole fits.
    ).params


# Calibrating on held-out galaxies


def recalibrate(
    uncalibrated: Mixture, hi_outcomes: HiOutcomes, is_used: np.ndarray, start: Calibration, prior_width: float
) -> Calibration:
    """Return the MAP stretch and shift, from predictions for galaxies that the model was not fitted to.

    With θ = (ln stretch, shift in dex), and θ₀ its value in `start`, this minimises

        −Σ_i ln(mean_m L_mi(θ)) + |θ − θ₀|² / (2 prior_width²)

    within ±1 of θ₀. The sum is over the galaxies that the mask `is_used` marks. The shared error stays as in `start`.
    """
    prior_mean = np.array([math.log(start.stretch), start.shift_dex])
    with jax.enable_x64(True):
        data = jax.device_put((_as_components(uncalibrated), hi_outcomes, is_used))

        def loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
            nll, gradient = jax.device_get(_calibration_nll(theta, start.shared_error_dex, *data))
            deviation = (theta - prior_mean) / prior_width
            return nll + deviation @ deviation / 2, gradient + deviation / prior_width

        bounds = np.add.outer(prior_mean, [-1, 1])
        ln_stretch, shift_dex = optimize.minimize(loss_and_gradient, prior_mean, jac=True, bounds=bounds).x
    return replace(start, stretch=round(math.exp(ln_stretch), 4), shift_dex=round(float(shift_dex), 4))


@jax.jit
@jax.value_and_grad
def _calibration_nll(
    theta: jax.Array, shared_error_dex: float, uncalibrated: Components, hi_outcomes: HiOutcomes, is_used: jax.Array
) -> jax.Array:
    """Return the first term of `recalibrate`'s loss, up to a constant, and its gradient with respect to `theta`."""
    calibration = Calibration(jnp.exp(theta[0]), theta[1], shared_error_dex)  # type: ignore[arg-type]
    log_likelihoods = log_likelihood(calibration.applied_to(uncalibrated), hi_outcomes)
    return -jnp.sum(jax.nn.logsumexp(log_likelihoods, axis=0), where=is_used)


def calibrated_mixture(uncalibrated: Mixture, calibration: Calibration) -> Mixture:
    """Return the distributions after a calibration's stretch, shift and shared error."""
    return mixture_from_components(calibration.applied_to(_as_components(uncalibrated)))


def _as_components(mixture: Mixture) -> Components:
    """Return a mixture as a network gives it: with log weights, and shaped (members, components, galaxies)."""
    arrays = np.log(np.maximum(mixture.weights, 1e-30)), mixture.means, mixture.sigmas
    return Components(*(np.moveaxis(array, 0, -1) for array in arrays))  # type: ignore[arg-type]
