import numpy as np
import pyarrow as pa
from pytest import approx

from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.surveys.public import PUBLIC_SURVEYS
from tests.loading import load_columns


def test_sdss_gives_the_velocity_or_else_ned_and_the_code_gives_the_type():
    table = {
        **{"EVCC": [1, 2, 3, 2004, 2005], "cz": [900.0, -99, 1200, None, None], "cz2": [950.0, None, 9e4, -300, 700]},
        **{"TT1": [100, 213, 207, 310, 411], "rmag": [14.0] * 5, "Rad": [50.0] * 5, "R50": [9.0] * 5},
    }
    inputs = load_columns(pa.table(table), need=())[1]
    assert inputs["redshift"] * LIGHT_SPEED_KMS == approx([900, -99, 1200, -300, 700])
    assert inputs["t_type"] == approx([-5, 5, np.nan, 10, -2], nan_ok=True)
    assert (inputs["r50_arcsec"][0], inputs["mag_r"][0]) == (9, 14)


def test_no_row_that_hi_may_have_listed_or_that_alfalfa_missed_is_trained_on(real_data):
    survey = PUBLIC_SURVEYS["evcc"].load()
    is_faint_from_ned = (np.arange(len(survey)) >= 1325) & (survey.measurements.magnitudes["r"].value > 15)
    assert len(survey) == 1589
    assert is_faint_from_ned.sum() > 100
    assert not survey.has_hi[is_faint_from_ned | (survey.galaxies.dec < 0)].any()
    assert 0.35 < np.isfinite(survey.galaxies.log_mhi[survey.has_hi]).mean() < 0.5
