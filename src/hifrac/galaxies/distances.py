"""Each galaxy's distance, from the one given or from its redshift."""

from dataclasses import dataclass

import numpy as np

from hifrac.cosmology import LIGHT_SPEED_KMS, luminosity_distance_mpc, redshift_at
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import Measurements, first_known, or_else
from hifrac.galaxies.spectra import MAX_REDSHIFT

DEX_PER_RELATIVE_ERROR = 0.4343  # 1 / ln 10
NEARBY_KMS = 3000
PECULIAR_VELOCITY_KMS = 300
# The Sun's motion against the CMB (Planck 2018).
SUN_SPEED_KMS, APEX_RA_RAD, APEX_DEC_RAD = 369.82, 2.931141, -0.121196


def cmb_redshift(heliocentric: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Rows without a position keep their heliocentric redshift."""
    ra, dec = (np.radians(angle.astype(np.float32)) for angle in (ra, dec))
    apex_sin, apex_cos = float(np.sin(APEX_DEC_RAD)), float(np.cos(APEX_DEC_RAD))
    towards_apex = apex_sin * np.sin(dec) + apex_cos * np.cos(dec) * np.cos(ra - APEX_RA_RAD)
    beta = or_else(SUN_SPEED_KMS / LIGHT_SPEED_KMS * towards_apex, 0)
    return (heliocentric + beta) / (1 - beta)


def unlearnt_peculiar_variance(velocity_kms: np.ndarray) -> np.ndarray:
    """Of a redshift's distance, relative. Farther out, peculiar velocities are part of the scatter that is learnt."""
    return np.fmax((PECULIAR_VELOCITY_KMS / velocity_kms) ** 2 - (PECULIAR_VELOCITY_KMS / NEARBY_KMS) ** 2, 0)


@dataclass(frozen=True)
class Distances:
    luminosity_mpc: np.ndarray
    redshift: np.ndarray  # the cosmological one that goes with that distance
    error_dex: np.ndarray
    flags: np.ndarray
    cmb_redshift: np.ndarray  # the galaxy's own, even where that is negative or a distance wins


def distances(measurements: Measurements) -> Distances:
    """A distance column wins. Otherwise the redshift goes to the CMB frame, where there are positions."""
    given = measurements.filled(measurements.distance_mpc.value)
    heliocentric = measurements.filled(measurements.redshift.value)
    ra, dec = measurements.ra_deg.value, measurements.dec_deg.value
    z = own_z = heliocentric if ra is None or dec is None else cmb_redshift(heliocentric, ra, dec)
    from_redshift = np.isnan(given)
    no_distance = from_redshift & (np.minimum(z, heliocentric) <= 0)
    z = np.where(no_distance, np.nan, z)
    distance = measurements.filled(
        first_known(measurements.distance_mpc.value, luminosity_distance_mpc(z, heliocentric))
    )
    z = np.where(from_redshift, z, np.nan)  # The rest may be 0, and are filled from their distances.
    relative_error = measurements.filled(measurements.redshift.error) / z
    nearby = from_redshift & (np.minimum(z, heliocentric) < NEARBY_KMS / LIGHT_SPEED_KMS)
    relative_error = np.sqrt(or_else(relative_error, 0) ** 2 + unlearnt_peculiar_variance(LIGHT_SPEED_KMS * z))
    too_far = heliocentric > MAX_REDSHIFT
    if not from_redshift.all():
        z = np.where(from_redshift, z, redshift_at(given))
        too_far |= ~from_redshift & (z > MAX_REDSHIFT)
        declared = or_else(measurements.filled(measurements.distance_mpc.error) / given, 0)
        relative_error = np.where(from_redshift, relative_error, declared)
    flags = Flag.NO_DISTANCE.where(no_distance) | Flag.TOO_FAR.where(too_far) | Flag.NEARBY.where(nearby)
    if measurements.is_not_galaxy is not None:
        flags |= Flag.NOT_GALAXY.where(measurements.is_not_galaxy)
    if measurements.has_distance_conflict is not None:
        # A star or a quasar has no distance left to be in conflict.
        is_conflict = measurements.has_distance_conflict & ~Flag.NOT_GALAXY.within(flags)
        flags |= Flag.DISTANCE_CONFLICT.where(is_conflict)
        distance = np.where(is_conflict, np.nan, distance)
    error_dex = np.minimum(relative_error, 1) * DEX_PER_RELATIVE_ERROR
    return Distances(np.where(too_far, np.nan, distance), np.minimum(z, MAX_REDSHIFT), error_dex, flags, own_z)
