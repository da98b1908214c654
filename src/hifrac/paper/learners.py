"""Fitting each of the paper's models, and hifrac's own ensemble, behind one interface.

`fit_learner` takes a `TrainingTask` and returns a `FittedLearner`, whatever the model. In this module "features" are
catalogue values shaped (features, galaxies), and "inputs" are what a model makes of them, shaped (galaxies, inputs).
The target is always log M_HI.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hifrac.errors import import_extra
from hifrac.fitting.linear import LEAST_SIGMA_DEX, fit_linear
from hifrac.fitting.loop import Schedule, TrainingRows, fit_network, predictive_mixture
from hifrac.galaxies.features import PAPER_DEFINITIONS
from hifrac.models.bayesian import BayesianNetwork
from hifrac.models.likelihood import outcomes
from hifrac.models.mixture import Mixture
from hifrac.models.model_file import ModelFile
from hifrac.models.networks import MixtureEnsemble, Network, Params, Scaling
from hifrac.paper.config import EnsembleSettings, GradientDescentSettings, ModelSettings, NetworkSettings, TreeSettings
from hifrac.progress import Advance

# A network with no variance head trains with this fixed σ, so that its NLL is the squared error, scaled and shifted.
SQUARED_ERROR_SIGMA_DEX = 0.3
# Boosting stops after this many trees without a better validation RMSE.
TREES_PATIENCE = 100
# Input sets of up to this many columns, which includes the paper's with and without distance, share one compilation.
PADDED_COLUMNS = 10
# This is added to each eigenvalue, so that whitening does not blow up a direction in which the features barely vary.
WHITENING_VARIANCE_FLOOR = 0.003
# Ranks are interpolated between these quantiles, which stop short of 0 and 1 so that every normal score is finite.
_RANK_LEVELS = np.linspace(0.001, 0.999, 200)
_catboost_lock = threading.Lock()  # CatBoost's logger is global, so only one thread may fit at a time.


class FeaturesAndTarget(NamedTuple):
    """The features of one split, shaped (features, galaxies), and each galaxy's measured log M_HI."""

    features: np.ndarray
    target: np.ndarray


class TrainingTask(NamedTuple):
    """All that a model may learn from. `scaling` standardises the features, and was fitted to the training split."""

    training: FeaturesAndTarget
    validation: FeaturesAndTarget
    scaling: Scaling
    seed: int


class LearningCurves(NamedTuple):
    """The loss after each epoch or tree. `metric` is "nll" or "rmse", and `best_step`, from zero, is the step kept."""

    metric: str
    training: list[float]
    validation: list[float]
    best_step: int


@dataclass(frozen=True)
class FittedLearner:
    """A fitted model of any kind.

    Attributes
    ----------
    predict : callable
        Takes features, and returns the distribution of log M_HI, or an array for a model with only point predictions.
    curves : LearningCurves or None
        None for the dummy and the linear model, which are fitted in one step.
    model_file : ModelFile or None
        The model in the form that `hifrac.load` runs. Only the paper's networks have one.
    """

    predict: Callable[[np.ndarray], Mixture | np.ndarray]
    curves: LearningCurves | None = None
    model_file: ModelFile | None = None


def fit_learner(model: str, settings: ModelSettings | None, task: TrainingTask, after_epoch: Advance) -> FittedLearner:
    """Fit a model to the training split, and keep the checkpoint that is best on the validation split.

    A network calls `after_epoch` as it trains, which may raise an exception to stop it.
    """
    match settings:
        case TreeSettings():
            return _fit_trees(settings, task)
        case NetworkSettings():
            return _fit_paper_network(model, settings, task, after_epoch)
        case EnsembleSettings():
            return _fit_ensemble(model, settings, task, after_epoch)
    return _fit_least_squares(task, use_features=model != "dummy")


def _fit_least_squares(task: TrainingTask, use_features: bool) -> FittedLearner:
    """Fit a plane with one scatter. Without features it is the paper's dummy, which predicts the training mean."""

    def to_inputs(features: np.ndarray) -> np.ndarray:
        inputs = task.scaling.inputs(features)
        return inputs if use_features else inputs[:, :0]

    plane = fit_linear(to_inputs(task.training.features), task.training.target)
    return FittedLearner(lambda features: plane.predict(to_inputs(features)))


