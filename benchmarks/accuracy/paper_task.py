"""The paper's own task, with distance: our ensemble beside NGBoost and CatBoost, each tuned on validation."""

from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.accuracy.scoring import SCORE_HEADER, score_cells
from benchmarks.markdown import show
from benchmarks.speed.training import CATBOOST_SETTINGS, catboost_mixture, fit_catboost, paper_task
from hifrac.models.mixture import Mixture
from hifrac.paper.config import load_config
from hifrac.paper.experiments import base_experiment, run_experiment
from hifrac.paper.sample import load_paper_sample
from hifrac.validation.scores import score_galaxies
from hifrac.validation.summary import paired_difference, summarise


def _fit_ngboost(depth: int) -> Any:
    from ngboost import NGBRegressor
    from sklearn.tree import DecisionTreeRegressor

    base = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=30, random_state=0)
    booster = NGBRegressor(
        Base=base, n_estimators=1000, learning_rate=0.05, minibatch_frac=0.5, verbose=False, random_state=0
    )
    booster.fit(*paper_task()["training"], *paper_task()["validation"], early_stopping_rounds=25)
    for fitted in (booster.base_models, booster.scalings, booster.col_idxs):
        del fitted[booster.best_val_loss_itr + 1 :]
    return booster


def _ngboost_mixture(booster: Any, inputs: np.ndarray) -> Mixture:
    found = booster.pred_dist(inputs).params
    return Mixture.gaussian(found["loc"], found["scale"])


AS_MIXTURE = {"CatBoost": catboost_mixture, "NGBoost": _ngboost_mixture}


@cache
def fitted_peers() -> dict[str, Any]:
    """Each peer with the settings that suit the validation rows best."""
    inputs, target = paper_task()["validation"]
    candidates = {
        "CatBoost": [fit_catboost(paper_task(), settings) for settings in CATBOOST_SETTINGS.values()],
        "NGBoost": [_fit_ngboost(depth) for depth in (3, 5)],
    }

    def fitness(name: str, peer: Any) -> float:
        return AS_MIXTURE[name](peer, inputs).logpdf(target).mean()

    return {name: max(peers, key=partial(fitness, name)) for name, peers in candidates.items()}


def main() -> None:
    config, (inputs, target) = load_config(), paper_task()["test"]
    job = base_experiment(config, "hifrac", "paper+distance")
    ours = run_experiment(job, load_paper_sample(config), lambda epochs: None).scores[job.variant, "test"]
    scores = {name: score_galaxies(AS_MIXTURE[name](peer, inputs), target) for name, peer in fitted_peers().items()}
    rows = [
        [
            name,
            f"{summarise(part, resamples=0)['rmse'].value:.3f}",
            *score_cells(part),
            "" if part is ours else f"{paired_difference(part, ours)['nll']:.3f}",
        ]
        for name, part in ({"**hifrac's ensemble**": ours} | scores).items()
    ]
    show("The paper's test split, with distance", ["Model", "RMSE", *SCORE_HEADER, "NLL above ours (95%)"], rows)
