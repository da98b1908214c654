"""Fit a user's galaxies, with every score and the calibration taken from rows that the fit did not see."""

from dataclasses import dataclass, replace

import numpy as np

from hifrac.fitting.direct_fits import AdaptingLearner, FromScratchLearner, calibrated_mixture, recalibrate
from hifrac.fitting.loop import predictive_mixture
from hifrac.fitting.sample import TrainingSample
from hifrac.models.file import ModelFile
from hifrac.models.mixture import Mixture
from hifrac.progress import track
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.selection import score_as_observed

N_FOLDS = 5
# Once this many rows have been held out, a further fold would cost more than it tells.
ENOUGH_HELD_OUT = 4000
MOST_HELD_OUT = 50_000


@dataclass(frozen=True)
class Validated:
    """`file` is fitted to every row. `scores` are those of the rows `held_out`, each from a fit without it."""

    file: ModelFile
    held_out: np.ndarray
    scores: GalaxyScores


def folds_of(groups: np.ndarray, seed: int) -> np.ndarray:
    """Each row's fold. Rows of one group share it."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[group_of_row] % N_FOLDS


def _uncalibrated(file: ModelFile, sample: TrainingSample) -> Mixture:
    sample = sample.with_features(file.scaling.names)
    return predictive_mixture(file.network, file.params, file.scaling.inputs(sample.values, sample.errors))


def _scores(mixture: Mixture, sample: TrainingSample) -> GalaxyScores:
    log_mhi, error, threshold, softness, detected, truncated = sample.seen
    log_mhi = np.where(detected, log_mhi, np.nan)
    return score_as_observed(mixture, log_mhi, threshold, error, softness, truncated, with_errors=True)


def score_file(file: ModelFile, sample: TrainingSample) -> GalaxyScores:
    return _scores(calibrated_mixture(_uncalibrated(file, sample), file.calibration), sample)


def cross_validate(
    learner: AdaptingLearner | FromScratchLearner, sample: TrainingSample, groups: np.ndarray
) -> Validated:
    folds = folds_of(groups, learner.seed)
    n_folds = min(N_FOLDS, int(np.searchsorted(np.cumsum(np.bincount(folds)), ENOUGH_HELD_OUT)) + 1)
    rng = np.random.default_rng(learner.seed)
    parts = [rng.permutation(np.flatnonzero(folds == fold))[:MOST_HELD_OUT] for fold in range(n_folds)]
    mixtures = []
    with track("Training", n_folds + 1) as advance:
        for fold, rows in enumerate(parts):
            mixtures.append(_uncalibrated(learner.fit(sample[folds != fold]), sample[rows]))
            advance(1)
        file = learner.extend_domain(learner.fit(sample), sample)

    held_out, raw = np.concatenate(parts), Mixture.concatenate(mixtures)
    tested, start, freedom = sample[held_out], file.calibration, learner.calibration_freedom
    # Each half is scored with the other's calibration, so that no score has seen its own row.
    first = np.unique(groups[held_out], return_inverse=True)[1] % 2 == 0
    halves = [
        calibrated_mixture(raw[half], recalibrate(raw, tested.seen, ~half, start, freedom)) for half in (first, ~first)
    ]
    held_out = np.concatenate([held_out[first], held_out[~first]])
    calibration = recalibrate(raw, tested.seen, np.ones(len(raw), bool), start, freedom)
    scores = _scores(Mixture.concatenate(halves), sample[held_out])
    return Validated(replace(file, calibration=calibration), held_out, scores)
