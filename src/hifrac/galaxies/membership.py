"""Each galaxy's environment, and the distance of the rich group that it belongs to, if any."""

from dataclasses import replace

import numpy as np

from hifrac.cosmology import H0, LIGHT_SPEED_KMS, redshift_at
from hifrac.galaxies.bands import LUMINOSITY_BANDS, TYPICAL_EBV
from hifrac.galaxies.distances import DEX_PER_RELATIVE_ERROR, Distances
from hifrac.galaxies.filters import USUAL_FILTERS
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import UNMEASURED, Measured, Measurements, Values, first_known, or_else
from hifrac.galaxies.photometry import rest_frame
from hifrac.galaxies.spectra import Spectra
from hifrac.galaxies.stellar_mass import photometric_log_mstar
from hifrac.sky.groups import NO_GROUP, shipped_map

# With a larger error along the line of sight, a galaxy cannot be placed in a group or out of it.
ROUGHEST_KMS = 400
# How far a distance from the redshift may lie from ours. Under FOREGROUND_KMS, most that agree are measured.
H0_RELATIVE_SPREAD, FLOW_KMS, FOREGROUND_KMS = 0.07, 250, 900


def among_groups(
    measurements: Measurements, place: Distances, spectra: Spectra
) -> tuple[Measured, Distances, Measurements]:
    """Look each galaxy up in the map of groups, and put the members of rich groups at their groups' distances.

    Return the environment, the revised distances, and the measurements with what depends on distance revised to match.
    """
    ra, dec = measurements.ra_deg.value, measurements.dec_deg.value
    if ra is None or dec is None or not measurements.use_environment or not len(measurements):
        return UNMEASURED, place, measurements
    velocity_kms = _unless_rough(LIGHT_SPEED_KMS * place.cmb_redshift, measurements.redshift.error, LIGHT_SPEED_KMS)
    own_mpc = measurements.distance_mpc.value
    gives_way = np.isnan(measurements.filled(own_mpc))
    if own_mpc is not None:
        is_flow = measurements.filled(measurements.is_flow_distance) == 1
        tells_nothing = _follows_redshift(measurements, place, is_flow)
        alone = _unless_rough(own_mpc, measurements.distance_mpc.error, H0)
        own_mpc = np.where(np.isnan(velocity_kms), alone, np.where(tells_nothing, np.nan, own_mpc))
        gives_way = gives_way | (tells_nothing & is_flow)
    groups = shipped_map()
    found = groups.around(ra, dec, velocity_kms, own_mpc)
    environment = Measured(found.environment, found.error)
    members = np.flatnonzero((found.host != NO_GROUP) & gives_way)
    if not len(members):
        return environment, place, measurements

    host = found.host[members]
    flags = place.flags[members] & ~np.uint32(Flag.NEARBY | Flag.NO_DISTANCE) | np.uint32(Flag.GROUP_DISTANCE)
    moved = replace(
        place,
        luminosity_mpc=_with(place.luminosity_mpc, members, groups.distance_mpc[host]),
        redshift=_with(place.redshift, members, redshift_at(groups.distance_mpc[host])),
        error_dex=_with(place.error_dex, members, DEX_PER_RELATIVE_ERROR * groups.distance_error[host]),
        flags=_with(place.flags, members, flags),
    )
    return environment, moved, _at_group_distances(measurements, members, place, moved, spectra)


def _follows_redshift(measurements: Measurements, place: Distances, is_flow: np.ndarray) -> np.ndarray:
    """Where the row's distance is its redshift's, in some frame and for some H0, and so cannot rule out a group."""
    frames_kms = LIGHT_SPEED_KMS * np.array([measurements.filled(measurements.redshift.value), place.cmb_redshift])
    slack_kms = H0_RELATIVE_SPREAD * abs(frames_kms[0]) + np.where(is_flow, FLOW_KMS, 0)
    hubble_kms = LIGHT_SPEED_KMS * place.redshift
    agrees = (hubble_kms > frames_kms.min(axis=0) - slack_kms) & (hubble_kms < frames_kms.max(axis=0) + slack_kms)
    return agrees & (is_flow | (hubble_kms > FOREGROUND_KMS))


def _unless_rough(values: np.ndarray, error: Values, kms_per_unit: float) -> np.ndarray:
    return values if error is None else np.where(error > ROUGHEST_KMS / kms_per_unit, np.nan, values)


