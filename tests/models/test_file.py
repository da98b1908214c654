import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.cosmology import luminosity_distance_mpc
from hifrac.fitting.recipe import Recipe, read_recipe
from hifrac.galaxies.features import CURRENT_DEFINITIONS, PAPER_DEFINITIONS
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


@pytest.mark.parametrize(
    ("kind", "moments"),
    [
        ("population", (8.9663, 0.4687)),
        ("mixture-ensemble", (9.4912, 0.2478)),
        ("bayesian", (9.2763, 0.4465)),
        ("adapted", (9.0305, 0.4889)),
    ],
)
def test_files_of_format_1_give_what_they_gave_on_the_corrected_mass_scale(kind, moments):
    """The files hold random weights. Never rewrite them: they stand for what users have saved."""
    model = hifrac.load(Path(__file__).parent / "format_1" / f"{kind}.safetensors")
    mixture = model.forecast({"absmag_r": np.array([-19.0]), "g_r": np.array([0.5])}).mixture
    assert (mixture.mean()[0] + 2 * np.log10(1.027), mixture.std()[0]) == pytest.approx(moments, abs=2e-4)


def as_format_1(header, params):
    for key in "describes", "definitions", "weights_sha256":
        del header[key]
    header["format_version"] = 1


@pytest.mark.parametrize(
    ("change", "describes", "definitions"),
    [
        (lambda header: None, "population", CURRENT_DEFINITIONS),
        (
            lambda header: header["scaling"]["names"].__setitem__(-1, "log_distance_mpc"),
            "detections",
            CURRENT_DEFINITIONS,
        ),
        (lambda header: header["training"].update(recipe={"paper": "bnn"}), "detections", PAPER_DEFINITIONS),
    ],
)
def test_format_1_opens_whole_and_keeps_its_label(tmp_path, change, describes, definitions):
    path = rewritten(tmp_path / "old.safetensors", lambda header, params: (as_format_1(header, params), change(header)))
    model, shipped = hifrac.load(path), hifrac.load().file
    assert (model.describes, model.file.definitions) == (describes, definitions)
    assert model.label == f"population@{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}"
    assert model.file.training.keys() == shipped.training.keys()
    np.testing.assert_equal(model.file.params, shipped.params)
    model.save(tmp_path / "new.safetensors")
    assert hifrac.load(tmp_path / "new.safetensors").file.to_bytes() == model.file.to_bytes()


@pytest.mark.parametrize("change", [lambda header, params: None, as_format_1])
def test_a_blanked_block_is_noticed_in_either_format(tmp_path, change):
    content = (path := rewritten(tmp_path / "model.safetensors", change)).read_bytes()
    path.write_bytes(content[:16_384] + bytes(4096) + content[20_480:])
    with pytest.raises(hifrac.HifracError, match="damaged"):
        hifrac.load(path)


def test_an_old_model_of_detections_is_corrected_at_each_galaxys_own_redshift(tmp_path):
    path = rewritten(tmp_path / "old.safetensors", as_format_1, "alfalfa-detected")
    galaxies = {"redshift": np.array([0.01, 0.03, 0.055]), "log_mstar": np.array([8.5, 9.5, 10.3])}
    converted, as_stored = (model.forecast(galaxies).mixture for model in map(hifrac.load, (path, "alfalfa-detected")))
    assert converted.mean() - as_stored.mean() == pytest.approx(-2 * np.log10(1 + galaxies["redshift"]), abs=1e-3)


def test_format_1_still_gets_its_photometry_as_observed():
    """Within z = 0.05 it made no K-correction, so a row's redshift cannot matter once its colours are given."""
    model = hifrac.load(Path(__file__).parent / "format_1" / "population.safetensors")
    redshift = np.array([0.012, 0.03, 0.049])
    mag_r = 5 * np.log10(luminosity_distance_mpc(redshift)) + 25 - 19
    mixture = model.forecast({"redshift": redshift, "mag_r": mag_r, "mag_g": mag_r + 0.5, "ebv": 0 * mag_r}).mixture
    assert mixture.mean() + 2 * np.log10(1.027) == pytest.approx(8.9663, abs=2e-3)
