"""How good a table's positions and redshifts are, since a wrong one turns a detection into an upper limit.

Before the match, `galaxy_errors` gathers the errors that the table declares and the rounding that it shows. During the
match, `check_match` stops the run if the positions or redshifts are plainly wrong. Few detections prove nothing, as a
cluster's core has few, so each check looks for a pattern that only a mistake would leave.
"""

import shlex
from dataclasses import dataclass

import numpy as np
from scipy import special

from hifrac.catalogues.header import our_name
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.errors import HifracError
from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.measurements import Measurements
from hifrac.keywords import keyword
from hifrac.progress import notes
from hifrac.sky.crossmatch import (
    LEAST_SEARCH_RADIUS_ARCSEC,
    ROUGHEST_ARCSEC,
    Candidates,
    GalaxyErrors,
    SourcePositions,
    pairs_within,
)
from hifrac.sky.positions import DEC_ROUNDING, MISREADINGS, RA_IN_HOURS, RA_ROUNDING, Misreading, Position, Rounding
from hifrac.surveys.alfalfa import detection_threshold, was_observed
from hifrac.surveys.matched_tables import column_read_as
from hifrac.tables import units

# Decimals of z, and tens of km/s, both as redshifts. The finest steps are there to explain a precise table.
REDSHIFT_ROUNDING = Rounding((1e-4, 1e-3, 1e-2, 0.1), 1e-7)
VELOCITY_ROUNDING = Rounding(tuple(kms / LIGHT_SPEED_KMS for kms in (10, 100, 1000)), 1e-8)
# The match allows for errors as small as these in every catalogue.
USUAL_ERROR_ARCSEC = 1.5
USUAL_ERROR_KMS = 15.0
# Coarser rounding on one axis alone is a layout, such as a simulation's, and not an error.
MAX_ONE_AXIS_ROUNDING_ARCSEC = 30.0
MAX_REDSHIFT_ERROR = 1.0

# A match that pairs this share of the galaxies, or of the sources, has the right positions.
HEALTHY_SHARE = 0.2
# Velocities agree within this, plus three times the galaxy's own error.
AGREEING_KMS = 300.0
# Evidence must be this many times what chance gives, and have a p-value below this.
LEAST_EXCESS = 3
MAX_P_VALUE = 1e-4

# To test a misreading, galaxies are counted within 3σ of a source, and chance is measured in a ring around that.
MAX_ROWS_TESTED = 50_000
LEAST_HIT_RADIUS_ARCSEC = 8.0
LEAST_RING_RADIUS_ARCSEC = 300.0

# To blame a whole column takes near misses for this share of the sources that have a galaxy, and for this share of the
# shorter table.
MAX_MISSED_SHARE = 0.2
MAX_MISSED_SHARE_OF_TABLE = 0.005
NEAR_MISS_ARCSEC = 60.0
MEDIAN_OFFSET_SIGMAS = 1.177  # of a round Gaussian in two dimensions

# A generous line in log M_HI against log M* for star-forming galaxies: ALFALFA lists most of those that it puts above
# their limit.
MAX_STAR_FORMING_G_R = 0.55
LOG_MHI_AT_1E9 = 9.1
LOG_MHI_SLOPE = 0.45
# Fewer detections than this for each field that holds such a galaxy are suspect, given enough fields. Fewer fields will
# do if RA also looks like hours.
LEAST_DETECTIONS_PER_FIELD = 0.1
FEWEST_FIELDS = 30
FEWEST_FIELDS_IN_HOURS = 6

_WAY_OUT = "If the table is right as it stands, add `check=False`."


