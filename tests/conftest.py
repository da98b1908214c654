"""Fixtures that the tests of several packages share."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from hifrac.catalogues.boundary import to_measurements
from hifrac.cli.main import run
from hifrac.galaxies.features import derive
from hifrac.models.mixture import Mixture
from hifrac.models.model import Forecast
from hifrac.totals.posterior import HIPosterior
from tests.loading import load_columns

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public catalogues. Tests that ask for it are skipped without HIFRAC_DATA."""
    if not os.environ.get("HIFRAC_DATA"):
        pytest.skip("needs the public catalogues: set HIFRAC_DATA")
    return Path(os.environ["HIFRAC_DATA"]).resolve()


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run the command line in this process: `cli("predict", path).status`."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Finished(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep tests out of the user's cache, and off the network: requests refuses this scheme without a socket."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HIFRAC_MIRROR", "nowhere://")
        yield


@pytest.fixture
def saved(tmp_path):
    """Write text to a file exactly as given, and return its path."""

    def save(text, name="galaxies.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def inputs_of(saved):
    """Return the inputs that a table's text gives, as lists, and check that typed and verbatim cells agree."""

    def read(text, columns=None, need=(), **options):
        typed, verbatim = (
            {
                key: values.tolist()
                for key, values in load_columns(saved(text), columns, output=output, need=need, **options)[1].items()
            }
            for output in (None, "-")
        )
        assert repr(typed) == repr(verbatim)
        return typed

    return read


@pytest.fixture
def galaxies():
    """Make n `Galaxies`, as in `galaxies(n, distance_mpc=...)`. By default they are discs at 100 Mpc."""

    def make(n=1, **columns):
        defaults = {"distance_mpc": 100, "log_mstar": 9.5, "axis_ratio": 0.5}
        return derive(
            to_measurements({name: np.full(n, values, float) for name, values in (defaults | columns).items()})
        )

    return make


@pytest.fixture
def make_posterior(galaxies):
    """Make the `HIPosterior` of n identical galaxies, each with a gas-rich and a gas-poor component.

    The model has a member for each of `offsets`, which is added to that member's means.
    """

    def make(n=1, shared_error_dex=0.0, offsets=(0.0,), **columns):
        means = np.zeros((n, 1, 1)) + np.reshape(offsets, (-1, 1)) + [9.3, 8.2]
        mixture = Mixture([0.7, 0.3], means, [0.3, 0.5])
        sample = galaxies(n, **columns)
        return HIPosterior.from_forecast(Forecast(mixture, sample, sample.flags, shared_error_dex=shared_error_dex))

    return make
