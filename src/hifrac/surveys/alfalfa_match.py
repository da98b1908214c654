"""What ALFALFA saw at each galaxy: a detection, an upper limit, or nothing that tells."""

from dataclasses import dataclass

import numpy as np

from hifrac.cosmology import HUBBLE_DISTANCE_MPC, luminosity_distance_mpc, velocity_kms
from hifrac.galaxies.features import Galaxies
from hifrac.sky.crossmatch import GalaxyErrors, SourcePositions
from hifrac.surveys.alfalfa import BEAM_ARCSEC, AlfalfaSources, detection_threshold, read_sources
from hifrac.surveys.alfalfa_coverage import RADAR_START_KMS, in_band, in_footprint
from hifrac.surveys.counterparts import HiCatalog, Inspection, MatchFlag, find_counterparts
from hifrac.surveys.hi_records import Status

# The offset of an HI centroid from its galaxy, fitted on the autumn sky by `benchmarks.match_accuracy`:
# a pointing error, a term that falls with S/N, and a share of sources with twice the error.
POINTING_ARCSEC, CENTROID_ARCSEC_TIMES_SNR, WIDE_SHARE = 10.7, 126.5, 0.16
LEAST_SNR = 5.0
# The offset of ALFALFA's optical position from another catalogue's: nuclei, irregulars, and fragments.
OPTICAL_SIGMAS_ARCSEC = np.array([1.5, 4.0, 20.0])
OPTICAL_SHARES = np.array([0.9, 0.09, 0.01])
# ALFALFA's team looked for a galaxy at these sources and saw none: most are tidal debris.
NO_COUNTERPART_WEIGHT = 0.05
# A velocity error above the first says that the redshift is not spectroscopic. It then gives no limit if the galaxy may
# be beyond the band, or if it would move the limit by more than the limit's own softness.
SPECTROSCOPIC_KMS, BAND_SIGMAS, ROUGHEST_LIMIT_DEX = 300.0, 2.0, 0.15


@dataclass(frozen=True)
class AlfalfaMatch:
    """One entry a galaxy; masses are at the galaxy's own distance."""

    status: np.ndarray  # values of Status
    source: np.ndarray  # row of AlfalfaSources, or NO_MATCH
    agc: np.ndarray  # its number, where there is one
    probability: np.ndarray  # this and the next two are NaN unless detected
    log_mhi: np.ndarray
    log_mhi_err: np.ndarray
    log_mhi_limit: np.ndarray  # the threshold, raised where a source may hide the gas; NaN if unobserved
    distance_mpc: np.ndarray  # that the masses are at
    softness_dex: np.ndarray
    flags: np.ndarray  # bits of MatchFlag

    @property
    def detected(self) -> np.ndarray:
        return self.status == Status.DETECTED

    @property
    def fair(self) -> np.ndarray:
        """Rows that would be here whatever their HI, and so suit fitting and scoring."""
        return np.isfinite(self.log_mhi_limit) & ~MatchFlag.DETECTIONS_ONLY.within(self.flags)


def centroid_sigma_arcsec(
    snr: np.ndarray, pointing_arcsec: float = POINTING_ARCSEC, times_snr: float = CENTROID_ARCSEC_TIMES_SNR
) -> np.ndarray:
    return np.hypot(pointing_arcsec, times_snr / np.maximum(snr, LEAST_SNR))


def alfalfa_positions(
    sources: AlfalfaSources, *, centroids: bool = False, position_error_arcsec: float = 0.0
) -> SourcePositions:
    """Where to seek each source's galaxy: at ALFALFA's optical position, or else about the HI centroid."""
    sigma = centroid_sigma_arcsec(sources.snr)[:, None] * [1, 2, 2]
    weight = np.tile([1 - WIDE_SHARE, WIDE_SHARE, 0], (len(sources), 1))
    ra, dec = sources.ra, sources.dec
    if not centroids:
        known = np.isfinite(sources.optical_ra)
        ra, dec = np.where(known, sources.optical_ra, ra), np.where(known, sources.optical_dec, dec)
        sigma[known] = OPTICAL_SIGMAS_ARCSEC
        weight = np.where(known[:, None], OPTICAL_SHARES, NO_COUNTERPART_WEIGHT * weight)
    return SourcePositions(ra, dec, sources.cz_kms, np.hypot(sigma, position_error_arcsec), weight)


