import numpy as np
from astropy.coordinates import SkyCoord

from hifrac.observing.plan_table import dec_text, ra_text


def test_astropy_reads_the_positions_back():
    rng = np.random.default_rng(0)
    ra = np.append([359.9999999, 14.9999999, 0, -1], rng.uniform(0, 360, 200))
    dec = np.append([-0.01, 29.9999999, -90, -1e-9], rng.uniform(-90, 90, 200))
    hms, dms = ra_text(ra).to_pylist(), dec_text(dec).to_pylist()
    assert hms[:4] == ["00:00:00.00", "01:00:00.00", "00:00:00.00", "23:56:00.00"]
    assert dms[:4] == ["-00:00:36.0", "+30:00:00.0", "-90:00:00.0", "+00:00:00.0"]
    assert SkyCoord(hms, dms, unit="hourangle,deg").separation(SkyCoord(ra, dec, unit="deg")).arcsec.max() < 0.1