def _fit_trees(settings: TreeSettings, task: TrainingTask) -> FittedLearner:
    """Fit CatBoost's gradient-boosted trees (section 2.12). Every galaxy gets the validation RMSE as its scatter."""

    def to_inputs(features: np.ndarray) -> np.ndarray:
        # Where missing values are not filled, CatBoost gets them as NaN, which it handles itself.
        return task.scaling.inputs(features) if task.scaling.fill else features.T

    trees = import_extra("catboost", "paper").CatBoostRegressor(
        iterations=settings.estimators,
        depth=settings.depth,
        learning_rate=settings.learning_rate,
        subsample=settings.subsample,
        early_stopping_rounds=TREES_PATIENCE,
        random_seed=task.seed,
        thread_count=1,
        logging_level="Silent",
        allow_writing_files=False,
    )
    training_inputs = to_inputs(task.training.features)
    validation_inputs = to_inputs(task.validation.features)
    with _catboost_lock:
        trees.fit(training_inputs, task.training.target, eval_set=(validation_inputs, task.validation.target))
    curves = LearningCurves(
        metric="rmse",
        training=trees.evals_result_["learn"]["RMSE"],
        validation=trees.evals_result_["validation"]["RMSE"],
        best_step=trees.best_iteration_,
    )
    scatter_dex = curves.validation[curves.best_step]

    def predict(features: np.ndarray) -> Mixture:
        return Mixture.gaussian(trees.predict(to_inputs(features), thread_count=1), scatter_dex)

    return FittedLearner(predict, curves)


def _fit_paper_network(
    model: str, settings: NetworkSettings, task: TrainingTask, after_epoch: Advance
) -> FittedLearner:
    """Fit Vanilla or one of the Bayesian networks (sections 2.12 and 2.13) to the standardised features."""
    network = build_paper_network(settings)
    to_inputs = _PaddedEncoder.for_task(task, task.scaling.inputs, min_width=PADDED_COLUMNS)
    params, curves = _train_network(model, network, settings, task, to_inputs, after_epoch)
    if not settings.variance_head:
        curves = _as_rmse_curves(curves)
        on_validation = predictive_mixture(network, params, to_inputs(task.validation.features))
        network = replace(network, noise_dex=_unexplained_scatter_dex(on_validation, task.validation.target))
    is_deterministic = not settings.variance_head and settings.passes == 0

    def predict(features: np.ndarray) -> Mixture | np.ndarray:
        mixture = predictive_mixture(network, params, to_inputs(features))
        return mixture.mean() if is_deterministic else mixture

    saved_params = to_inputs.remove_padding(network, params)
    model_file = ModelFile(
        model, network, task.scaling, saved_params, describes="detections", definitions=PAPER_DEFINITIONS
    )
    return FittedLearner(predict, curves, model_file)


def build_paper_network(settings: NetworkSettings) -> BayesianNetwork:
    """Return the architecture that the settings describe, without weights."""
    return BayesianNetwork(
        hidden=settings.hidden,
        head_hidden=settings.head_hidden,
        activation=settings.activation,
        dropout=settings.dropout,
        prior_scale=settings.prior_scale,
        noise_dex=None if settings.variance_head else SQUARED_ERROR_SIGMA_DEX,
        passes=settings.passes,
    )


def _as_rmse_curves(curves: LearningCurves) -> LearningCurves:
    """Convert the losses of a network with a fixed σ to RMSE in dex, by NLL = RMSE² / 2σ² + ½ ln(2πσ²)."""
    sigma = SQUARED_ERROR_SIGMA_DEX

    def rmse(nll: float) -> float:
        return sigma * math.sqrt(max(2 * nll - math.log(2 * math.pi * sigma**2), 0))

    return curves._replace(
        metric="rmse", training=list(map(rmse, curves.training)), validation=list(map(rmse, curves.validation))
    )


def _unexplained_scatter_dex(prediction: Mixture, log_mhi: np.ndarray) -> float:
    """Return the one scatter that a network with no variance head gives every galaxy.

    It is the part of the residuals that the spread between the passes leaves unexplained:
    σ² = mean[(predicted − measured)² − σ_epistemic²], where σ_epistemic² is the second term of eq. 9.
    """
    variance = np.mean((prediction.mean() - log_mhi) ** 2 - prediction.epistemic_std() ** 2)
    return math.sqrt(max(variance, LEAST_SIGMA_DEX**2))


def _fit_ensemble(model: str, settings: EnsembleSettings, task: TrainingTask, after_epoch: Advance) -> FittedLearner:
    """Fit hifrac's own ensemble of mixture networks, which sees the features through `EnsembleEncoding`."""
    network = MixtureEnsemble(members=settings.members, hidden=settings.hidden, components=settings.components)
    encoding = EnsembleEncoding.fit(task.scaling, task.training.features)
    to_inputs = _PaddedEncoder.for_task(task, encoding.inputs, min_width=3 * PADDED_COLUMNS)  # Three inputs a column.
    params, curves = _train_network(model, network, settings, task, to_inputs, after_epoch)
    return FittedLearner(lambda features: predictive_mixture(network, params, to_inputs(features)), curves)


