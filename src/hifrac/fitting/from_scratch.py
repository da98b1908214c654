"""Fit an ensemble to a user's survey alone."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.fitting.loop import TrainingRows, members_nll
from hifrac.fitting.posterior import RowsWithPrior, most_probable, padded_rows
from hifrac.fitting.sample import TrainingSample, detection_floor
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.file import Calibration, ModelFile
from hifrac.models.network import Params
from hifrac.models.scaling import Scaling

PRIOR_WIDTH = 0.4
SHARED_ERROR_DEX = 0.05


def _ensemble_posterior(network: MixtureEnsemble, params: Params, batch: RowsWithPrior, key: jax.Array) -> jax.Array:
    prior = sum(jnp.sum(value**2) for name, value in params.items() if "bias" not in name) / 2 / network.members
    return members_nll(network, params, TrainingRows(*batch[:3]), key) + batch.prior_weight[0] * prior


def fit_ensemble(
    network: MixtureEnsemble,
    rows: TrainingRows,
    n_galaxies: int,
    seed: int,
    prior_width: float = PRIOR_WIDTH,
    steps: int = 400,
) -> Params:
    """The most probable weights under a Gaussian prior.

    Early stopping would need rows of its own, and on a small sample it stops each fold somewhere else, so that a
    calibration measured on the folds would not suit the final fit.
    """
    return most_probable(network, _ensemble_posterior, rows, 1 / (n_galaxies * prior_width**2), steps, 0.015, seed)


@dataclass(frozen=True)
class FromScratch:
    """Fits an ensemble of mixture networks to the sample alone."""

    calibration_freedom: ClassVar[float] = 0.15
    size: int
    seed: int

    def fit(self, sample: TrainingSample) -> ModelFile:
        scaling = Scaling.fit(sample.names, sample.values)
        network = MixtureEnsemble(hidden=(32, 32), components=2, target_centre=9.0, sigma_range_dex=(0.08, 0.9))
        rows = padded_rows(sample, scaling, self.size, np.random.default_rng(self.seed))
        params = fit_ensemble(network, rows, len(sample), self.seed)
        return ModelFile("own", network, scaling, params, Calibration(shared_error_dex=SHARED_ERROR_DEX))

    def extend_domain(self, file: ModelFile, sample: TrainingSample) -> ModelFile:
        return replace(file, detection_floor=detection_floor(sample))
