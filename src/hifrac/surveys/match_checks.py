"""Stop a match whose positions or redshifts are plainly wrong, before its misses become upper limits.

Few detections prove nothing, as a cluster's core has few. So each check looks for what only a mistake would leave.
"""

import shlex
from dataclasses import dataclass

import numpy as np
from scipy import special

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.galaxies.features import Galaxies
from hifrac.sky.crossmatch import LEAST_SEARCH_RADIUS_ARCSEC, Candidates, GalaxyErrors, SourcePositions, pairs_within
from hifrac.sky.positions import MISREADINGS, RA_IN_HOURS, Misreading, Position
from hifrac.surveys.alfalfa import detection_threshold
from hifrac.surveys.alfalfa_coverage import observed

WAY_OUT = "If the table is right as it stands, add --no-check."
AGREEING_KMS, SIGMAS = 300.0, 3.0
LEAST_RADIUS_ARCSEC = 8.0
BY_CHANCE = 1e-4
# A match that pairs this share of the galaxies, or of the sources, has the right positions.
HEALTHY_SHARE = 0.2
MOST_ROWS_TESTED = 50_000
CONTROL_RADIUS_ARCSEC = 300.0  # chance is measured out to here, or to twice the radius of a coincidence
# To blame a whole column takes this share of the sources that have a galaxy, and this share of the shorter table.
MOST_LOST_SHARE, MOST_LOST_OF_ALL = 0.2, 0.005
NEAR_ARCSEC = 60.0
MEDIAN_OFFSET_SIGMAS = 1.177
# A generous line for star-forming galaxies: ALFALFA lists most of those that it puts above their limit.
BLUEST_QUENCHED_G_R, LOG_MHI_AT_1E9, LOG_MHI_SLOPE = 0.55, 9.1, 0.45
LEAST_FOUND_SHARE = 0.1
FEWEST_FIELDS_IN_HOURS, FEWEST_FIELDS = 6, 30


@dataclass(frozen=True)
class PositionColumns:
    """A table's positions as they were read, and the words that a message needs."""

    ra: np.ndarray
    dec: np.ndarray
    title: str
    words: dict[str, str]  # those of Misreading.remedy

    @classmethod
    def of(cls, loaded: LoadedCatalog, title: str, option: str) -> "PositionColumns":
        terms = dict(loaded.reading.terms)
        names = {key: shlex.quote(next(iter(terms[key].columns()), key)) for key in ("ra", "dec")}
        ra, dec = _positions_as_written(loaded)
        return cls(ra, dec, title, names | {"option": option})

    def refusal(self, misreading: Misreading, evidence: str) -> HifracError:
        return HifracError(
            f"The positions in {self.title} cannot be J2000 degrees. It seems that {misreading.cause}: {evidence}. "
            f"{misreading.remedy.format(**self.words)}. {WAY_OUT}"
        )


def _positions_as_written(loaded: LoadedCatalog) -> Position:
    """Return RA and Dec with any impossible values restored, since a Dec of 150° may be an RA in the wrong column."""
    measurements = loaded.measurements
    ra = measurements.filled(measurements.ra_deg.value)
    dec = measurements.filled(measurements.dec_deg.value)
    was_dropped = measurements.has_bad_value & np.isnan(ra + dec)
    if measurements.is_not_galaxy is not None:
        was_dropped &= ~measurements.is_not_galaxy
    if not was_dropped.any():
        return ra, dec
    written = loaded.unchecked_inputs()
    return np.where(was_dropped, written["ra"], ra), np.where(was_dropped, written["dec"], dec)


@dataclass(frozen=True)
class MatchCheck:
    """`catalog` is a user's HI catalogue, whose positions may be the wrong ones; None for ALFALFA."""

    table: PositionColumns
    galaxies: Galaxies
    errors: GalaxyErrors
    catalog: PositionColumns | None = None

    def inspect(self, found: Candidates, chosen: np.ndarray, sources: SourcePositions) -> None:
        n_detected, cz_kms = int(chosen.sum()), self.galaxies.cz_kms
        if is_poor := n_detected < HEALTHY_SHARE * min(len(cz_kms), len(sources.ra)):
            _check_misreadings(self.table, cz_kms, self.errors, sources, self.catalog)
        _check_near_misses(found, chosen, sources, self.errors, cz_kms)
        if is_poor and self.catalog is None:
            _check_alfalfa_detections(self.table, self.galaxies, self.errors, sources, n_detected)


