"""Scores that allow for what a survey could have detected."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hifrac.models.likelihood import LEAST_DETECTED_SHARE
from hifrac.models.mixture import Mixture
from hifrac.validation.scores import GalaxyScores, score_galaxies

_THRESHOLD_DEVIATES = special.ndtri((np.arange(16) + 0.5) / 16)


def detection_chance(mixture: Mixture, threshold: np.ndarray, softness_dex: np.ndarray) -> np.ndarray:
    return mixture.broadened(softness_dex).sf(threshold)


def given_detection(
    scores: GalaxyScores, mixture: Mixture, threshold: np.ndarray, softness_dex: np.ndarray
) -> GalaxyScores:
    """The NLL and PIT of rows that a catalogue lists only because they were detected: those with a `threshold`."""
    if not (listed := np.isfinite(threshold)).any():
        return scores

    def truncated(nll: np.ndarray, prediction: Mixture) -> np.ndarray:
        share = np.maximum(detection_chance(prediction, threshold, softness_dex), LEAST_DETECTED_SHARE)
        return np.where(listed, nll + np.log(share), nll)

    # A soft threshold is a sharp one whose place is uncertain.
    missed = np.array([mixture.cdf(threshold + softness_dex * deviate) for deviate in _THRESHOLD_DEVIATES])
    pit = np.maximum(scores.pit_high - missed, 0).sum(axis=0) / np.maximum((1 - missed).sum(axis=0), 1e-12)
    return replace(
        scores,
        nll=truncated(scores.nll, mixture),
        nll_gaussian=truncated(scores.nll_gaussian, Mixture.gaussian(scores.mean, scores.std)),
        pit_low=np.where(listed, pit, scores.pit_low),
        pit_high=np.where(listed, pit, scores.pit_high),
    )


class DetectionCheck(NamedTuple):
    """Forecast against observed detection fraction. `scatter` is what chance alone gives the difference."""

    n: int
    forecast: float
    observed: float
    scatter: float
    brier: float

    @classmethod
    def of(cls, chance: np.ndarray, detected: np.ndarray) -> "DetectionCheck":
        scatter = np.sqrt(np.sum(chance * (1 - chance))) / len(chance)
        numbers = chance.mean(), detected.mean(), scatter, np.mean((chance - detected) ** 2)
        return cls(len(chance), *map(float, numbers))


def score_as_observed(
    mixture: Mixture,
    log_mhi: np.ndarray,
    threshold: np.ndarray,
    log_mhi_err: np.ndarray,
    softness_dex: np.ndarray,
    truncated: np.ndarray | bool,
    *,
    with_errors: bool,
) -> GalaxyScores:
    """Against what a survey reported. A `truncated` row is listed only because it was detected."""
    if with_errors:
        mixture = mixture.broadened(np.where(np.isfinite(log_mhi), np.nan_to_num(log_mhi_err), softness_dex))
    scores = score_galaxies(mixture, log_mhi, threshold)
    return given_detection(scores, mixture, np.where(truncated, threshold, np.nan), softness_dex)
