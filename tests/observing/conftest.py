import numpy as np
import pytest

from hifrac.galaxies.properties import derive
from hifrac.models.mixture import Mixture
from hifrac.models.model import Forecast
from hifrac.observing.knowledge import Knowledge


@pytest.fixture
def galaxies():
    """`galaxies(n, distance_mpc=...)`: discs at 100 Mpc, but for what is given."""

    def make(n=1, **columns):
        usual = {"distance_mpc": 100, "log_mstar": 9.5, "axis_ratio": 0.5}
        return derive({name: np.full(n, values, float) for name, values in (usual | columns).items()})

    return make


@pytest.fixture
def knowledge(galaxies):
    """n like galaxies with a gas-rich and a gas-poor component, from members whose means differ by `offsets`."""

    def make(n=1, shared_error_dex=0.0, offsets=(0.0,), **columns):
        means = np.zeros((n, 1, 1)) + np.reshape(offsets, (-1, 1)) + [9.3, 8.2]
        found = galaxies(n, **columns)
        forecast = Forecast(Mixture([0.7, 0.3], means, [0.3, 0.5]), found, found.flags)
        return Knowledge.from_forecast(forecast, shared_error_dex)

    return make