@dataclass(frozen=True)
class EnsembleEncoding:
    """The inputs of hifrac's ensemble. They add no information, but show what gradient descent is slow to find.

    Each feature appears in three forms:

    1. decorrelated from the others, since colour and shape are small differences between nearly equal columns;
    2. as the normal score of its rank among the training rows, since the error columns have long tails;
    3. where missing values are filled, as a flag that it equals its fill value exactly.

    Attributes
    ----------
    scaling : Scaling
        The standardisation that comes before the whitening.
    whitening : ndarray
        The square matrix (C + εI)^(−1/2), where C is the covariance of the standardised training rows, and ε is
        `WHITENING_VARIANCE_FLOOR`.
    quantiles : ndarray
        The training rows' quantiles, shaped (features, levels).
    """

    scaling: Scaling
    whitening: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(cls, scaling: Scaling, training_features: np.ndarray) -> "EnsembleEncoding":
        """Measure the covariance and the quantiles of the training rows."""
        covariance = np.atleast_2d(np.cov(scaling.inputs(training_features).T))
        variances, directions = np.linalg.eigh(covariance)
        whitening = (directions / np.sqrt(variances + WHITENING_VARIANCE_FLOOR)) @ directions.T
        return cls(scaling, whitening, np.nanquantile(training_features, _RANK_LEVELS, axis=1).T)

    def inputs(self, features: np.ndarray) -> np.ndarray:
        """Return the three forms side by side, shaped (galaxies, inputs). A missing value has a normal score of 0."""
        normal_scores = [
            np.interp(values, quantiles, ndtri(_RANK_LEVELS))
            for values, quantiles in zip(features, self.quantiles, strict=True)
        ]
        forms = [self.scaling.inputs(features) @ self.whitening, np.nan_to_num(normal_scores).T]
        if self.scaling.fill:
            forms.append(np.array(self.scaling.fill, np.float32) == features.T)
        return np.hstack(forms).astype(np.float32)


def _train_network(
    model: str,
    network: Network,
    settings: GradientDescentSettings,
    task: TrainingTask,
    to_inputs: "_PaddedEncoder",
    after_epoch: Advance,
) -> tuple[Params, LearningCurves]:
    """Minimise the negative log-likelihood (eq. 6 for one Gaussian), and return the best weights and the curves."""
    schedule = Schedule(
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        decay=settings.decay,
        patience=settings.patience,
    )
    trained = fit_network(
        network,
        TrainingRows(to_inputs(task.training.features), outcomes(task.training.target)),
        TrainingRows(to_inputs(task.validation.features), outcomes(task.validation.target)),
        schedule=schedule,
        seed=task.seed,
        start=to_inputs.initial_params(network, task.seed),
        description=model,
        after_epoch=after_epoch,
    )
    return trained.params, LearningCurves("nll", trained.training_loss, trained.validation_loss, trained.best_epoch)


@dataclass(frozen=True)
class _PaddedEncoder:
    """A function from features to inputs that pads the inputs with columns of zeros, purely for speed.

    JAX compiles the training loop again for each number of inputs. Padding the `n_inputs` that `encode` gives to a
    common `width` lets small input sets share one compilation, and changes no result.
    """

    encode: Callable[[np.ndarray], np.ndarray]
    n_inputs: int
    width: int

    @classmethod
    def for_task(
        cls, task: TrainingTask, encode: Callable[[np.ndarray], np.ndarray], min_width: int
    ) -> "_PaddedEncoder":
        """Count the inputs that `encode` makes of the task's features, and pad them to at least `min_width`."""
        n_inputs = encode(task.training.features[:, :1]).shape[1]
        return cls(encode, n_inputs, max(n_inputs, min_width))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return _cut_or_pad(self.encode(features), (features.shape[1], self.width))

    def initial_params(self, network: Network, seed: int) -> Params:
        """Return the random weights that the network would start from without padding, with zeros for the padding."""
        return _resize_params(network.init(np.random.default_rng([seed, 1]), self.n_inputs), network, self.width)

    def remove_padding(self, network: Network, params: Params) -> Params:
        """Return the weights without those that multiply the padding."""
        return _resize_params(params, network, self.n_inputs)


def _resize_params(params: Params, network: Network, n_inputs: int) -> Params:
    """Return the weights cut, or padded with zeros, to the shapes that the network has with `n_inputs` inputs."""
    template = network.init(np.random.default_rng(0), n_inputs)
    return {name: _cut_or_pad(params[name], array.shape) for name, array in template.items()}


def _cut_or_pad(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the array in a new shape, cut or padded with zeros at the end of each axis."""
    cut = array[tuple(slice(size) for size in shape)]
    return np.pad(cut, [(0, size - cut_size) for size, cut_size in zip(shape, cut.shape, strict=True)])