def _with(values: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    values = values.copy()
    values[rows] = new
    return values


def _implied_mpc(measurements: Measurements, members: np.ndarray) -> np.ndarray:
    """Return the distance that each member's apparent and absolute magnitudes in one band imply, or NaN."""
    moduli = []
    for band in LUMINOSITY_BANDS:
        apparent = measurements.magnitudes.get(band, UNMEASURED).value
        absolute = measurements.absolute_magnitudes.get(band, UNMEASURED).value
        if apparent is not None and absolute is not None:
            typical_extinction = TYPICAL_EBV * USUAL_FILTERS[band].extinction_per_ebv
            extinction = or_else(measurements.extinctions.get(band, UNMEASURED).value, typical_extinction)
            moduli.append((apparent - extinction - absolute)[members])
    return 10 ** (or_else(first_known(*moduli, np.full(len(members), np.nan)), np.nan) / 5 - 5)


def _at_group_distances(
    measurements: Measurements, members: np.ndarray, before: Distances, after: Distances, spectra: Spectra
) -> Measurements:
    """Return the measurements with the members' luminosities, sizes in kpc and masses moved to their groups' distances.

    A table worked these out for some distance. Unless it states which, that is taken to be the one that the row's
    magnitudes imply, or else its redshift's. Nearby, a table is as likely to have used the group's, so the move is
    in doubt. The values then stay, with the move as their error, unless the galaxy's light shows a stellar mass to be
    at the redshift's distance.
    """
    implied_mpc = _implied_mpc(measurements, members)
    table_mpc = or_else(implied_mpc, before.luminosity_mpc[members])
    members, table_mpc, implied_mpc = (part[np.isfinite(table_mpc)] for part in (members, table_mpc, implied_mpc))
    ratio = after.luminosity_mpc[members] / table_mpc
    is_doubted = Flag.NEARBY.within(before.flags[members]) & np.isnan(implied_mpc)
    measurements = _with_light_and_sizes_moved(measurements, members, ratio, is_doubted)

    moves = ~is_doubted
    log_mstar = measurements.log_mstar
    if log_mstar.value is not None:
        shift_dex = 2 * np.log10(ratio)
        excess_dex = np.full(len(members), np.nan)
        if is_doubted.any():
            light = rest_frame(measurements, after.luminosity_mpc, after.redshift, spectra)
            absmag_r = measurements.filled(light.features.get("absmag_r", UNMEASURED).value)
            excess_dex = (log_mstar.value - photometric_log_mstar(absmag_r, light.g_r))[members]
        is_unstated = np.isnan(measurements.filled(measurements.log_mstar_distance_mpc)[members])
        moves |= is_unstated & (abs(excess_dex + shift_dex) < abs(excess_dex))
        doubt_dex = np.where(is_unstated & is_doubted & np.isnan(excess_dex), shift_dex, 0)
        log_mstar = Measured(log_mstar.value, _widened(measurements, log_mstar.error, members, doubt_dex))
    # The stellar and HI masses move together, since their ratio needs no distance.
    return _with_mass_distances(replace(measurements, log_mstar=log_mstar), members, np.where(moves, table_mpc, np.nan))


def _with_light_and_sizes_moved(
    measurements: Measurements, members: np.ndarray, ratio: np.ndarray, is_doubted: np.ndarray
) -> Measurements:
    """Return the measurements with the members' absolute magnitudes and sizes in kpc at `ratio` times the distance."""

    def moved(stated: Measured, is_size: bool) -> Measured:
        if stated.value is None:
            return stated
        values = stated.value[members]
        change = values * (ratio - 1) if is_size else -5 * np.log10(ratio)
        return Measured(
            _with(stated.value, members, values + np.where(is_doubted, 0, change)),
            _widened(measurements, stated.error, members, np.where(is_doubted, change, 0)),
        )

    absolute = measurements.absolute_magnitudes
    return replace(
        measurements,
        absolute_magnitudes={band: moved(magnitude, is_size=False) for band, magnitude in absolute.items()},
        r50_kpc=moved(measurements.r50_kpc, is_size=True),
        r90_kpc=moved(measurements.r90_kpc, is_size=True),
        r50_major_kpc=moved(measurements.r50_major_kpc, is_size=True),
        d25_kpc=moved(measurements.d25_kpc, is_size=True),
    )


def _widened(measurements: Measurements, error: Values, members: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Return the errors with `doubt` added in quadrature to those of the members."""
    member_error = measurements.filled(or_else(error, 0))[members]
    return _with(measurements.filled(error), members, np.hypot(member_error, doubt))


def _with_mass_distances(measurements: Measurements, members: np.ndarray, assumed_mpc: np.ndarray) -> Measurements:
    """Return the measurements with `assumed_mpc` as the distance of the members' masses, where they state none.

    `derive` later moves every mass from its stated distance to ours.
    """

    def stated_or_assumed(stated_mpc: Values) -> np.ndarray:
        stated_mpc = measurements.filled(stated_mpc)
        return _with(stated_mpc, members, or_else(stated_mpc[members], assumed_mpc))

    stellar_mpc = measurements.log_mstar_distance_mpc
    if measurements.log_mstar.value is not None or measurements.log_sfr.value is not None:
        stellar_mpc = stated_or_assumed(stellar_mpc)
    hi = measurements.hi
    if (hi.log_mass.value is not None or hi.log_limit is not None) and not measurements.hi_is_at_our_distance:
        hi = replace(hi, distance_mpc=stated_or_assumed(hi.distance_mpc))
    return replace(measurements, log_mstar_distance_mpc=stellar_mpc, hi=hi)
