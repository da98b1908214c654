from hifrac.paper.search import draw_trials, search_hyperparameters


def test_the_search_keeps_its_best_trial(config, sample, tmp_path):
    tuned, trials = search_hyperparameters(config, sample, tmp_path)
    best = min(trials, key=lambda trial: trial["score"])
    assert [trial for trial in trials if trial["chosen"]] == [best]
    assert tuned.gbt.model_dump() == draw_trials(config, "gbt")[best["trial"] - 1]


def test_published_values_vary_only_on_request(config):
    assert "learning_rate" not in draw_trials(config, "bnn")[0]
    trials = draw_trials(config.with_changes(search={"keep_published": False, "trials": {"bnn": 30}}), "bnn")
    assert all(1e-4 <= trial["learning_rate"] <= 1e-2 and 0.05 <= trial["dropout"] <= 0.3 for trial in trials)
    assert len({trial["batch_size"] for trial in trials}) > 1
