import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.fitting.recipe import Recipe, read_recipe
from hifrac.models.model import SHIPPED, SHIPPED_FOLDER
from hifrac.settings import validated


@pytest.mark.parametrize("name", SHIPPED)
def test_a_saved_or_pickled_model_is_the_same_model(name, tmp_path):
    model, table = hifrac.load(name), skyserver_table(5)
    model.save(tmp_path / "copy.safetensors")
    assert (tmp_path / "copy.safetensors").read_bytes() == (SHIPPED_FOLDER / f"{name}.safetensors").read_bytes()
    for copy in (hifrac.load(tmp_path / "copy.safetensors"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(table).equals(model.predict(table))


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_come_from_the_shipped_recipe(name):
    record = hifrac.load(name).file.training
    assert validated(Recipe, record["recipe"], name) == read_recipe(name)
    assert len(record["data_sha256"]) >= 8


def test_shipped_models_are_small():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 2_000_000


def rewritten(path, change, name="population"):
    params = safetensors.numpy.load_file(SHIPPED_FOLDER / f"{name}.safetensors")
    with safetensors.safe_open(SHIPPED_FOLDER / f"{name}.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["hifrac"])
    change(header, params)
    safetensors.numpy.save_file(params, path, {"hifrac": json.dumps(header)})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, params: header.update(format_version=99), "upgrade"),
        (lambda header, params: header.update(format_version=2), "format 2, which no release"),
        (lambda header, params: header["network"].update(kind="os.system"), "damaged"),
        (lambda header, params: header.pop("scaling"), "damaged"),
        (lambda header, params: params.update({"dense.0.bias": params["dense.0.bias"] + 1e-3}), "checksum"),
        (lambda header, params: header["definitions"].update(features="rest-frame"), "rest-frame"),
        (lambda header, params: params.pop("dense.0.bias"), "do not fit"),
        (lambda header, params: params.update({"dense.0.bias": params["dense.0.bias"] * np.nan}), "not finite"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    with pytest.raises(hifrac.HifracError, match=message):
        hifrac.load(rewritten(tmp_path / "model.safetensors", change))


def test_other_files_and_names_are_refused(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    with pytest.raises(hifrac.HifracError, match="not a hifrac model"):
        hifrac.load(tmp_path / "model.pkl")
    with pytest.raises(hifrac.HifracError, match="population, alfalfa-detected"):
        hifrac.load("populaton")
