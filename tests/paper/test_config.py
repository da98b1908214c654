import pytest
import yaml

from hifrac.paper.config import load_config, shorten_for_quick_run
from hifrac.paper.experiments import plan_experiments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead: 1", "sead: there is no such key; did you mean seed?"),
        ("networks: {bnn: {dropout: 1.5}}", "networks.bnn.dropout: Input should be less than"),
        ("networks: {bnn: {hidden: [0]}}", "networks.bnn.hidden.0"),
        ("gbt: {depth: deep}", "gbt.depth: Input should be a valid integer, not 'deep'"),
        ("inputs: {paper: {columns: [iMAG, e_logMHI]}}", "e_logMHI comes from the HI measurement"),
        ("inputs: {paper: {columns: [imagg]}}", "there is no column imagg"),
        ("inputs: {../x: {columns: [Ag], models: [gbt]}}", "inputs.../x"),
        ("sky_holdout: {inputs: [papr]}", "sky_holdout.inputs: there is no input set named papr"),
        ("ablations: {without: {no-colour: [g-i]}}", "ablations.without.no-colour"),
        ("format_version: 2", "upgrade"),
        ("seed: [1", "not valid YAML"),
        ("- 1", "must hold keys and values"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    finished = cli("reproduce", "-o", tmp_path / "out", "--config", tmp_path / "config.yaml")
    assert finished.status == 2
    assert message in finished.err
    assert not (tmp_path / "out").exists()


def test_changes_are_laid_over_the_default_and_can_be_read_back():
    config = load_config(yaml.safe_load("{networks: {bnn: {learning_rate: 1e-3}}, inputs: {all: null}}"))
    assert (config.networks["bnn"].learning_rate, config.networks["bnn"].hidden) == (0.001, (512, 256, 128))
    assert "all" not in {fit.inputs for fit in plan_experiments(config)}
    assert load_config(yaml.safe_load(config.to_yaml())) == config


def test_a_quick_run_keeps_every_model_and_stage():
    full, quick = plan_experiments(load_config()), plan_experiments(shorten_for_quick_run(load_config()))
    assert {(fit.model, fit.inputs) for fit in quick} == {(fit.model, fit.inputs) for fit in full}
    assert {(fit.holdout, fit.variant == "base") for fit in quick} == {
        (fit.holdout, fit.variant == "base") for fit in full
    }
    assert len({fit.name for fit in full}) == len(full)
