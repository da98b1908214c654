"""The catalogues that the map of groups is fitted to. Neither lends it a galaxy for having HI."""

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table

from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.fitting.group_map import MeasuredGroups
from hifrac.galaxies.distances import PECULIAR_VELOCITY_KMS, cmb_redshift
from hifrac.sky.positions import unit_vectors
from hifrac.surveys.download import fetch

FEWEST_MEMBERS = 5


def read_2mpp() -> tuple[np.ndarray, ...]:
    """RA, Dec, cz in the CMB's frame, and K, from Lavaux & Hudson 2011."""
    ra_rad, dec_rad, redshift, mag_k = np.loadtxt(fetch("2mpp/2MPP.txt"), usecols=(1, 2, 3, 4), unpack=True)
    return np.degrees(ra_rad), np.degrees(dec_rad), redshift * LIGHT_SPEED_KMS, mag_k


def read_measured_groups() -> MeasuredGroups:
    """Those of Kourkchi & Tully 2017 whose distance is better than a redshift's.

    HI surveys gave many of their members' redshifts, so nothing but the distance is taken from them.
    """
    table = Table.read(fetch("kt2017/table2.dat.gz"), format="ascii.cds", readme=str(fetch("kt2017/ReadMe")))
    table = table[~table["Dist"].mask & (table["Nm"] >= FEWEST_MEMBERS)]
    table = table[np.argsort(-np.asarray(table["logK"]), kind="stable")]
    longitude, latitude, heliocentric_kms, distance_mpc, percent = (
        np.asarray(table[name], float) for name in ("GLON", "GLAT", "HRV", "Dist", "e_Dist")
    )
    centre = SkyCoord(longitude, latitude, unit=u.deg, frame="galactic").icrs
    ra, dec = centre.ra.deg, centre.dec.deg
    velocity_kms = LIGHT_SPEED_KMS * cmb_redshift(heliocentric_kms / LIGHT_SPEED_KMS, ra, dec)
    error = percent / 100
    better = error * velocity_kms < PECULIAR_VELOCITY_KMS
    return MeasuredGroups(*(part[better] for part in (unit_vectors(ra, dec), velocity_kms, distance_mpc, error)))
