import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from hifrac.cli.main import run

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
