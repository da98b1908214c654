"""The three stages of the population model, on simulated galaxies with a known answer."""

import numpy as np
import pytest

from hifrac import HifracError, Model
from hifrac.fitting.population.density import OpticalDensity
from hifrac.fitting.population.stages import distil, fit_population, fit_teacher
from hifrac.fitting.recipe import PopulationRecipe, read_recipe
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import FEATURES
from hifrac.models.likelihood import outcomes


def test_density_ties_together_features_and_sees_through_noise():
    rng = np.random.default_rng(0)
    truth = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 6000)
    scores, errors = truth.copy(), np.zeros_like(truth)
    scores[:2000, 1] = np.nan
    errors[2000:5000, 1] = 0.7
    scores += errors * rng.standard_normal(truth.shape)
    density = OpticalDensity.fit(scores, errors, np.ones(len(scores)), 2, 8, rng)
    draws = density.complete(np.array([[1.0, np.nan]]), np.zeros((1, 2)), 4000, rng)[0]
    assert (draws[:, 0] == 1).all()
    assert draws[:, 1].mean() == pytest.approx(0.8, abs=0.05)
    assert draws[:, 1].std() == pytest.approx(0.6, abs=0.05)


def test_recovers_an_input_set_that_no_survey_had():
    """One survey has colours and one has sizes. Only a few galaxies have both, and all have a flux limit."""
    rng, n = np.random.default_rng(1), 9000
    log_mstar, redness, compactness = rng.uniform(8.5, 10.5, n), rng.normal(0, 0.12, n), rng.normal(0, 0.15, n)
    truth = 9.3 + 0.5 * (log_mstar - 9.5) - 2 * redness - compactness
    log_mhi, limit = truth + rng.normal(0, 0.2, n), rng.uniform(8.2, 9.6, n)
    values = np.full((len(FEATURES), n), np.nan, np.float32)
    features = dict(zip(FEATURES, values, strict=True))
    features["log_mstar"][:], features["absmag_r"][:] = log_mstar, 4.5 - 2.5 * log_mstar + rng.normal(0, 0.3, n)
    features["g_r"][:4700], features["log_r50_kpc"][4300:] = 0.5 + redness[:4700], 0.4 - compactness[4300:]
    seen = outcomes(np.where(log_mhi > limit, log_mhi, np.nan), threshold=limit)
    sample = TrainingSample(tuple(FEATURES), values, np.zeros_like(values), log_mstar, seen, np.full(n, "simulated"))
    settings = read_recipe("population").model_dump()
    settings |= {"surveys": {"simulated": {"optical": 1, "hi": 2}}, "density": {"components": 2, "steps": 5}}
    settings["calibration"] = {}
    settings["teacher"] |= {"members": 1, "hidden": [16], "fillings": 8}
    settings["teacher"]["schedule"] |= {"epochs": 12}
    settings["student"] |= {"members": 1, "hidden": [24, 24], "rows": 60_000}
    settings["student"]["schedule"] |= {"batch_size": 512, "epochs": 12}
    model = Model(fit_population(sample, PopulationRecipe(**settings)))

    columns = {"log_mstar": log_mstar, "g_r": 0.5 + redness, "r50_kpc": 10 ** (0.4 - compactness)}
    both, alone = model.forecast(columns).mixture, model.forecast({"log_mstar": log_mstar}).mixture
    assert np.sqrt(np.mean((both.median() - truth) ** 2)) < 0.06
    for mixture, scatter in ((both, 0.2), (alone, np.sqrt(0.2**2 + 0.24**2 + 0.15**2))):
        low, high = mixture.interval(0.68)
        assert np.median(high - low) / 2 == pytest.approx(scatter, abs=0.04)


def masses_alone(log_mstar, seen, survey):
    values = np.full((1, len(log_mstar)), log_mstar, np.float32)
    return TrainingSample(("log_mstar",), values, np.zeros_like(values), log_mstar, seen, survey)


def small_recipe(surveys, members, **teacher):
    settings = read_recipe("population").model_dump() | {"surveys": surveys, "density": {"components": 1, "steps": 1}}
    settings["teacher"] |= {"members": members, "hidden": [8], "components": 2, "fillings": 1} | teacher
    settings["teacher"]["schedule"] |= {"batch_size": 128}
    settings["student"] |= {"members": members, "hidden": [16], "components": 2, "rows": 40_000}
    settings["student"]["schedule"] |= {"batch_size": 512, "epochs": 10}
    return PopulationRecipe(**settings | {"calibration": {}})


