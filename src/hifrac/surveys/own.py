"""A user's own HI survey: which rows have data, and what it could have detected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hifrac.catalogues.hi_columns import ALFALFA, survey_column
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.galaxies.features import Galaxies, derive
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.line import log_mhi_from_flux
from hifrac.galaxies.measurements import HIMeasurements
from hifrac.progress import notes
from hifrac.surveys.alfalfa import detection_threshold
from hifrac.surveys.hi_records import CombinedHi, first_to_look
from hifrac.surveys.survey import Survey, with_hi
from hifrac.surveys.table_hi import is_matched, records_in_use

SOFTEST_THRESHOLD_DEX = 0.3
MOST_BELOW_FLUX_LIMIT = 1 / 3


@dataclass(frozen=True)
class StatedDepth:
    """What the user says of a catalogue that has no upper limits of its own."""

    flux_limit_jy_kms: float | None = None
    blank_is_undetected: bool = False

    def __post_init__(self) -> None:
        if self.flux_limit_jy_kms is None:
            if self.blank_is_undetected:
                raise HifracError("--blank-is-undetected needs --flux-limit, which gives those rows their limit.")
        elif not 0 < self.flux_limit_jy_kms < math.inf:
            raise HifracError(f"--flux-limit takes a positive flux in Jy km/s; got {self.flux_limit_jy_kms:g}.")


def own_survey(loaded: LoadedCatalog, name: str, depth: StatedDepth, needed: Sequence[str] = ()) -> Survey:
    """The `scored` rows have HI data, no flag that bars them, and one of any `needed` features.

    With no non-detection among them, a threshold for each makes it a detections-only catalogue. That is right
    even if nothing was missed, since it then changes nothing.
    """
    measurements = loaded.measurements
    name = loaded.name or name
    galaxies, from_alfalfa = derive(measurements), np.zeros(loaded.n_rows, bool)
    if is_matched(loaded):
        fair = _fair_hi(loaded, galaxies, name)
        measurements = with_hi(measurements, fair.record.log_mhi, fair.record.log_mhi_err, fair.record.log_mhi_limit)
        from_alfalfa = fair.is_from(ALFALFA)
        galaxies = derive(measurements)
    usable = ~Flag.barred(galaxies.flags)
    if needed:
        usable &= np.isfinite(galaxies.feature_matrices(needed)[0]).any(axis=0)
    log_mhi, limit = galaxies.log_mhi, galaxies.log_mhi_limit
    detected = np.isfinite(log_mhi)
    has_limits = (usable & ~detected & np.isfinite(limit)).any()
    if depth.flux_limit_jy_kms is not None and has_limits:
        notes.info("%s has upper limits of its own, so --flux-limit does not apply to it.", name)
    elif depth.flux_limit_jy_kms is not None:
        blank = _has_blank_mass(loaded.measurements.hi, galaxies)
        stated = np.isnan(limit) & (detected | (blank & depth.blank_is_undetected))
        limit = np.where(stated, _stated_limit(name, galaxies, depth.flux_limit_jy_kms), limit)
        if not depth.blank_is_undetected and (n_blank := int((usable & blank & np.isnan(limit)).sum())):
            notes.info("%s: if its %s rows without HI were observed, add --blank-is-undetected.", name, f"{n_blank:,}")
    scored = usable & (detected | np.isfinite(limit))
    detections_only = bool(detected[scored].all() and np.isfinite(limit[scored]).any())
    if detections_only:
        scored &= np.isfinite(limit)
    softness: np.ndarray | float = _softness((log_mhi - limit)[scored & ~from_alfalfa])
    if from_alfalfa.any():
        softness = np.where(from_alfalfa, np.nan_to_num(detection_threshold(galaxies)[1]), softness)
    return Survey(name, with_hi(measurements, log_mhi, galaxies.log_mhi_err, limit), softness, scored, detections_only)


def _has_blank_mass(hi: HIMeasurements, galaxies: Galaxies) -> np.ndarray:
    """Return where the table's HI mass is blank. A cell that cannot be read is no sign of a non-detection."""
    if hi.log_mass.value is None or hi.has_bad_mass is None:
        return np.isnan(galaxies.log_mhi)
    return np.isnan(hi.log_mass.value) & ~hi.has_bad_mass


def _fair_hi(loaded: LoadedCatalog, galaxies: Galaxies, name: str) -> CombinedHi:
    """A matched table's `log_mhi` is the best of its surveys, and so was chosen by what they found."""
    records = records_in_use(loaded, galaxies)
    fair = first_to_look(records, loaded.n_rows)
    if len(fair.names) > 1:
        counts = ", ".join(f"{fair.is_from(survey).sum():,} from {survey}" for survey in fair.names)
        notes.info("%s: each row's HI is from the first survey that looked at it: %s.", name, counts)
    for survey in sorted(records.keys() - fair.names):
        if records[survey].measured.any():
            notes.info(
                "%s: the survey %s lists only detections, and is left out. To use it alone, add --column log_mhi=%s",
                name,
                survey,
                survey_column(survey, "log_mhi"),
            )
    return fair


def _softness(margins_dex: np.ndarray) -> float:
    """A threshold's roll-off, from the detections that lie below it: a Gaussian one lets density × σ/√(2π) through.

    Taken as sharp, a threshold with detections under it would pull a fit far too low.
    """
    below, just_above = np.sum(margins_dex < 0), np.sum((margins_dex >= 0) & (margins_dex < SOFTEST_THRESHOLD_DEX))
    # As many are missed just above the threshold as are found below it.
    per_dex = max(int(below + just_above), 1) / SOFTEST_THRESHOLD_DEX
    return min(float(math.sqrt(2 * math.pi) * below / per_dex), SOFTEST_THRESHOLD_DEX)


def _stated_limit(name: str, galaxies: Galaxies, flux_jy_kms: float) -> np.ndarray:
    limit = log_mhi_from_flux(flux_jy_kms, galaxies.distance_mpc, galaxies.redshift)
    if np.isnan(limit).all():
        raise HifracError(f"--flux-limit needs a redshift or distance to become a mass, and {name} has none.")
    margins = (galaxies.log_mhi - limit)[np.isfinite(galaxies.log_mhi - limit)]
    if len(margins) and (below := np.mean(margins < 0)) > MOST_BELOW_FLUX_LIMIT:
        raise HifracError(
            f"--flux-limit {flux_jy_kms:g} is above {below:.0%} of the detections in {name}, whose median flux is "
            f"{flux_jy_kms * 10 ** np.median(margins):.3g} Jy km/s. Give the flux, in Jy km/s, that the survey "
            "detects half the time."
        )
    return limit


def selection_is_unknown(survey: Survey) -> bool:
    """Whether it holds nothing but detections, with no word of what it could have missed."""
    return bool(survey.scored.any() and np.isnan(survey.galaxies.log_mhi_limit[survey.scored]).all())


def describe_survey(survey: Survey) -> str:
    n_scored, n_detected = int(survey.scored.sum()), int(np.isfinite(survey.galaxies.log_mhi[survey.scored]).sum())
    rest = "taken as all that lie above its limit" if survey.detections_only else f"{n_scored - n_detected:,} limits"
    left = f"; {n:,} rows lack HI data or usable inputs" if (n := len(survey) - n_scored) else ""
    return f"{survey.name}: {n_detected:,} detections, {rest}{left}."
