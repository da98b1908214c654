"""What an HI catalogue says about each galaxy: its own source, and any other that may hide its gas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hifrac.cosmology import H0, LIGHT_SPEED_KMS, velocity_kms
from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.line import log_mhi_from_flux
from hifrac.sky.crossmatch import NO_MATCH, Candidates, GalaxyErrors, SourcePositions, crossmatch
from hifrac.tables.new_columns import Flags

SURE_PROBABILITY = 0.9
# Lines blend when the galaxy is within this many beam widths (FWHM) of the source, and its velocity
# is within the source's profile plus the half-width of a typical line.
BLEND_RADIUS_BEAMS = 0.6
TYPICAL_HALF_WIDTH_KMS = 100.0
CENTRED_SIGMAS = 3.0
# With a larger error, a galaxy lies on too many sources by chance for their velocities to cast doubt on its own.
SHARPEST_CONFLICT_ARCSEC = 30.0


class MatchFlag(Flags):
    """The words of `match_flags`."""

    NO_POSITION = "no position, so no match"
    NO_REDSHIFT = "matched on position alone"
    NO_DISTANCE = "no distance, so no limit"
    OUTSIDE_FOOTPRINT = "outside the sky that was searched"
    OUTSIDE_BAND = "outside the velocities that were searched"
    CONFUSED = "its line may be blended with a neighbour's"
    DOUBTFUL = "the match, or its absence, is unsure"
    VELOCITY_CONFLICT = "a source lies right on it, at another velocity"
    NO_FLUX = "its source has no usable flux"
    DETECTIONS_ONLY = "detected where a non-detection would have had no limit"
    ROUGH_POSITION = "too uncertain a position to tell whether it was detected"
    ROUGH_REDSHIFT = "too uncertain a redshift to give a limit"
    DUPLICATE = "the same galaxy as another row"
    NOT_GALAXY = "its class is star or quasar, so it takes no part"


@dataclass(frozen=True)
class HiCatalog:
    """NaN wherever the catalogue does not say."""

    positions: SourcePositions
    w50_kms: np.ndarray
    flux_jy_kms: np.ndarray
    log_flux_err: np.ndarray
    distance_mpc: np.ndarray  # the luminosity distance
    beam_arcsec: float
    flux_limit_jy_kms: np.ndarray
    detected: np.ndarray  # False for a row that holds only an upper limit


@dataclass(frozen=True)
class Counterparts:
    """One entry a galaxy. Masses are at the galaxy's distance, or at the source's where it has none."""

    source: np.ndarray  # row of the HI catalogue, or NO_MATCH
    detected: np.ndarray  # whether that row is a detection
    probability: np.ndarray  # this and the next three are NaN where there is no match
    log_mhi: np.ndarray
    log_mhi_err: np.ndarray
    log_mhi_limit: np.ndarray  # as that row states it
    distance_mpc: np.ndarray  # that the masses are at
    # For an unmatched galaxy, the greatest mass among the sources that may include its gas: NaN where
    # there is none, and +inf where such a source has no flux.
    log_mhi_hidden: np.ndarray
    flags: np.ndarray  # bits of MatchFlag


# Takes the candidate pairs and which of them were made, and may refuse the match.
Inspection = Callable[[Candidates, np.ndarray, SourcePositions], None]


def find_counterparts(
    galaxies: Galaxies, catalog: HiCatalog, errors: GalaxyErrors | None = None, inspect: Inspection | None = None
) -> Counterparts:
    errors = errors or GalaxyErrors.none(len(galaxies))
    blend_radius_arcsec = BLEND_RADIUS_BEAMS * catalog.beam_arcsec
    found = crossmatch(
        galaxies.ra,
        galaxies.dec,
        galaxies.cz_kms,
        catalog.positions,
        least_radius_arcsec=blend_radius_arcsec,
        precedence=galaxies.log_mstar,
        errors=errors,
    )
    galaxy, source, n_galaxies = found.pairs.first, found.pairs.second, len(galaxies.ra)
    distance_mpc = galaxies.distance_mpc[galaxy]

    # A distance is too rough to weigh rivals by, but it can rule out a source far in front or behind.
    hubble_kms = H0 * distance_mpc
    at_another_distance = np.isnan(found.offset_kms) & (
        abs(hubble_kms - catalog.positions.cz_kms[source]) > 2000 + 0.3 * hubble_kms
    )
    chosen = found.chosen & ~at_another_distance
    if inspect is not None:
        inspect(found, chosen, catalog.positions)
    matched_source = np.full(n_galaxies, NO_MATCH)
    matched_source[galaxy[chosen]] = source[chosen]
    unmatched = matched_source[galaxy] == NO_MATCH
    unclaimed = ~np.isin(source, source[chosen])

    error_arcsec, error_kms = errors[galaxy].searched_arcsec, errors.cz_kms[galaxy]
    overlapping = _lines_overlap(found, catalog.w50_kms[source], error_kms) & ~at_another_distance
    in_beam = found.pairs.separation_arcsec < np.hypot(blend_radius_arcsec, CENTRED_SIGMAS * error_arcsec)
    blended = unmatched & overlapping & in_beam & catalog.detected[source]
    possible = unmatched & (found.probability > 1 - SURE_PROBABILITY) & ~at_another_distance
    sigma_arcsec = np.hypot(catalog.positions.sigma_arcsec[source, 0], error_arcsec)
    centred = (found.pairs.separation_arcsec < CENTRED_SIGMAS * sigma_arcsec) & (
        error_arcsec < SHARPEST_CONFLICT_ARCSEC
    )
    # A source with no other galaxy, right on one at another velocity: either velocity may be wrong.
    conflicting = unmatched & unclaimed & centred & ~overlapping

    source_redshift = velocity_kms(catalog.positions.cz_kms, catalog.distance_mpc)[source] / LIGHT_SPEED_KMS

    def log_mass(flux_jy_kms: np.ndarray) -> np.ndarray:
        return np.where(
            np.isnan(distance_mpc),
            log_mhi_from_flux(flux_jy_kms[source], catalog.distance_mpc[source], source_redshift),
            log_mhi_from_flux(flux_jy_kms[source], distance_mpc, galaxies.redshift[galaxy]),
        )

    log_mhi = log_mass(catalog.flux_jy_kms)
    may_hide = (blended | possible | conflicting) & catalog.detected[source]
    has_no_flux = np.isnan(np.where(catalog.detected, catalog.flux_jy_kms, catalog.flux_limit_jy_kms))
    log_mhi_hidden = np.full(n_galaxies, np.nan)
    np.fmax.at(log_mhi_hidden, galaxy[may_hide], np.nan_to_num(log_mhi[may_hide], nan=np.inf))

    flags = (
        MatchFlag.NO_POSITION.where(np.isnan(galaxies.ra + galaxies.dec))
        | MatchFlag.NO_REDSHIFT.where(np.isnan(galaxies.cz_kms))
        | MatchFlag.NO_DISTANCE.where(np.isnan(galaxies.distance_mpc))
        | MatchFlag.ROUGH_POSITION.where(errors.too_rough)
    )
    for flag, where in {
        MatchFlag.CONFUSED: blended | (chosen & np.isin(source, source[blended])),
        MatchFlag.DOUBTFUL: possible | (chosen & (found.probability < SURE_PROBABILITY)),
        MatchFlag.VELOCITY_CONFLICT: conflicting,
        MatchFlag.NO_FLUX: (chosen | may_hide) & has_no_flux[source],
    }.items():
        flags[galaxy[where]] |= flag.value
    flags[Flag.NOT_GALAXY.within(galaxies.flags)] = MatchFlag.NOT_GALAXY.value

    def by_galaxy(values: np.ndarray) -> np.ndarray:
        spread = np.full(n_galaxies, np.nan)
        spread[galaxy[chosen]] = values[chosen]
        return spread

    log_mhi_err = np.where(np.isnan(log_mhi), np.nan, catalog.log_flux_err[source])
    return Counterparts(
        matched_source,
        by_galaxy(catalog.detected[source]) == 1,
        by_galaxy(found.probability),
        by_galaxy(log_mhi),
        by_galaxy(log_mhi_err),
        by_galaxy(log_mass(catalog.flux_limit_jy_kms)),
        np.where(np.isnan(galaxies.distance_mpc), by_galaxy(catalog.distance_mpc[source]), galaxies.distance_mpc),
        log_mhi_hidden,
        flags,
    )


def _lines_overlap(found: Candidates, w50_kms: np.ndarray, error_kms: np.ndarray) -> np.ndarray:
    """True too where a velocity is unknown, since nothing then rules the blend out."""
    half_width_kms = np.nan_to_num(w50_kms / 2, nan=TYPICAL_HALF_WIDTH_KMS)
    return ~(abs(found.offset_kms) > np.hypot(half_width_kms + TYPICAL_HALF_WIDTH_KMS, CENTRED_SIGMAS * error_kms))
