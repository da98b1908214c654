"""Saved models learnt these numbers. If one must change, give `CURRENT` a new name, and convert older files."""

import numpy as np
import pytest

from hifrac.catalogues.boundary import to_measurements
from hifrac.galaxies import hi
from hifrac.galaxies.definitions import CURRENT
from hifrac.galaxies.properties import derive

MAGNITUDES = {"nuv": 19.5, "u": 18.2, "g": 16.8, "r": 16.1, "i": 15.8, "z": 15.6}


def galaxy(**columns):
    return derive(to_measurements({name: np.array([value], float) for name, value in columns.items()}))


def test_the_definition_of_the_features_has_its_numbers():
    bands = {f"mag_{band}": value for band, value in MAGNITUDES.items()}
    found = galaxy(ra=150, dec=10, redshift=0.1, ebv=0.05, r50_arcsec=3, r90_arcsec=8, **bands)
    assert CURRENT.features == ("rest-frame SDSS model colours, Petrosian radii, MPA-JHU masses, H0 = 70")
    assert {name: values[0] for name, values in found.features.items()} == pytest.approx(
        {
            "absmag_r": -22.4055,
            "nuv_r": 3.1973,
            "u_r": 1.7774,
            "g_r": 0.5018,
            "g_i": 0.7187,
            "r_z": 0.3671,
            "log_r50_kpc": 0.7472,
            "log_concentration": 0.426,
            "environment": np.nan,
        },
        abs=1e-3,
        nan_ok=True,
    )


def test_the_definition_of_the_mass_has_its_numbers():
    assert CURRENT.hi_mass == "2.356e5 D_L^2 S / (1 + z)^2"
    assert 10 ** hi.log_mhi_from_flux(2.0, 700.0, 0.15) == pytest.approx(1.74584e11, rel=1e-5)


@pytest.mark.parametrize(
    ("absmag_r", "g_r", "log_mstar"),
    [
        # By hand from Taylor et al. 2011: g−i = 0.893 + 1.635 (g−r − 0.6), and 1.15 + 0.70 (g−i) − 0.4 M_i.
        (-20.0, 0.6, 9.8923 + 0.04 + 0.08 * 0.1923),
        (-22.5, 0.8, 11.172 + 0.04 + 0.07),
        (-16.0, 0.3, 7.8728 + 0.04 - 0.07),
    ],
)
def test_stellar_mass_from_photometry(absmag_r, g_r, log_mstar):
    assert galaxy(absmag_r=absmag_r, g_r=g_r).log_mstar[0] == pytest.approx(log_mstar, abs=1e-3)
