"""A small simulated table with the columns of the real one, and a configuration that fits it quickly."""

import numpy as np
import pytest

from hifrac.paper.config import POSSIBLE_INPUTS, PROXY, TARGET, load_config
from hifrac.paper.sample import PaperSample, surface_brightness_proxy


@pytest.fixture(scope="session")
def config():
    return load_config(
        {
            "networks": {"bnn": {"hidden": [8], "epochs": 30, "passes": 5, "batch_size": 32, "learning_rate": 0.02}},
            "gbt": {"estimators": 1},
            "search": {"inputs": ["distance"], "trials": {"gbt": 2}},
        }
    )


@pytest.fixture(scope="session")
def sample(config):
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(0.2, 0.8, 600) for name in POSSIBLE_INPUTS}
    columns |= {"RAdeg": rng.uniform(150, 250, 600), "DEdeg": rng.uniform(0, 30, 600)}
    columns[TARGET] = 9 + columns["Dist"] + rng.normal(0, 0.1, 600)
    columns["logMsT"] += 9
    columns["iMAG"] -= 20
    columns["iMAG"][::7] = np.nan
    return PaperSample.build(columns | {PROXY: surface_brightness_proxy(columns)}, config)
