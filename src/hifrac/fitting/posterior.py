"""The most probable weights for a user's survey, under a prior.

Every fit of one learner has arrays of one shape, so cross-validation compiles once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hifrac.catalogues.reading import RAW_PREFIX
from hifrac.fitting.direct import rows_with_gaps
from hifrac.fitting.loop import Loss, Schedule, TrainingRows, fit
from hifrac.fitting.sample import TrainingSample
from hifrac.models.network import Network, Params
from hifrac.models.scaling import Scaling

ROW_MULTIPLE = 512
BATCH_SIZE = 256
# Half of the weight is on the rows as they are, and half on copies with inputs hidden.
COPY_WEIGHTS = np.array([2, 2 / 3, 2 / 3, 2 / 3], np.float32)
OWN_FEATURE_HIDDEN_SHARE = 0.3


def filled_to(size: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers repeated up to at least `size`, and weights under which each row still counts once."""
    rows = np.arange(ROW_MULTIPLE * math.ceil(size / ROW_MULTIPLE)) % n_rows
    return rows, (len(rows) / n_rows / np.bincount(rows)[rows]).astype(np.float32)


def padded_rows(sample: TrainingSample, scaling: Scaling, size: int, rng: np.random.Generator) -> TrainingRows:
    """With inputs hidden at random, so that the result also serves catalogues with fewer columns."""
    chosen, weights = filled_to(size, len(sample))
    inputs, seen, _ = rows_with_gaps(sample[chosen], scaling, len(COPY_WEIGHTS), rng)
    for index in np.flatnonzero([name.startswith(RAW_PREFIX) for name in scaling.names]):
        hidden = rng.random(len(inputs)) < OWN_FEATURE_HIDDEN_SHARE
        hidden[: len(chosen)] = False
        inputs[hidden, index :: len(scaling.names)] = 0
    return TrainingRows(inputs, seen, np.outer(COPY_WEIGHTS, weights).ravel())


class RowsWithPrior(NamedTuple):
    inputs: Any
    seen: Any
    weights: Any
    prior_weight: Any


def most_probable(
    network: Network,
    loss: Loss,
    rows: TrainingRows,
    prior_weight: float,
    steps: int,
    rate: float,
    seed: int,
    **start: Any,
) -> Params:
    """`steps` suits a thousand galaxies, and grows as the root of their number."""
    n_rows = len(rows.inputs)
    n_steps = steps * math.sqrt(max(n_rows / 4096, 1))
    schedule = Schedule(math.ceil(n_steps * BATCH_SIZE / n_rows), BATCH_SIZE, rate)
    training = RowsWithPrior(*rows, np.full(n_rows, prior_weight, np.float32))
    # The caller shows progress over whole fits.
    return fit(network, training, schedule=schedule, seed=seed, loss=loss, after_epoch=lambda _: None, **start).params
