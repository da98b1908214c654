"""Fitting each of the paper's models behind one interface. Features are shaped (features, galaxies)."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from hifrac.errors import import_extra
from hifrac.fitting.linear import LEAST_SIGMA_DEX, fit_linear
from hifrac.fitting.loop import Schedule, TrainingRows, fit_network, predictive_mixture
from hifrac.galaxies.definitions import AS_PUBLISHED
from hifrac.models.bayesian import BayesianNetwork
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.file import ModelFile
from hifrac.models.likelihood import outcomes
from hifrac.models.mixture import Mixture
from hifrac.models.network import Network
from hifrac.models.scaling import Scaling
from hifrac.paper.config import EnsembleSettings, NetworkSettings, TreeSettings
from hifrac.paper.fits.encoding import Encoding
from hifrac.progress import Advance

# With this fixed σ, the NLL is the squared error plus a constant.
SQUARED_ERROR_SIGMA_DEX = 0.3
TREES_PATIENCE = 100
SHARED_COLUMNS = 10
_catboost_turn = threading.Lock()  # Its logger is global.


class Part(NamedTuple):
    features: np.ndarray
    target: np.ndarray


class Task(NamedTuple):
    """What every model is given. `scaling` was fitted to the training part."""

    training: Part
    validation: Part
    scaling: Scaling
    seed: int


class Curves(NamedTuple):
    """The loss after each epoch or tree, and the step whose model was kept, counted from zero."""

    loss: str
    training: list[float]
    validation: list[float]
    best: int


@dataclass(frozen=True)
class Learned:
    """`predict` gives a distribution, or point predictions for a model that has none."""

    predict: Callable[[np.ndarray], Mixture | np.ndarray]
    curves: Curves | None = None
    file: ModelFile | None = None


def _trees(settings: TreeSettings, task: Task) -> Learned:
    def inputs(features: np.ndarray) -> np.ndarray:
        return task.scaling.inputs(features) if task.scaling.fill else features.T

    trees = import_extra("catboost", "paper").CatBoostRegressor(
        iterations=settings.estimators,
        **settings.model_dump(exclude={"estimators"}),
        early_stopping_rounds=TREES_PATIENCE,
        random_seed=task.seed,
        thread_count=1,
        logging_level="Silent",
        allow_writing_files=False,
    )
    training, validation = ((inputs(part.features), part.target) for part in task[:2])
    with _catboost_turn:
        trees.fit(*training, eval_set=validation)
    rmse, best = {name: loss["RMSE"] for name, loss in trees.evals_result_.items()}, trees.best_iteration_
    return Learned(
        lambda features: Mixture.gaussian(trees.predict(inputs(features), thread_count=1), rmse["validation"][best]),
        Curves("rmse", rmse["learn"], rmse["validation"], best),
    )


def architecture(settings: NetworkSettings | EnsembleSettings) -> Network:
    if isinstance(settings, EnsembleSettings):
        return MixtureEnsemble(**settings.model_dump(include={"members", "hidden", "components"}))
    layers = settings.model_dump(include={part.name for part in fields(BayesianNetwork)})
    return BayesianNetwork(**layers, noise_dex=None if settings.variance_head else SQUARED_ERROR_SIGMA_DEX)


def _as_rmse(nll: list[float]) -> list[float]:
    sigma = SQUARED_ERROR_SIGMA_DEX
    return [sigma * math.sqrt(max(2 * value - math.log(2 * math.pi * sigma**2), 0)) for value in nll]


def _resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cut, or padded with zeros."""
    cut = array[tuple(map(slice, shape))]
    return np.pad(cut, [(0, size - used) for size, used in zip(shape, cut.shape, strict=True)])


def _network(name: str, settings: NetworkSettings | EnsembleSettings, task: Task, after_epoch: Advance) -> Learned:
    network, ours = architecture(settings), isinstance(settings, EnsembleSettings)
    encode = Encoding.fit(task.scaling, task.training.features).inputs if ours else task.scaling.inputs
    # Columns of zeros change no result, and let small input sets share one compilation.
    n_inputs = encode(task.training.features[:, :1]).shape[1]
    width = max(n_inputs, SHARED_COLUMNS * (3 if ours else 1))
    start, padded = (network.init(np.random.default_rng([task.seed, 1]), n) for n in (n_inputs, width))

    def inputs(features: np.ndarray) -> np.ndarray:
        return _resized(encode(features), (features.shape[1], width))

    training, validation = (TrainingRows(inputs(part.features), outcomes(part.target)) for part in task[:2])
    found = fit_network(
        network,
        training,
        validation,
        schedule=Schedule(**settings.model_dump(include={part.name for part in fields(Schedule)})),
        seed=task.seed,
        start={key: _resized(value, padded[key].shape) for key, value in start.items()},
        description=name,
        after_epoch=after_epoch,
    )
    curves = Curves("nll", found.training_loss, found.validation_loss, found.best_epoch)
    points_only = False
    if isinstance(network, BayesianNetwork) and network.noise_dex is not None:
        curves = Curves("rmse", _as_rmse(curves.training), _as_rmse(curves.validation), curves.best)
        # One scatter for all galaxies: what the passes leave unexplained of the validation residuals.
        passes = predictive_mixture(network, found.params, validation.inputs)
        unexplained = np.mean((passes.mean() - task.validation.target) ** 2 - passes.epistemic_std() ** 2)
        points_only = not network.passes
        network = replace(network, noise_dex=math.sqrt(max(unexplained, LEAST_SIGMA_DEX**2)))

    def predict(features: np.ndarray) -> Mixture | np.ndarray:
        mixture = predictive_mixture(network, found.params, inputs(features))
        return mixture.mean() if points_only else mixture

    params = {key: _resized(found.params[key], value.shape) for key, value in start.items()}
    file = ModelFile(name, network, task.scaling, params, describes="detections", definitions=AS_PUBLISHED)
    return Learned(predict, curves, None if ours else file)


def learn(
    name: str, settings: NetworkSettings | EnsembleSettings | TreeSettings | None, task: Task, after_epoch: Advance
) -> Learned:
    """Fit on the training part, and choose the checkpoint on the validation part."""
    if isinstance(settings, TreeSettings):
        return _trees(settings, task)
    if settings is not None:
        return _network(name, settings, task, after_epoch)
    used = slice(0 if name == "dummy" else None)
    plane = fit_linear(task.scaling.inputs(task.training.features)[:, used], task.training.target)
    return Learned(lambda features: plane.predict(task.scaling.inputs(features)[:, used]))