def _check_misreadings(
    table: PositionColumns,
    cz_kms: np.ndarray,
    errors: GalaxyErrors,
    sources: SourcePositions,
    catalog: PositionColumns | None,
) -> None:
    """Whether undoing a usual mistake, in either table, puts far more galaxies on sources."""
    rows = np.flatnonzero(np.isfinite(table.ra + table.dec) & ~errors.too_rough)
    if len(rows) > MOST_ROWS_TESTED:
        rows = rows[np.argsort(table.dec[rows])[:: 1 + len(rows) // MOST_ROWS_TESTED]]
    if not len(rows):
        return
    sigma_arcsec = np.hypot(np.median(sources.sigma_arcsec[:, 0]), np.median(errors.position_arcsec[rows]))
    radius_arcsec = max(SIGMAS * sigma_arcsec, LEAST_RADIUS_ARCSEC)

    control_arcsec = max(CONTROL_RADIUS_ARCSEC, 2 * radius_arcsec)

    def sources_with_a_galaxy(here: Position, there: Position, within_arcsec: float = radius_arcsec) -> np.ndarray:
        """Once for each such galaxy."""
        pairs = pairs_within(*here, *there, within_arcsec)
        galaxy = rows[pairs.first]
        apart = abs(cz_kms[galaxy] - sources.cz_kms[pairs.second]) > AGREEING_KMS + SIGMAS * errors.cz_kms[galaxy]
        return pairs.second[~apart]

    ours, theirs = (table.ra[rows], table.dec[rows]), (sources.ra, sources.dec)
    trials = [(table, one, one.undo(*ours), theirs) for one in MISREADINGS if one.is_possible(*ours)]
    if catalog is not None:
        is_source = np.isfinite(catalog.ra + catalog.dec)
        given = np.where(is_source, catalog.ra, np.nan), np.where(is_source, catalog.dec, np.nan)
        trials += [(catalog, one, ours, one.undo(*given)) for one in MISREADINGS if one.is_possible(*given)]
    for suspect, misreading, here, there in trials:
        if not len(hits := sources_with_a_galaxy(here, there)):
            continue
        found, before = len(np.unique(hits)), len(np.unique(sources_with_a_galaxy(ours, theirs)))
        around = len(sources_with_a_galaxy(here, there, control_arcsec)) - len(hits)
        if found > 3 * before and _beyond_chance(found, around, (control_arcsec / radius_arcsec) ** 2 - 1):
            evidence = f"read that way, {found:,} galaxies lie on an HI source, and as it stands {before:,} do"
            raise suspect.refusal(misreading, evidence)


def _check_near_misses(
    found: Candidates, chosen: np.ndarray, sources: SourcePositions, errors: GalaxyErrors, cz_kms: np.ndarray
) -> None:
    """Whether many sources were left without a galaxy, though one agrees in position or in velocity alone."""
    galaxy, source, separation = found.pairs.first, found.pairs.second, found.pairs.separation_arcsec
    if not np.isfinite(found.offset_kms).any():
        return
    # A galaxy beyond the survey's band is in the background, and gets no limit anyway.
    in_band = cz_kms[galaxy] <= np.nanmax(sources.cz_kms)
    free = in_band & ~np.isin(source, source[chosen], kind="table") & ~np.isin(galaxy, galaxy[chosen], kind="table")
    agreeing = abs(found.offset_kms) <= AGREEING_KMS + SIGMAS * errors.cz_kms[galaxy]
    sigma_arcsec = np.hypot(sources.sigma_arcsec[source, 0], errors[galaxy].searched_arcsec)

    def n_lost(near: np.ndarray, farther: np.ndarray, times_as_many: float) -> int:
        """Sources with a `near` galaxy, if that is too many. Chance alone gives `times_as_many` that are `farther`."""
        n = len(np.unique(source[near]))
        is_many = n > max(MOST_LOST_SHARE * (n + chosen.sum()), MOST_LOST_OF_ALL * min(len(cz_kms), len(sources.ra)))
        return n if is_many and _beyond_chance(n, farther.sum(), times_as_many) else 0

    centred = free & ~agreeing & np.isfinite(found.offset_kms) & (separation < 2 * sigma_arcsec)
    ring = free & ~agreeing & (separation >= 2 * sigma_arcsec) & (separation < 5 * sigma_arcsec)
    if n := n_lost(centred, ring, (5**2 - 2**2) / 2**2):
        # The pairs that did match count too, or the spread would be that of the tails.
        low, middle, high = np.nanquantile(found.offset_kms[centred | chosen], [0.16, 0.5, 0.84])
        cause = (
            "They may be in another frame, convention or unit: give heliocentric, optical cz"
            if abs(middle) > (high - low) / 2
            else "They may be photometric: give their errors with --column redshift_err=NAME, or as --redshift-error "
            f"{max((high - low) / 2, AGREEING_KMS) / 3e5:.2g}"
        )
        raise HifracError(
            f"The redshifts disagree with the HI survey's: {n:,} galaxies lie on a source at another velocity, and "
            f"{chosen.sum():,} match. The offsets are {middle:+,.0f} ± {(high - low) / 2:,.0f} km/s. {cause}. {WAY_OUT}"
        )
    # A source's true companions are about as many in each ring of equal width.
    beside = free & agreeing & (separation < LEAST_SEARCH_RADIUS_ARCSEC)
    near = beside & (separation < NEAR_ARCSEC)
    if n := n_lost(near, beside & ~near, LEAST_SEARCH_RADIUS_ARCSEC / NEAR_ARCSEC - 1):
        error_arcsec = np.median(separation[beside | chosen]) / MEDIAN_OFFSET_SIGMAS
        raise HifracError(
            f"The positions are rougher than the match allows for: {n:,} galaxies lie near a source at their own "
            f"velocity, but too far to be matched, and {chosen.sum():,} match. Give their error per axis, as with "
            f"--galaxy-error {error_arcsec:.0f}. {WAY_OUT}"
        )


def _check_alfalfa_detections(
    table: PositionColumns, galaxies: Galaxies, errors: GalaxyErrors, sources: SourcePositions, n_detected: int
) -> None:
    """Whether ALFALFA missed nearly every blue galaxy without HI data that it should have seen.

    Fields of a square degree are counted, and not galaxies, so that no cluster weighs much.
    """
    expected = (galaxies.colour < BLUEST_QUENCHED_G_R) & np.isnan(galaxies.log_mhi) & np.isnan(galaxies.log_mhi_limit)
    expected &= observed(galaxies.ra, galaxies.dec, galaxies.cz_kms) & ~errors.too_rough
    if n_detected >= LEAST_FOUND_SHARE * expected.sum():
        return
    expected &= LOG_MHI_AT_1E9 + LOG_MHI_SLOPE * (galaxies.log_mstar - 9) > detection_threshold(galaxies)[0]

    def fields(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        return np.unique(np.floor(ra % 360) + 360 * np.floor(dec))

    surveyed = np.intersect1d(fields(galaxies.ra[expected], galaxies.dec[expected]), fields(sources.ra, sources.dec))
    if n_detected >= LEAST_FOUND_SHARE * len(surveyed):
        return
    evidence = (
        f"ALFALFA should detect some {expected.sum():,} of the blue galaxies, and {n_detected:,} of any colour match"
    )
    if len(surveyed) >= FEWEST_FIELDS_IN_HOURS and RA_IN_HOURS.is_possible(table.ra, table.dec):
        raise table.refusal(RA_IN_HOURS, f"no RA is above 24, {evidence}")
    if len(surveyed) >= FEWEST_FIELDS:
        raise HifracError(
            f"The positions in {table.title} cannot be those of real galaxies: {evidence}. They may be simulated, in "
            f"another frame than J2000, from the wrong columns, or rough (--galaxy-error). {WAY_OUT}"
        )


def _beyond_chance(count: int, in_control: int, times_as_many: float) -> bool:
    """Whether `count` is far above what a control suggests, in which chance gives `times_as_many`."""
    by_chance = special.bdtrc(count - 1, count + in_control, 1 / (1 + times_as_many))
    return bool(count > 3 * in_control / times_as_many and by_chance < BY_CHANCE)
