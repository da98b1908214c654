from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import hifrac
from hifrac.paper import experiments
from hifrac.paper.experiments import base_experiment, run_experiment, run_experiments, training_task


@pytest.mark.parametrize("holdout", ["test", "sky"])
def test_held_out_rows_do_not_touch_a_fit(config, sample, holdout):
    experiment = base_experiment(config, "linear", "paper", holdout)
    held_out = np.isin(np.arange(600), sample.rows_by_split(holdout)[holdout])
    spoiled = replace(sample, columns={name: np.where(held_out, 99, values) for name, values in sample.columns.items()})
    np.testing.assert_equal(training_task(experiment, spoiled), training_task(experiment, sample))


def test_a_saved_network_predicts_what_the_run_scored(config, sample, tmp_path):
    experiment = base_experiment(config, "bnn", "paper")
    result, repeat = (run_experiment(experiment, sample, lambda epochs: None) for _ in range(2))
    assert result.model_file == repeat.model_file
    (tmp_path / "saved.safetensors").write_bytes(result.model_file)
    table = pa.table({name: sample.filled_column(name)[sample.split.test[::-1]] for name in experiment.columns})
    predicted = hifrac.load(tmp_path / "saved.safetensors").distribution(table)
    assert predicted.mean()[::-1] == pytest.approx(result.scores["base", "test"].mean, abs=1e-4)


def test_a_run_repeats_only_what_is_missing_damaged_or_changed(config, sample, tmp_path, monkeypatch):
    dummy, linear = (base_experiment(config, model, "paper+distance") for model in ("dummy", "linear"))
    first = run_experiments([dummy, linear], sample, tmp_path, "Fitting")
    fitted = []

    def record_and_run(experiment, *arguments):
        fitted.append(experiment)
        return run_experiment(experiment, *arguments)

    monkeypatch.setattr(experiments, "run_experiment", record_and_run)
    next(tmp_path.glob("dummy*")).write_bytes(b"cut short")
    changed = replace(linear, columns=("Ag",))
    second = run_experiments([dummy, linear, changed], sample, tmp_path, "Fitting")
    assert set(fitted) == {dummy, changed}
    for experiment in (dummy, linear):
        assert (second[experiment].scores["base", "test"].nll == first[experiment].scores["base", "test"].nll).all()
