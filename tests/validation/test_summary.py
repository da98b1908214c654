import numpy as np
import pytest
import scoringrules
from scipy import stats
from sklearn import metrics

from hifrac.models.mixture import Mixture
from hifrac.validation.scores import score_galaxies
from hifrac.validation.summary import (
    check_calibration,
    coverage,
    independent_difference,
    metrics_row,
    paired_difference,
    pit_histogram,
    summarise,
    summarise_in_bins,
    wilson_interval,
)


def simulated(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    means = rng.normal(9.5, 0.5, (n, 1, 1)) + rng.normal(0, 0.2, (n, 2, 3))
    mixture = Mixture(rng.uniform(0.1, 1, (n, 2, 3)), means, rng.uniform(0.1, 0.4, (n, 2, 3)))
    return mixture, mixture.rvs(random_state=rng)


def censored(truth, limit):
    return np.where(truth > limit, truth, np.nan), np.full(len(truth), limit)


def test_scores_agree_with_scikit_learn_and_scoringrules():
    mixture, truth = simulated()
    summary = summarise(score_galaxies(mixture, truth), 0)
    flat = [part.reshape(len(truth), -1) for part in (mixture.means, mixture.sigmas, mixture.weights / 2)]
    low, high = mixture.interval(0.68)
    expected = {
        "mae": metrics.mean_absolute_error(truth, mixture.mean()),
        "rmse": metrics.root_mean_squared_error(truth, mixture.mean()),
        "r2": metrics.r2_score(truth, mixture.mean()),
        "crps": scoringrules.crps_mixnorm(truth, *flat, backend="numpy").mean(),
        "nll": scoringrules.logs_mixnorm(truth, *flat, backend="numpy").mean(),
        "nll_gaussian": scoringrules.logs_normal(truth, mixture.mean(), mixture.std(), backend="numpy").mean(),
        "coverage68": np.mean((truth > low) & (truth < high)),
    }
    assert {name: summary[name].value for name in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("limit", [0.0, 9.6])
def test_a_true_model_passes_and_a_narrow_or_biased_one_fails(limit):
    mixture, truth = simulated()
    seen = censored(truth, limit)
    scores = score_galaxies(mixture, *seen)
    assert check_calibration(scores).passed
    assert pit_histogram(scores, 5) == pytest.approx(1, abs=0.1)
    assert coverage(scores, np.array([0.5, 0.9])) == pytest.approx([0.5, 0.9], abs=0.025)
    narrow = check_calibration(score_galaxies(Mixture.gaussian(mixture.mean(), 0.7 * mixture.std()), *seen))
    assert not narrow.passed
    assert "68% intervals" in narrow.problems[0]
    assert "too high" in check_calibration(score_galaxies(mixture.shifted(0.1), *seen)).problems[-1]


@pytest.mark.parametrize("n", [500, 9000])
def test_intervals_agree_with_scipy(n):
    mixture, truth = simulated(n)
    scores = score_galaxies(mixture, truth)
    theirs = stats.bootstrap((scores.nll,), np.mean, n_resamples=2000, method="percentile", random_state=1)
    ours = summarise(scores, 2000)["nll"]
    assert ours[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.3 * theirs.standard_error)


def test_pairing_narrows_a_difference():
    mixture, truth = simulated()
    good, worse = score_galaxies(mixture, truth), score_galaxies(mixture.shifted(0.06), truth)
    paired, apart = (test(worse, good, 500)["nll"] for test in (paired_difference, independent_difference))
    assert paired.value == pytest.approx(worse.nll.mean() - good.nll.mean()) == apart.value
    assert apart.low < 0 < paired.low


def test_bins_share_out_every_galaxy():
    mixture, truth = simulated(300)
    scores = score_galaxies(mixture, truth)
    assert [part.summary.n for part in summarise_in_bins(scores, np.arange(300.0))] == [100, 100, 100]
    assert [part.summary.n for part in summarise_in_bins(scores, np.ones(300))] == [300]
    assert summarise_in_bins(scores, np.full(300, np.nan)) == []


def test_scores_that_do_not_apply_are_blank():
    labels = {"model": "m", "inputs": "i", "split": "test"}
    points = metrics_row(summarise(score_galaxies(np.array([9.0, 9.5]), [9.1, 9.2])), **labels)
    assert points["mae"] == 0.2
    assert points["nll"] is points["coverage68_low"] is points["crps"] is None
    limits = metrics_row(summarise(score_galaxies(Mixture.gaussian([9, 9], 1), np.nan, 9.0)), **labels)
    assert limits["rmse"] is None
    assert limits["nll"] == round(np.log(2), 6)
    assert summarise(score_galaxies(Mixture.gaussian([], []), [])).n == 0


@pytest.mark.parametrize(("inside", "n"), [(6, 6), (0, 1), (3, 10), (680, 1000)])
def test_a_share_has_wilsons_interval(inside, n):
    expected = stats.binomtest(inside, n).proportion_ci(method="wilson")
    assert wilson_interval((np.arange(n) < inside).astype(float)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("n", [3, 6, 20])
def test_intervals_on_a_few_galaxies_hold_the_truth(n):
    truth = {"nll": 0.5 + np.log(0.3 * np.sqrt(2 * np.pi)), "rmse": 0.3, "bias": 0, "coverage68": 0.68, "mean_pit": 0.5}
    trials = 300
    scores = score_galaxies(
        Mixture.gaussian(np.zeros(trials * n), 0.3), np.random.default_rng(0).normal(0, 0.3, trials * n)
    )
    found = [summarise(scores[start : start + n], 1000) for start in range(0, trials * n, n)]
    held = {name: np.mean([s[name].low <= value <= s[name].high for s in found]) for name, value in truth.items()}
    assert min(held.values()) > 0.91, held


def test_one_galaxy_gives_no_interval_that_it_cannot_support():
    summary = summarise(score_galaxies(Mixture.gaussian(9, 0.3), [9.1]))
    assert np.isnan(summary["nll"].low)
    assert summary["coverage68"].low < 0.25
