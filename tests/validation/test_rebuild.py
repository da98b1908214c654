"""Recipes, from the file to a model, on simulated surveys in place of the public ones."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

import hifrac
from hifrac.catalogues.boundary import to_measurements
from hifrac.fitting.recipe import RECIPES
from hifrac.paper.config import merge_nested
from hifrac.settings import read_yaml
from hifrac.surveys import training_set
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.surveys.survey import Survey

QUICK = {"epochs": 8, "batch_size": 256, "learning_rate": 0.02}
SMALL = {"members": 1, "hidden": [16], "components": 2}


def true_log_mhi(log_mstar):
    return 9.2 + 0.5 * (log_mstar - 9.5)


def simulated(name, _):
    if name == "eco":
        raise AssertionError("No recipe here names this survey.")
    rng = np.random.default_rng(len(name))
    log_mstar, limit = rng.uniform(8.5, 10.5, 2000), np.full(2000, 8.6)
    log_mhi = rng.normal(true_log_mhi(log_mstar), 0.25)
    columns = {
        "ra": rng.uniform(0, 360, 2000),
        "dec": rng.uniform(-60, -10, 2000),
        "redshift": rng.uniform(0.02, 0.03, 2000),
        **{feature: rng.normal(middle, 0.03, 2000) for feature, middle in ORDINARY.items()},
        "absmag_r": -19 - 2 * (log_mstar - 9.5),
        "log_mstar": log_mstar,
        "log_mhi": np.where(log_mhi > limit, log_mhi, np.nan),
        "log_mhi_limit": limit,
    }
    survey = Survey(name, to_measurements(columns), 0.0, np.ones(2000, bool))
    if name != "durbala":
        return survey
    return Survey(name, survey.measurements[log_mhi > limit], 0.0, survey.scored[log_mhi > limit], detections_only=True)


ORDINARY = {"nuv_r": 3, "u_r": 1.8, "g_r": 0.5, "g_i": 0.8, "r_z": 0.4, "r50_kpc": 2, "r90_kpc": 5, "axis_ratio": 0.6,
            "log_sfr": 0}  # fmt: skip


@pytest.fixture
def rebuilt(tmp_path, monkeypatch):
    """A model from a shipped recipe with some keys changed."""
    for name, record in PUBLIC_SURVEYS.items():
        monkeypatch.setitem(PUBLIC_SURVEYS, name, replace(record, read=simulated))
    monkeypatch.setattr("hifrac.surveys.public.fetch", lambda name: None)
    monkeypatch.setattr(training_set, "_following_hi_sources", lambda surveys, ids: ids)

    def build(name, **changes):
        (path := tmp_path / "recipe.yaml").write_text(
            yaml.safe_dump(merge_nested(read_yaml(RECIPES[name]), changes) | {"surveys": changes["surveys"]})
        )
        return hifrac.train(recipe=path, output=tmp_path / "model.safetensors")

    training_set.load_training_set.cache_clear()
    yield build
    training_set.load_training_set.cache_clear()


def median_at(model, log_mstar):
    return model.forecast({"log_mstar": log_mstar, "distance_mpc": 110 + 0 * log_mstar}).mixture.median()


def test_a_population_recipe_learns_from_the_surveys_that_it_names(rebuilt):
    model = rebuilt(
        "population",
        surveys={"xgass": {"optical": 1, "hi": 4}},
        density={"components": 2, "steps": 2},
        teacher=SMALL | {"fillings": 2, "schedule": QUICK},
        student=SMALL | {"rows": 20_000, "schedule": QUICK},
    )
    record, log_mstar = model.file.training, np.array([9.0, 10.0])
    assert (model.describes, list(record["data_sha256"])) == ("population", [*PUBLIC_SURVEYS["xgass"].files])
    assert record["scores_on_training_rows"]["xgass"]["coverage95"] > 0.9
    assert median_at(model, log_mstar) == pytest.approx(true_log_mhi(log_mstar), abs=0.1)


def test_a_recipe_for_detections_learns_them_as_they_are(rebuilt, tmp_path):
    rebuilt("alfalfa-detected", surveys=["durbala"], network=SMALL, schedule=QUICK | {"epochs": 30})
    model = hifrac.load(tmp_path / "model.safetensors")
    assert model.describes == "detections"
    faint, bright = median_at(model, np.array([8.6, 10.2])) - true_log_mhi(np.array([8.6, 10.2]))
    assert faint > 0.04
    assert bright == pytest.approx(0, abs=0.06)


def test_an_unknown_survey_is_named(rebuilt):
    with pytest.raises(hifrac.HifracError, match=r"no training survey xgas\. Did you mean xgass"):
        rebuilt("population", surveys={"xgas": {"optical": 1, "hi": 1}})