def galaxy_errors(loaded: LoadedCatalog, redshift_error: float = 0.0) -> GalaxyErrors:
    """Return each row's errors: the largest of those declared, those from rounding, and `redshift_error`, in z."""
    measurements = loaded.measurements
    ra = measurements.filled(measurements.ra_deg.value)
    dec = measurements.filled(measurements.dec_deg.value)
    position_arcsec = _rounding_arcsec(ra, dec)
    for error_deg in _declared_position_errors_deg(loaded):
        position_arcsec = np.fmax(position_arcsec, 3600 * error_deg)
    position_arcsec = _unusual_errors(position_arcsec, USUAL_ERROR_ARCSEC, "″", "positions")
    cz_kms = _unusual_errors(_velocity_errors_kms(measurements, redshift_error), USUAL_ERROR_KMS, " km/s", "redshifts")
    at_origin = (ra == 0) & (dec == 0)
    if at_origin.sum() > 1:  # These are rows without a position.
        position_arcsec[at_origin] = np.inf
    return GalaxyErrors(position_arcsec, cz_kms)


def _rounding_arcsec(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Return each position's error from rounding, on the axis where that is larger."""
    ra_error_deg = RA_ROUNDING.sigma(ra)
    dec_error_deg = DEC_ROUNDING.sigma(dec)
    if not (ra_error_deg.any() or dec_error_deg.any()):
        return np.zeros(len(ra))
    larger_arcsec = 3600 * np.fmax(ra_error_deg * np.cos(np.radians(dec)), dec_error_deg)
    on_both_axes = np.minimum(ra_error_deg, dec_error_deg) > 0
    return np.where(on_both_axes | (larger_arcsec < MAX_ONE_AXIS_ROUNDING_ARCSEC), larger_arcsec, 0)


def _declared_position_errors_deg(loaded: LoadedCatalog) -> list[np.ndarray]:
    """Return the table's `ra_err` and `dec_err`. One with no unit is in degrees; stop if that is absurd."""
    errors = {"ra_err": loaded.measurements.ra_deg.error, "dec_err": loaded.measurements.dec_deg.error}
    errors_deg = {name: values for name, values in errors.items() if values is not None}
    too_large = {}
    for name, values in errors_deg.items():
        column = _column_without_unit(loaded, name)
        positive = values[values > 0]
        if column and len(positive) and 3600 * np.median(positive) > ROUGHEST_ARCSEC:
            too_large[name] = column
    if too_large:
        in_arcsec = {name: f"{column} [arcsec]" for name, column in too_large.items()}
        raise HifracError(
            f"The position errors in {' and '.join(too_large.values())} have no unit, and are too large for degrees. "
            f"Give their unit, as with {keyword('columns', in_arcsec)}."
        )
    return list(errors_deg.values())


def _column_without_unit(loaded: LoadedCatalog, input_name: str) -> str | None:
    """Return the column that this input was read from, unless the header or the options give it a unit."""
    choices = {our_name(name): str(choice) for name, choice in (loaded.options.get("columns") or {}).items()}
    _, unit_in_options = units.split_brackets(choices.get(input_name, ""))
    column = column_read_as(loaded, input_name)
    return column if column and not unit_in_options and units.is_blank(loaded.header.unit(column)) else None


def _velocity_errors_kms(measurements: Measurements, least_redshift_error: float) -> np.ndarray:
    redshift = measurements.redshift.value
    if redshift is None:
        return np.zeros(len(measurements))
    rounding = np.fmax(REDSHIFT_ROUNDING.sigma(redshift), VELOCITY_ROUNDING.sigma(redshift))
    error = np.fmax(np.fmax(rounding, least_redshift_error), measurements.filled(measurements.redshift.error))
    if not error.any():
        return error
    return np.where(np.isfinite(redshift), LIGHT_SPEED_KMS * np.minimum(error, MAX_REDSHIFT_ERROR), 0)


def _unusual_errors(errors: np.ndarray, usual: float, unit: str, quantity: str) -> np.ndarray:
    """Return the errors with 0 for those that the match allows for anyway, and report the rest."""
    is_unusual = errors > usual
    if not is_unusual.any():
        return np.zeros(len(errors))
    typical = f"{np.median(errors[is_unusual]):,.0f}{unit}"
    notes.info("Allowing for errors or rounding of about %s in %s %s.", typical, f"{is_unusual.sum():,}", quantity)
    return np.where(is_unusual, errors, 0)


@dataclass(frozen=True)
class WrittenPositions:
    """A table's positions as they are written in it, and the names that a message about them needs."""

    ra: np.ndarray
    dec: np.ndarray
    title: str  # of the table
    ra_column: str
    dec_column: str
    columns_keyword: str  # the option that chooses this table's columns

    def refusal(self, misreading: Misreading, evidence: str) -> HifracError:
        swap = keyword(self.columns_keyword, {"ra": self.dec_column, "dec": self.ra_column})
        remedy = misreading.remedy.format(ra=shlex.quote(self.ra_column), dec=shlex.quote(self.dec_column), swap=swap)
        return HifracError(
            f"The positions in {self.title} cannot be J2000 degrees. It seems that {misreading.cause}: {evidence}. "
            f"{remedy}. {_WAY_OUT}"
        )


def written_positions(loaded: LoadedCatalog, title: str, columns_keyword: str) -> WrittenPositions:
    """Return a table's positions, impossible ones too, since a Dec of 150° may be an RA in the wrong column."""
    measurements = loaded.measurements
    ra = measurements.filled(measurements.ra_deg.value)
    dec = measurements.filled(measurements.dec_deg.value)
    was_dropped = measurements.has_bad_value & np.isnan(ra + dec)
    if measurements.is_not_galaxy is not None:
        was_dropped &= ~measurements.is_not_galaxy
    if was_dropped.any():
        written = loaded.unchecked_inputs()
        ra = np.where(was_dropped, written["ra"], ra)
        dec = np.where(was_dropped, written["dec"], dec)
    ra_column, dec_column = (column_read_as(loaded, name) or name for name in ("ra", "dec"))
    return WrittenPositions(ra, dec, title, ra_column, dec_column, columns_keyword)


def check_match(
    candidates: Candidates,
    sources: SourcePositions,
    *,
    galaxies: Galaxies,
    errors: GalaxyErrors,
    table: WrittenPositions,
    hi_table: WrittenPositions | None = None,
) -> None:
    """Raise HifracError if the match shows that positions or redshifts are plainly wrong.

    `hi_table` is a user's HI catalogue, whose positions may be the wrong ones. It is None for ALFALFA.
    """
    n_matched = int(candidates.chosen.sum())
    is_poor = n_matched < HEALTHY_SHARE * min(len(galaxies), len(sources.ra))
    if is_poor:
        _check_misreadings(table, hi_table, galaxies.cz_kms, errors, sources)
    _check_near_misses(candidates, sources, galaxies.cz_kms, errors)
    if is_poor and hi_table is None:
        _check_alfalfa_detections(table, galaxies, errors, sources, n_matched)


def _check_misreadings(
    table: WrittenPositions,
    hi_table: WrittenPositions | None,
    cz_kms: np.ndarray,
    errors: GalaxyErrors,
    sources: SourcePositions,
) -> None:
    """Stop if undoing a usual mistake, in either table, puts far more galaxies on sources."""
    rows = np.flatnonzero(np.isfinite(table.ra + table.dec) & ~errors.is_too_rough)
    if len(rows) > MAX_ROWS_TESTED:
        rows = rows[np.argsort(table.dec[rows])[:: 1 + len(rows) // MAX_ROWS_TESTED]]
    if not len(rows):
        return
    sigma_arcsec = np.hypot(np.median(sources.sigma_arcsec[:, 0]), np.median(errors.position_arcsec[rows]))
    hit_arcsec = max(3 * sigma_arcsec, LEAST_HIT_RADIUS_ARCSEC)
    ring_arcsec = max(LEAST_RING_RADIUS_ARCSEC, 2 * hit_arcsec)

    def sources_hit(optical: Position, hi: Position, radius_arcsec: float) -> np.ndarray:
        """Return the source of each pair that is within this radius, and whose velocities do not disagree."""
        pairs = pairs_within(*optical, *hi, radius_arcsec)
        galaxy = rows[pairs.first]
        disagree = abs(cz_kms[galaxy] - sources.cz_kms[pairs.second]) > AGREEING_KMS + 3 * errors.cz_kms[galaxy]
        return pairs.second[~disagree]

    optical_as_read = table.ra[rows], table.dec[rows]
    hi_as_read = sources.ra, sources.dec

    def test(suspect: WrittenPositions, misreading: Misreading, optical: Position, hi: Position) -> None:
        hits = sources_hit(optical, hi, hit_arcsec)
        if not len(hits):
            return
        n_after = len(np.unique(hits))
        n_before = len(np.unique(sources_hit(optical_as_read, hi_as_read, hit_arcsec)))
        n_in_ring = len(sources_hit(optical, hi, ring_arcsec)) - len(hits)
        area_ratio = (ring_arcsec / hit_arcsec) ** 2 - 1
        if n_after > LEAST_EXCESS * n_before and _is_beyond_chance(n_after, n_in_ring, area_ratio):
            evidence = f"read that way, {n_after:,} galaxies lie on an HI source, and as it stands {n_before:,} do"
            raise suspect.refusal(misreading, evidence)

    for misreading in MISREADINGS:
        if misreading.is_possible(*optical_as_read):
            test(table, misreading, misreading.undo(*optical_as_read), hi_as_read)
    if hi_table is not None:
        has_position = np.isfinite(hi_table.ra + hi_table.dec)
        hi_as_written = np.where(has_position, hi_table.ra, np.nan), np.where(has_position, hi_table.dec, np.nan)
        for misreading in MISREADINGS:
            if misreading.is_possible(*hi_as_written):
                test(hi_table, misreading, optical_as_read, misreading.undo(*hi_as_written))


def _check_near_misses(
    candidates: Candidates, sources: SourcePositions, cz_kms: np.ndarray, errors: GalaxyErrors
) -> None:
    """Stop if many sources were left without a galaxy, though one agrees in position alone or in velocity alone."""
    offset_kms = candidates.offset_kms
    if not np.isfinite(offset_kms).any():
        return
    galaxy, source = candidates.pairs.first, candidates.pairs.second
    separation_arcsec = candidates.pairs.separation_arcsec
    chosen = candidates.chosen
    n_matched = chosen.sum()
    both_unmatched = ~np.isin(source, source[chosen], kind="table") & ~np.isin(galaxy, galaxy[chosen], kind="table")
    # A galaxy beyond the survey's band is in the background, and gets no limit anyway.
    is_free = both_unmatched & (cz_kms[galaxy] <= np.nanmax(sources.cz_kms))
    velocities_agree = abs(offset_kms) <= AGREEING_KMS + 3 * errors.cz_kms[galaxy]
    sigma_arcsec = np.hypot(sources.sigma_arcsec[source, 0], errors[galaxy].searched_arcsec)

    def count_if_too_many(near_misses: np.ndarray, control: np.ndarray, control_ratio: float) -> int:
        """Return the number of sources with a near miss, or 0 if they are few or chance explains them."""
        n = len(np.unique(source[near_misses]))
        allowed = max(MAX_MISSED_SHARE * (n + n_matched), MAX_MISSED_SHARE_OF_TABLE * min(len(cz_kms), len(sources.ra)))
        return n if n > allowed and _is_beyond_chance(n, control.sum(), control_ratio) else 0

    # Galaxies at another velocity are in the field, so chance spreads them evenly in area.
    at_another_velocity = is_free & ~velocities_agree
    on_source = at_another_velocity & np.isfinite(offset_kms) & (separation_arcsec < 2 * sigma_arcsec)
    in_ring = at_another_velocity & (separation_arcsec >= 2 * sigma_arcsec) & (separation_arcsec < 5 * sigma_arcsec)
    if n_missed := count_if_too_many(on_source, in_ring, (5**2 - 2**2) / 2**2):
        # The pairs that did match count too, or the spread would be that of the tails.
        raise _redshifts_refusal(n_missed, n_matched, offset_kms[on_source | chosen])

    # Galaxies at the same velocity are the source's companions, which are about as many in each ring of equal width.
    companions = is_free & velocities_agree & (separation_arcsec < LEAST_SEARCH_RADIUS_ARCSEC)
    near = companions & (separation_arcsec < NEAR_MISS_ARCSEC)
    if n_missed := count_if_too_many(near, companions & ~near, LEAST_SEARCH_RADIUS_ARCSEC / NEAR_MISS_ARCSEC - 1):
        error_arcsec = np.median(separation_arcsec[companions | chosen]) / MEDIAN_OFFSET_SIGMAS
        raise HifracError(
            f"The positions are rougher than the match allows for: {n_missed:,} galaxies lie near a source at their "
            f"own velocity, but too far to be matched, and {n_matched:,} match. Give their error per axis, as with "
            f"`galaxy_error={error_arcsec:.0f}`. {_WAY_OUT}"
        )


def _redshifts_refusal(n_missed: int, n_matched: int, offset_kms: np.ndarray) -> HifracError:
    """Return the error for redshifts that disagree. A shift suggests another frame, and scatter photometric ones."""
    low_kms, median_kms, high_kms = np.nanquantile(offset_kms, [0.16, 0.5, 0.84])
    scatter_kms = (high_kms - low_kms) / 2
    if abs(median_kms) > scatter_kms:
        cause = "They may be in another frame, convention or unit: give heliocentric, optical cz"
    else:
        cause = (
            'They may be photometric: give their errors with `columns={"redshift_err": "NAME"}`, or as '
            f"`redshift_error={max(scatter_kms, AGREEING_KMS) / 3e5:.2g}`"
        )
    return HifracError(
        f"The redshifts disagree with the HI survey's: {n_missed:,} galaxies lie on a source at another velocity, and "
        f"{n_matched:,} match. The offsets are {median_kms:+,.0f} ± {scatter_kms:,.0f} km/s. {cause}. {_WAY_OUT}"
    )


def _check_alfalfa_detections(
    table: WrittenPositions, galaxies: Galaxies, errors: GalaxyErrors, sources: SourcePositions, n_matched: int
) -> None:
    """Stop if ALFALFA missed nearly every blue galaxy without HI data that it should have seen.

    Fields of a square degree are counted, and not galaxies, so that no cluster weighs much.
    """
    expected = (galaxies.colour < MAX_STAR_FORMING_G_R) & np.isnan(galaxies.log_mhi) & np.isnan(galaxies.log_mhi_limit)
    expected &= was_observed(galaxies.ra, galaxies.dec, galaxies.cz_kms) & ~errors.is_too_rough
    if n_matched >= LEAST_DETECTIONS_PER_FIELD * expected.sum():  # The fields can only be fewer, so skip the slow part.
        return
    expected &= LOG_MHI_AT_1E9 + LOG_MHI_SLOPE * (galaxies.log_mstar - 9) > detection_threshold(galaxies)[0]

    def fields(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        return np.unique(np.floor(ra % 360) + 360 * np.floor(dec))

    expected_fields = fields(galaxies.ra[expected], galaxies.dec[expected])
    n_fields = len(np.intersect1d(expected_fields, fields(sources.ra, sources.dec)))
    if n_matched >= LEAST_DETECTIONS_PER_FIELD * n_fields:
        return
    evidence = (
        f"ALFALFA should detect some {expected.sum():,} of the blue galaxies, and {n_matched:,} of any colour match"
    )
    if n_fields >= FEWEST_FIELDS_IN_HOURS and RA_IN_HOURS.is_possible(table.ra, table.dec):
        raise table.refusal(RA_IN_HOURS, f"no RA is above 24, {evidence}")
    if n_fields >= FEWEST_FIELDS:
        raise HifracError(
            f"The positions in {table.title} cannot be those of real galaxies: {evidence}. They may be simulated, in "
            f"another frame than J2000, from the wrong columns, or rough (`galaxy_error=`). {_WAY_OUT}"
        )


def _is_beyond_chance(count: int, control_count: int, control_ratio: float) -> bool:
    """Return whether `count` is far above chance, which puts `control_ratio` times as many in the control region.

    By chance, `count` would be binomial, from count + control_count trials of probability 1 / (1 + control_ratio).
    """
    p_value = special.bdtrc(count - 1, count + control_count, 1 / (1 + control_ratio))
    return bool(count > LEAST_EXCESS * control_count / control_ratio and p_value < MAX_P_VALUE)
