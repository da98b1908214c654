"""Time training on the paper's task beside CatBoost, and the paper's BNN beside plain PyTorch."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.markdown import show
from benchmarks.speed.measure import least_seconds
from hifrac.fitting.loop import Schedule, TrainingRows, fit_network, predictive_mixture
from hifrac.models.likelihood import outcomes
from hifrac.models.mixture import Mixture
from hifrac.models.networks import MixtureEnsemble
from hifrac.paper.config import TARGET, load_config
from hifrac.paper.experiments import base_experiment, experiment_features, training_task
from hifrac.paper.learners import build_paper_network
from hifrac.paper.sample import load_paper_sample

REPEATS = 3
# A small network and a short schedule that pass CatBoost's NLL on the validation rows.
RACER = MixtureEnsemble(members=1, hidden=(32, 32), components=3)
SPRINT = Schedule(epochs=12, batch_size=256, learning_rate=0.02)
# Its own defaults are slower than either, and no more accurate.
CATBOOST_SETTINGS = {
    "CatBoost, rate 0.05": {"learning_rate": 0.05, "early_stopping_rounds": 50},
    "CatBoost, rate 0.1": {"learning_rate": 0.1, "early_stopping_rounds": 25},
}
Parts = dict[str, tuple[np.ndarray, np.ndarray]]


class Timed(NamedTuple):
    seconds: float
    test_nll: float
    validation_nll: float


@cache
def paper_task() -> Parts:
    """The scaled inputs and the target of each split, with distance."""
    config = load_config()
    sample, job = load_paper_sample(config), base_experiment(config, "bnn", "paper+distance")
    scaling = training_task(job, sample).scaling
    return {
        name: (scaling.inputs(experiment_features(job, sample, rows)), sample.columns[TARGET][rows])
        for name, rows in sample.rows_by_split("test").items()
    }


def _timed(seconds: float, parts: Parts, predict: Callable[[np.ndarray], Mixture]) -> Timed:
    nll = (-predict(parts[name][0]).logpdf(parts[name][1]).mean() for name in ("test", "validation"))
    return Timed(seconds, *map(float, nll))


def fit_catboost(parts: Parts, settings: dict[str, float]) -> Any:
    from catboost import CatBoostRegressor

    trees = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        **settings,
        random_seed=1601,
        logging_level="Silent",
        allow_writing_files=False,
    )
    return trees.fit(*parts["training"], eval_set=parts["validation"])


def catboost_mixture(trees: Any, inputs: np.ndarray) -> Mixture:
    mean, variance = trees.predict(inputs).T
    return Mixture.gaussian(mean, np.sqrt(variance))


def _catboost(parts: Parts, settings: dict[str, float]) -> Timed:
    started = time.perf_counter()
    trees = fit_catboost(parts, settings)
    return _timed(time.perf_counter() - started, parts, partial(catboost_mixture, trees))


def _ours(parts: Parts, cache_folder: str) -> Timed:
    """One fit in a process that has not used JAX yet, so that starting it, tracing and compiling all count."""
    jax.config.update("jax_compilation_cache_dir", cache_folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    inputs, target = parts["training"]
    started = time.perf_counter()
    params = fit_network(RACER, TrainingRows(inputs, outcomes(target)), schedule=SPRINT, seed=1601).params
    return _timed(time.perf_counter() - started, parts, partial(predictive_mixture, RACER, params))


def beside_catboost() -> dict[str, Timed]:
    """CatBoost's fit, ours with an empty compilation cache, and ours once the first run has filled it."""
    parts = paper_task()
    with tempfile.TemporaryDirectory() as cache_folder, get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        first, *later = (fresh.apply(_ours, (parts, cache_folder)) for _ in range(1 + REPEATS))
    theirs = {
        name: min(_catboost(parts, settings) for _ in range(REPEATS)) for name, settings in CATBOOST_SETTINGS.items()
    }
    return theirs | {"hifrac, first run": first, "hifrac, later runs": min(later)}


def beside_torch(torch_python: str | None) -> dict[str, dict[str, float]]:
    """Seconds for one `epoch` of the BNN, and for its 100 `passes` over the test rows, once each is warm."""
    parts, settings = paper_task(), load_config().networks["bnn"]
    (inputs, target), test = parts["training"], parts["test"][0]
    network, rows = build_paper_network(settings), TrainingRows(inputs, outcomes(target))
    schedule = Schedule(1, settings.batch_size, settings.learning_rate, settings.weight_decay)
    params = fit_network(network, rows, schedule=schedule, seed=0).params
    jobs = {
        "epoch": lambda: fit_network(network, rows, schedule=schedule, seed=0, start=params),
        "passes": lambda: predictive_mixture(network, params, test),
    }
    found = {"hifrac": {name: least_seconds(job, REPEATS + 1) for name, job in jobs.items()}}
    if torch_python:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data.npz")
            np.savez(data, inputs=inputs, target=(target - network.target_centre) / network.target_scale, test=test)
            described = json.dumps(settings.model_dump() | {"repeats": REPEATS + 1})
            script = Path(__file__).with_name("torch_bnn.py")
            found["PyTorch"] = json.loads(subprocess.check_output([torch_python, script, data, described]))
    return found


def main() -> None:
    rows = [[name, f"{s:.2f}", f"{test:.3f}", f"{other:.3f}"] for name, (s, test, other) in beside_catboost().items()]
    show("The paper's task, with distance", ["Fit", "Seconds", "Test NLL", "Validation NLL"], rows)
    found = beside_torch(os.environ.get("TORCH_PYTHON"))
    rows = [[name, f"{seconds['epoch']:.2f}", f"{seconds['passes']:.2f}"] for name, seconds in found.items()]
    show("The paper's BNN", ["Library", "An epoch, s", "100 passes, s"], rows)
