"""The random search for hyperparameters (section 2.14), over the ranges of Table 2, judged on validation rows alone."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import loguniform, uniform

from hifrac.errors import import_extra
from hifrac.paper.config import Config, TunableModelName, shorten_for_quick_run
from hifrac.paper.experiments import Experiment, base_experiment, run_experiments
from hifrac.paper.sample import PaperSample
from hifrac.validation.summary import summarise

# A trial is the new values of some of one model's settings.
Trial = dict[str, Any]

# SciPy's uniform(a, w) runs from a to a + w, and its loguniform(a, b) from a to b.
_TREE_RANGES = {
    "depth": range(3, 11),
    "learning_rate": loguniform(1e-3, 1e-1),
    "subsample": uniform(0.5, 0.5),
    "estimators": range(100, 2001, 100),
}
_DNN_RANGES = {
    "hidden": [(width,) * n_layers for n_layers in range(1, 6) for width in (32, 64, 128, 256, 512, 1024)],
    "learning_rate": loguniform(1e-4, 1e-2),
    "batch_size": [64, 128, 256, 512],
    "weight_decay": loguniform(1e-6, 1e-2),
    "decay": ["constant", "cosine"],
    "activation": ["relu", "silu", "tanh"],
    "dropout": uniform(0, 0.5),
}
_BNN_RANGES = _DNN_RANGES | {"dropout": uniform(0.05, 0.25)}
SEARCH_RANGES: dict[str, dict[str, Any]] = {
    "gbt": _TREE_RANGES,
    "vanilla": _DNN_RANGES,
    "bnn": _BNN_RANGES,
    "bnn-vi": _DNN_RANGES | {"dropout": [0.0], "prior_scale": loguniform(1e-4, 1e-1)},
    "bnn-mean": _BNN_RANGES,
    "dbnn": _BNN_RANGES,
    # hifrac's ensemble stays small, since speed is part of its purpose.
    "hifrac": {
        "hidden": [(64, 64), (128, 128), (64, 64, 64)],
        "learning_rate": loguniform(2e-3, 2e-2),
        "weight_decay": loguniform(1e-2, 3e-1),
        "epochs": [40, 60, 100],
    },
}
# Section 2.17 gives these settings for every network, and the dropout for Vanilla alone.
PUBLISHED_SETTINGS = ("hidden", "learning_rate", "batch_size")
# These models are trained on squared error, so their trials are judged by RMSE, and the others' by NLL.
SQUARED_ERROR_MODELS = ("gbt", "vanilla", "bnn-mean")


def search_hyperparameters(
    config: Config, sample: PaperSample, folder: Path, quick: bool = False
) -> tuple[Config, list[dict[str, Any]]]:
    """Return the configuration with each model's best trial, and the rows of search.csv, one for each trial.

    Trial 0 is the configuration as given, so that a short search cannot make it worse. The fits are saved in `folder`,
    and resume like any others. With `quick`, each trial's training is cut short.
    """
    trials: dict[str, list[Trial]] = {
        model: [{}, *draw_trials(config, model)] for model, n_trials in config.search.trials.items() if n_trials
    }
    rows = []
    for model, score_by_trial in _score_trials(config, trials, sample, folder, quick).items():
        best = min(score_by_trial, key=lambda number: score_by_trial[number])
        config = _apply_trial(config, model, trials[model][best], quick)
        rows += [
            {
                "model": model,
                "trial": number,
                "criterion": _selection_metric(model),
                "score": round(score, 5),
                "chosen": number == best,
                "values": ", ".join(f"{name}: {value}" for name, value in trials[model][number].items()),
            }
            for number, score in score_by_trial.items()
        ]
    return config, rows


def draw_trials(config: Config, model: TunableModelName) -> list[Trial]:
    """Draw a model's trials, with real values rounded to two figures. Asking for more keeps the earlier ones."""
    fixed: tuple[str, ...] = ()
    if config.search.keep_published and model in config.networks:
        fixed = (*PUBLISHED_SETTINGS, "dropout") if model == "vanilla" else PUBLISHED_SETTINGS
    ranges = {name: values for name, values in SEARCH_RANGES[model].items() if name not in fixed}
    sampler = import_extra("sklearn.model_selection", "paper").ParameterSampler
    return [
        {name: float(f"{value:.2g}") if isinstance(value, float) else value for name, value in trial.items()}
        for trial in sampler(ranges, config.search.trials[model], random_state=config.seed)
    ]


def _score_trials(
    config: Config, trials: dict[str, list[Trial]], sample: PaperSample, folder: Path, quick: bool
) -> dict[str, dict[int, float]]:
    """Fit every trial, and return its validation score, averaged over the searched input sets, by model and number."""
    trial_numbers: dict[Experiment, int] = {}
    for model, model_trials in trials.items():
        for number, trial in enumerate(model_trials):
            for inputs, input_set in config.input_sets.items():
                if inputs in config.search.inputs and model in input_set.models:
                    experiment = base_experiment(_apply_trial(config, model, trial, quick), model, inputs, "validation")
                    trial_numbers[replace(experiment, variant=f"trial-{number}")] = number

    scores: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for experiment, result in run_experiments(list(trial_numbers), sample, folder, "Searching").items():
        summary = summarise(result.scores[experiment.variant, "validation"], resamples=0)
        scores[experiment.model][trial_numbers[experiment]].append(summary[_selection_metric(experiment.model)].value)
    return {
        model: {number: float(np.mean(values)) for number, values in values_by_trial.items()}
        for model, values_by_trial in scores.items()
    }


def _apply_trial(config: Config, model: str, trial: Trial, quick: bool) -> Config:
    """Return the configuration with a trial's settings, shortened again for a quick run, which they may lengthen."""
    changed = config.with_model_settings(model, trial)
    return shorten_for_quick_run(changed) if quick else changed


def _selection_metric(model: str) -> str:
    return "rmse" if model in SQUARED_ERROR_MODELS else "nll"