def match_alfalfa(
    galaxies: Galaxies,
    sources: AlfalfaSources | None = None,
    *,
    centroids: bool = False,
    position_error_arcsec: float = 0.0,
    errors: GalaxyErrors | None = None,
    inspect: Inspection | None = None,
) -> AlfalfaMatch:
    """Match galaxies to α.100. Pass a whole sample at once, since neighbours compete for a source.

    `centroids` ignores ALFALFA's optical positions. `position_error_arcsec` is the galaxies' own error
    per axis, where it is more than the arcsecond or so of an optical survey. `errors` are each one's own.
    """
    sources = read_sources() if sources is None else sources
    positions = alfalfa_positions(sources, centroids=centroids, position_error_arcsec=position_error_arcsec)
    distance_mpc = luminosity_distance_mpc(sources.distance_mpc / HUBBLE_DISTANCE_MPC)
    catalog = HiCatalog(
        positions,
        sources.w50_kms,
        sources.flux_jy_kms,
        sources.log_flux_err,
        distance_mpc,
        BEAM_ARCSEC,
        flux_limit_jy_kms=np.full(len(sources), np.nan),
        detected=np.ones(len(sources), bool),
    )
    errors = errors or GalaxyErrors.none(len(galaxies))
    found = find_counterparts(galaxies, catalog, errors, inspect)
    detected = found.detected

    cz_kms = velocity_kms(galaxies.cz_kms, galaxies.distance_mpc)
    on_sky, tuned = in_footprint(galaxies.ra, galaxies.dec), in_band(cz_kms)
    threshold, softness_dex = detection_threshold(galaxies)
    limit = np.where(np.isnan(threshold), np.nan, np.fmax(threshold, found.log_mhi_hidden))
    rough_redshift = _too_rough_for_a_limit(galaxies, errors.cz_kms)
    limit[rough_redshift | errors.too_rough] = np.nan
    observed = on_sky & tuned & np.isfinite(limit)
    # A detection with no flux gets no limit either, or it would read as a non-detection.
    has_limit = np.where(detected, np.isfinite(found.log_mhi), observed)

    flags = (
        found.flags
        | MatchFlag.OUTSIDE_FOOTPRINT.where(~on_sky & np.isfinite(galaxies.ra + galaxies.dec))
        | MatchFlag.OUTSIDE_BAND.where(~tuned & np.isfinite(cz_kms))
        | MatchFlag.DETECTIONS_ONLY.where(detected & ~observed)
        | MatchFlag.ROUGH_REDSHIFT.where(rough_redshift)
    )
    return AlfalfaMatch(
        status=np.select([detected, observed], [Status.DETECTED, Status.UNDETECTED], Status.UNOBSERVED),
        source=found.source,
        agc=sources.agc[found.source],
        probability=found.probability,
        log_mhi=found.log_mhi,
        log_mhi_err=found.log_mhi_err,
        log_mhi_limit=np.where(has_limit, limit, np.nan),
        distance_mpc=found.distance_mpc,
        softness_dex=np.where(has_limit, softness_dex, np.nan),
        flags=flags,
    )


def _too_rough_for_a_limit(galaxies: Galaxies, error_kms: np.ndarray) -> np.ndarray:
    rough = error_kms > SPECTROSCOPIC_KMS
    if not rough.any():
        return rough
    beyond_band = galaxies.cz_kms + BAND_SIGMAS * error_kms > RADAR_START_KMS
    return rough & (beyond_band | (2 * error_kms / np.log(10) > ROUGHEST_LIMIT_DEX * galaxies.cz_kms))
