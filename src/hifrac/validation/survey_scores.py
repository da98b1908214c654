"""A model against each row of a user's survey, a chunk at a time since mixtures are large."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hifrac.models.mixture import MIXTURE_CHUNK_ROWS
from hifrac.models.model import Model
from hifrac.surveys.survey import Survey
from hifrac.threads import map_chunks
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.selection import DetectionCheck, detection_chance, score_as_observed


@dataclass(frozen=True)
class SurveyScores:
    """`chance` is of detection, where every row has a threshold; `with_errors` allows for stated errors."""

    scores: GalaxyScores
    with_errors: GalaxyScores | None
    chance: np.ndarray | None
    flags: np.ndarray

    def only(self, rows: np.ndarray) -> "SurveyScores":
        blank = np.where(rows, 0, np.nan)
        with_errors = None if self.with_errors is None else self.with_errors.shifted(blank)
        return replace(self, scores=self.scores.shifted(blank), with_errors=with_errors)

    @property
    def detections(self) -> DetectionCheck | None:
        rows = self.scores.scored
        detected = np.isfinite(self.scores.truth[rows])
        return None if self.chance is None else DetectionCheck.of(self.chance[rows], detected)


def score_survey(model: Model, survey: Survey) -> SurveyScores:
    galaxies = survey.galaxies
    log_mhi, limit = (np.where(survey.scored, part, np.nan) for part in (galaxies.log_mhi, galaxies.log_mhi_limit))
    softness = np.broadcast_to(survey.softness_dex, len(survey))
    has_errors = bool(np.where(np.isfinite(log_mhi), galaxies.log_mhi_err > 0, softness > 0)[survey.scored].any())
    truncated = survey.detections_only and model.describes == "population"

    def one_chunk(rows: np.ndarray) -> tuple:
        forecast = model.forecast(survey.rows(rows))
        seen = log_mhi[rows], limit[rows], galaxies.log_mhi_err[rows], softness[rows], truncated
        score = partial(score_as_observed, forecast.mixture, *seen)
        chance = detection_chance(forecast.mixture, limit[rows], softness[rows])
        return score(with_errors=False), score(with_errors=True) if has_errors else None, chance, forecast.flags

    chunks = map_chunks(one_chunk, [np.arange(len(survey))], MIXTURE_CHUNK_ROWS, "Scoring", len(survey))
    scores, with_errors, chance, flags = zip(*chunks, strict=True)
    all_have_thresholds = np.isfinite(limit[survey.scored]).all() and not survey.detections_only
    # Where only non-detections have one, a sample without detections would qualify by its outcome.
    forecastable = all_have_thresholds and (np.isfinite(log_mhi).any() or softness.any())
    return SurveyScores(
        GalaxyScores.concatenate(list(scores)),
        GalaxyScores.concatenate(list(with_errors)) if has_errors else None,
        np.concatenate(chance) if forecastable else None,
        np.concatenate(flags),
    )
