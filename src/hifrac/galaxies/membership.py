"""Each galaxy's environment, and the distance of the rich group that it belongs to, if any."""

from dataclasses import replace

import numpy as np

from hifrac.catalogues.quantities import HI_IS_PLACED, NO_ENVIRONMENT, QUANTITIES
from hifrac.cosmology import H0, LIGHT_SPEED_KMS, redshift_at
from hifrac.galaxies.bands import LUMINOSITY_BANDS, TYPICAL_EBV
from hifrac.galaxies.distances import DEX_PER_RELATIVE_ERROR, Distances
from hifrac.galaxies.filters import USUAL_FILTERS
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.inputs import CheckedInputs, Measured, Values, first_known, or_else
from hifrac.galaxies.photometry import rest_frame
from hifrac.galaxies.spectra import Spectra
from hifrac.galaxies.stellar_mass import photometric_log_mstar
from hifrac.sky.groups import NO_GROUP, shipped_map

# With a larger error along the line of sight, a galaxy cannot be placed in a group or out of it.
ROUGHEST_KMS = 400
# How far a distance from the redshift may lie from ours. Under FOREGROUND_KMS, most that agree are measured.
H0_RELATIVE_SPREAD, FLOW_KMS, FOREGROUND_KMS = 0.07, 250, 900
# Absolute magnitudes and sizes in kpc: a table worked them out for some distance, and has no way to say which.
_ABSOLUTE = [q for q in QUANTITIES.values() if q.distance_power > 0 and (q.form == "magnitude" or q.unit == "kpc")]
_MASSES_AT = {"log_mstar_distance_mpc": ("log_mstar", "log_sfr"), "log_mhi_distance_mpc": ("log_mhi", "log_mhi_limit")}


def among_groups(inputs: CheckedInputs, place: Distances, spectra: Spectra) -> tuple[Measured, Distances]:
    """The environment, and `place` with members at their groups' distances. What `inputs` state moves with them."""
    ra, dec, own_mpc = inputs("ra"), inputs("dec"), inputs("distance_mpc")
    is_off = inputs.filled(inputs.setting(NO_ENVIRONMENT)) == 1
    if ra is None or dec is None or is_off.all():
        return Measured(), place
    if is_off.any():
        ra = np.where(is_off, np.nan, ra)
    velocity_kms = _unless_rough(LIGHT_SPEED_KMS * place.cmb_redshift, inputs("redshift_err"), LIGHT_SPEED_KMS)
    gives_way = np.isnan(inputs.filled(own_mpc))
    if own_mpc is not None:
        is_flow = inputs.filled(inputs("is_flow_distance")) == 1
        tells_nothing = _follows_redshift(inputs, place, is_flow)
        alone = _unless_rough(own_mpc, inputs("distance_mpc_err"), H0)
        own_mpc = np.where(np.isnan(velocity_kms), alone, np.where(tells_nothing, np.nan, own_mpc))
        gives_way = gives_way | (tells_nothing & is_flow)
    groups = shipped_map()
    found = groups.around(ra, dec, velocity_kms, own_mpc)
    environment = Measured(found.environment, found.error)
    members = np.flatnonzero((found.host != NO_GROUP) & gives_way)
    if not len(members):
        return environment, place

    host = found.host[members]
    flags = place.flags[members] & ~np.uint32(Flag.NEARBY | Flag.NO_DISTANCE) | np.uint32(Flag.GROUP_DISTANCE)
    moved = replace(
        place,
        luminosity_mpc=_with(place.luminosity_mpc, members, groups.distance_mpc[host]),
        redshift=_with(place.redshift, members, redshift_at(groups.distance_mpc[host])),
        error_dex=_with(place.error_dex, members, DEX_PER_RELATIVE_ERROR * groups.distance_error[host]),
        flags=_with(place.flags, members, flags),
    )
    _move_stated(inputs, members, place, moved, spectra)
    return environment, moved


def _follows_redshift(inputs: CheckedInputs, place: Distances, is_flow: np.ndarray) -> np.ndarray:
    """Where the row's distance is its redshift's, in some frame and for some H0, and so cannot rule out a group."""
    frames_kms = LIGHT_SPEED_KMS * np.array([inputs.filled(inputs("redshift")), place.cmb_redshift])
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


def _implied_mpc(inputs: CheckedInputs, members: np.ndarray) -> np.ndarray:
    """The distance between a row's apparent and absolute magnitudes in one band, or NaN."""
    moduli = [
        (apparent - or_else(inputs(f"ext_{band}"), TYPICAL_EBV * USUAL_FILTERS[band].extinction_per_ebv) - absolute)[
            members
        ]
        for band in LUMINOSITY_BANDS
        if (apparent := inputs(f"mag_{band}")) is not None and (absolute := inputs(f"absmag_{band}")) is not None
    ]
    return 10 ** (or_else(first_known(*moduli, np.full(len(members), np.nan)), np.nan) / 5 - 5)


def _move_stated(
    inputs: CheckedInputs, members: np.ndarray, before: Distances, after: Distances, spectra: Spectra
) -> None:
    """Luminosities, sizes and masses that state no distance are at the one that the row implies, or at its redshift's.

    Nearby, a table is as likely to have used the group's. They then stay, with the difference as their error, unless
    the galaxy's light shows a stellar mass to be at the redshift's.
    """
    implied_mpc = _implied_mpc(inputs, members)
    theirs_mpc = or_else(implied_mpc, before.luminosity_mpc[members])
    members, theirs_mpc, implied_mpc = (part[np.isfinite(theirs_mpc)] for part in (members, theirs_mpc, implied_mpc))
    ratio = after.luminosity_mpc[members] / theirs_mpc
    is_doubted = Flag.NEARBY.within(before.flags[members]) & np.isnan(implied_mpc)

    def widen(name: str, doubt: np.ndarray) -> None:
        error = inputs.filled(or_else(inputs(f"{name}_err"), 0))
        inputs.revise(f"{name}_err", members, np.hypot(error[members], doubt))

    for quantity in _ABSOLUTE:
        if (values := inputs(quantity.name)) is not None:
            change = -5 * np.log10(ratio) if quantity.form == "magnitude" else values[members] * (ratio - 1)
            inputs.revise(quantity.name, members, values[members] + np.where(is_doubted, 0, change))
            widen(quantity.name, np.where(is_doubted, change, 0))

    moves = ~is_doubted
    if inputs("log_mstar") is not None:
        shift_dex, excess_dex = 2 * np.log10(ratio), np.full(len(members), np.nan)
        if is_doubted.any():
            light = rest_frame(inputs, after.luminosity_mpc, after.redshift, spectra)
            absmag_r = light.features.get("absmag_r", Measured()).value
            excess_dex = (inputs("log_mstar") - photometric_log_mstar(inputs.filled(absmag_r), light.g_r))[members]
        is_unstated = np.isnan(inputs.filled(inputs("log_mstar_distance_mpc"))[members])
        moves |= is_unstated & (abs(excess_dex + shift_dex) < abs(excess_dex))
        widen("log_mstar", np.where(is_unstated & is_doubted & np.isnan(excess_dex), shift_dex, 0))
    # Both masses move together, since their ratio needs no distance.
    hi_moves = moves & (inputs.filled(inputs.setting(HI_IS_PLACED))[members] != 1)
    for (name, masses), moving in zip(_MASSES_AT.items(), (moves, hi_moves), strict=True):
        if any(inputs(mass) is not None for mass in masses):
            stated_mpc = inputs.filled(inputs(name))[members]
            inputs.revise(name, members, or_else(stated_mpc, np.where(moving, theirs_mpc, np.nan)))
