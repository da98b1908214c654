import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from hifrac.sky.positions import DEC_ROUNDING, RA_ROUNDING, precessed_from_b1950


def test_precession_agrees_with_astropy():
    ra, dec = np.random.default_rng(0).uniform([0, -90], [360, 90], (200, 2)).T
    ours = SkyCoord(*precessed_from_b1950(ra, dec), unit="deg")
    assert ours.separation(SkyCoord(ra, dec, unit="deg", frame="fk4").icrs).arcsec.max() < 0.5


RA = np.random.default_rng(0).uniform(0, 360, 400)


@pytest.mark.parametrize("step", [1 / 240, 0.01, 0.015, 0.025, 0.1, 0.25, 1])
@pytest.mark.parametrize("saved", [np.float32, lambda values: values.round(4)])
def test_the_error_is_the_scatter_that_rounding_left(step, saved):
    rounded = np.asarray(saved(step * np.round(RA / step)), float)
    assert np.median(RA_ROUNDING.sigma(rounded)) == pytest.approx(np.std(rounded - RA), rel=0.1)


def test_only_the_rounded_part_of_a_joined_table_has_an_error():
    sigma = RA_ROUNDING.sigma(np.concatenate([RA[:200].round(2), RA[200:], np.full(10_000, np.nan)]))
    assert sigma[:200] == pytest.approx(0.01 / 12**0.5)
    assert np.count_nonzero(sigma[200:]) < 8


@pytest.mark.parametrize("values", [RA / 4, [10, 20, 30, 40, 50, 60], [10.1, 12.3], [28.0] * 100, []])
def test_precise_values_and_a_few_typed_ones_are_not_rounded(values):
    assert not DEC_ROUNDING.sigma(np.array(values, float)).any()
