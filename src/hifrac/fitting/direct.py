"""Fit an ensemble straight to a sample, hiding inputs at random so that it takes any subset of them."""

import jax
import numpy as np

from hifrac.fitting import mock_catalogues
from hifrac.fitting.loop import TrainingRows, fit
from hifrac.fitting.recipe import DetectionsRecipe
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import READABLE_FEATURES, SCALE_FEATURES
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.file import ModelFile
from hifrac.models.scaling import Scaling


def rows_with_gaps(sample: TrainingSample, scaling: Scaling, copies: int, rng: np.random.Generator) -> TrainingRows:
    """The sample as it is, then `copies − 1` more times with the physical features that other users would lack."""
    sample = sample.with_features(scaling.names)
    physical, is_scale = np.isin(scaling.names, [*READABLE_FEATURES]), np.isin(scaling.names, SCALE_FEATURES)
    views = [sample.values]
    for _ in range(copies - 1 if physical.any() else 0):
        shown = np.ones(sample.values.shape, bool)
        shown[physical] = mock_catalogues.which_known(np.array(scaling.names)[physical].tolist(), len(sample), rng)
        shown[is_scale] |= ~(shown & np.isfinite(sample.values))[is_scale].any(axis=0)
        views.append(np.where(shown, sample.values, np.nan))
    inputs = np.concatenate([scaling.inputs(view, sample.errors) for view in views])
    return TrainingRows(inputs, jax.tree.map(lambda array: np.tile(array, len(views)), sample.seen))


def fit_detections(sample: TrainingSample, recipe: DetectionsRecipe) -> ModelFile:
    sample = sample.with_features(np.array(sample.names)[np.isfinite(sample.values).any(axis=1)].tolist())
    scaling, network = Scaling.fit(sample.names, sample.values), MixtureEnsemble(**recipe.network.shape())
    rows = rows_with_gaps(sample, scaling, recipe.copies, np.random.default_rng(recipe.seed))
    params = fit(network, rows, schedule=recipe.schedule, seed=recipe.seed).params
    return ModelFile(recipe.name, network, scaling, params, describes="detections")