def test_surveys_that_disagree_do_not_widen_the_teacher_and_deep_limits_move_its_prior():
    rng, n = np.random.default_rng(2), 6000
    log_mstar, survey, is_poor = rng.uniform(10, 11, n), np.repeat(["high", "low"], n // 2), rng.random(n) < 0.3
    log_mhi = np.where(is_poor, log_mstar + rng.normal(-3.5, 0.5, n), rng.normal(9, 0.15, n))
    log_mhi += np.where(survey == "high", 0.3, -0.1)
    sample = masses_alone(log_mstar, outcomes(np.where(log_mhi > 7, log_mhi, np.nan), threshold=7.0), survey)
    surveys = {"high": {"optical": 1, "hi": 2, "zero_point": 1}, "low": {"optical": 1, "hi": 2, "zero_point": 3}}
    prior = {"gas_poor_mean": -4, "gas_poor_slope": 0, "gas_poor_sigma": 0.7, "gas_poor_errors": (0.5, 0.1, 0.4)}
    teacher = fit_teacher(
        sample, small_recipe(surveys, 1, schedule={"epochs": 30, "learning_rate": 0.02}, **prior), rng
    )
    assert teacher.network.zero_points_dex(teacher.params)[0].tolist() == pytest.approx([0.3, -0.1], abs=0.03)
    found = teacher.distribution(np.zeros((1, 1)))
    assert found.means[0, 0] == pytest.approx([7, 9], abs=0.1)
    assert found.sigmas[0, 0] == pytest.approx([0.5, 0.15], rel=0.2)


def test_members_disagree_where_only_the_prior_speaks_and_distillation_keeps_that():
    """Galaxies above 10^10 M☉ are never detected, and the others always."""
    rng, n = np.random.default_rng(3), 4000
    log_mstar = rng.uniform(9, 11, n)
    seen = outcomes(np.where(log_mstar < 10, rng.normal(9.3, 0.2, n), np.nan), threshold=8.0)
    sample = masses_alone(log_mstar, seen, np.full(n, "simulated"))
    prior = {"gas_poor_errors": (0.4, 0, 0), "gas_poor_sigma": 0.4, "least_gas_fraction": -1}
    recipe = small_recipe({"simulated": {"optical": 1, "hi": 3}}, 4, **prior)
    model = Model(distil(fit_teacher(sample, recipe, rng), sample, recipe, rng))
    measured, unseen = model.forecast({"log_mstar": np.array([9.4, 10.7])}).mixture.epistemic_std()
    assert measured < 0.04
    assert unseen == pytest.approx(0.4, abs=0.08)


def test_a_recipe_without_the_later_settings_has_a_fixed_prior_and_no_offsets():
    settings = read_recipe("population").model_dump()
    first = ("members", "hidden", "components", "gas_poor_mean", "gas_poor_sigma", "fillings", "schedule")
    settings["teacher"] = {key: settings["teacher"][key] for key in first}
    settings["teacher"] |= {"members": 4, "hidden": [4], "schedule": {"epochs": 1}}
    settings |= {"surveys": {"simulated": {"optical": 1, "hi": 1}}, "density": {"components": 1, "steps": 1}}
    rng, recipe = np.random.default_rng(4), PopulationRecipe(**settings)
    sample = masses_alone(rng.uniform(9, 11, 600), outcomes(rng.normal(9, 1, 600)), np.full(600, "simulated"))
    teacher = fit_teacher(sample, recipe, rng)
    mean, slope, sigma = np.array(teacher.network.gas_poor_shape(teacher.params))
    assert (mean, sigma) == (pytest.approx(recipe.teacher.gas_poor_mean), pytest.approx(recipe.teacher.gas_poor_sigma))
    assert not slope.any()
    assert not teacher.network.zero_points_dex(teacher.params).any()


def test_a_wrong_recipe_is_named(tmp_path):
    (tmp_path / "recipe.yaml").write_text("method: population\nsead: 3\n")
    with pytest.raises(HifracError, match="sead"):
        read_recipe(tmp_path / "recipe.yaml")
    with pytest.raises(HifracError, match="alfalfa-detected, population"):
        read_recipe("popultion")
