"""The two ways to fit a user's survey: by adapting a model, or from nothing.

Every fit of one learner has arrays of one shape, so cross-validation compiles once.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.errors import HifracError
from hifrac.galaxies.properties import RAW_PREFIX, USUAL_ERRORS
from hifrac.models.adapted_network import BASE, AdaptedNetwork
from hifrac.models.direct import rows_with_gaps
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.file import Calibration, ModelFile
from hifrac.models.likelihood import log_likelihood
from hifrac.models.network import Params
from hifrac.models.population_network import PopulationNetwork
from hifrac.models.recalibration import calibrated
from hifrac.models.sample import Sample, detection_floor
from hifrac.models.scaling import Scaling
from hifrac.models.training import Rows, Schedule, fit

ROW_MULTIPLE = 512
BATCH_ROWS = 256
# Half of the weight is on the rows as they are, and half on copies with inputs hidden.
COPY_WEIGHTS = np.array([2, 2 / 3, 2 / 3, 2 / 3], np.float32)
OWN_FEATURE_HIDDEN_SHARE = 0.3
ZERO_POINT_WIDTH_IN_USUAL_ERRORS = 3.0
DOMAIN_WEIGHT = 1.0
STOPPING_SHARE = 0.15
SHARED_ERROR_DEX = 0.05


def filled_to(size: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers repeated up to at least `size`, and weights under which each row still counts once."""
    rows = np.arange(ROW_MULTIPLE * math.ceil(size / ROW_MULTIPLE)) % n_rows
    return rows, (len(rows) / n_rows / np.bincount(rows)[rows]).astype(np.float32)


def _rows(sample: Sample, scaling: Scaling, size: int, rng: np.random.Generator) -> Rows:
    """With inputs hidden at random, so that the result also serves catalogues with fewer columns."""
    chosen, weights = filled_to(size, len(sample))
    inputs, seen, _ = rows_with_gaps(sample[chosen], scaling, len(COPY_WEIGHTS), rng)
    for index in np.flatnonzero([name.startswith(RAW_PREFIX) for name in scaling.names]):
        hidden = rng.random(len(inputs)) < OWN_FEATURE_HIDDEN_SHARE
        hidden[: len(chosen)] = False
        inputs[hidden, index :: len(scaling.names)] = 0
    return Rows(inputs, seen, np.outer(COPY_WEIGHTS, weights).ravel())


def _epochs(n_rows: int, least_steps: int, least_epochs: int) -> int:
    return max(least_epochs, math.ceil(least_steps * BATCH_ROWS / n_rows))


def _quietly(amount: float) -> None:
    """The caller shows progress over whole fits."""


class _WithPrior(NamedTuple):
    inputs: Any
    seen: Any
    weights: Any
    prior_weight: Any


@dataclass(frozen=True)
class _Posterior:
    """−ln(likelihood × prior) a galaxy, under the base's calibration, which the adapted model inherits."""

    calibration: Calibration

    def __call__(self, network: AdaptedNetwork, params: Params, batch: _WithPrior, key: jax.Array) -> jax.Array:
        components = calibrated(network.prediction_pass(params, batch.inputs), self.calibration)
        terms = log_likelihood(components, batch.seen)
        loss = math.log(len(terms)) - jax.nn.logsumexp(terms, axis=0)
        if isinstance(network.base, PopulationNetwork):
            # These are real galaxies, so the right zero points make them look real. HI alone could not tell
            # which colour is off. The logarithm keeps a few wrong rows from steering the rest.
            score = network.base.heads(*network.base_arguments(params, batch.inputs))[1]
            loss += DOMAIN_WEIGHT * jnp.log1p(jax.nn.softplus(score))
        prior = sum(jnp.sum(value**2) for name, value in params.items() if not name.startswith(BASE)) / 2
        return jnp.mean(loss * batch.weights) + batch.prior_weight[0] * prior


@dataclass(frozen=True)
class Adapting:
    """Fits corrections to `base`. The sample's features are the base's, followed by any new ones."""

    calibration_freedom: ClassVar[float] = 0.03
    base: ModelFile
    size: int
    seed: int

    def __post_init__(self) -> None:
        if self.base.scaling.fill:
            raise HifracError(f"{self.base.name} fills gaps with medians and cannot be adapted. Use --from-scratch.")

    def unchanged(self, sample: Sample) -> ModelFile:
        """The base, in the adapted form, with no correction yet."""
        old = self.base.scaling
        widths = (
            ZERO_POINT_WIDTH_IN_USUAL_ERRORS * USUAL_ERRORS.get(name, 0) / scale
            for name, scale in zip(old.names, old.scale, strict=True)
        )
        network = AdaptedNetwork(
            base=self.base.network, base_kind=self.base.network.kind, zero_point_widths=tuple(widths)
        )
        scaling = old
        if new_names := sample.names[len(old.names) :]:
            new = Scaling.fit(new_names, sample.with_features(new_names).values)
            parts = "names", "centre", "scale", "low", "high"
            scaling = Scaling(*(getattr(old, part) + getattr(new, part) for part in parts))
        params = network.init(np.random.default_rng(self.seed), scaling.n_inputs)
        params |= {BASE + name: value for name, value in self.base.params.items()}
        return replace(self.base, network=network, scaling=scaling, params=params)

    def fit(self, sample: Sample) -> ModelFile:
        start = self.unchanged(sample)
        rows = _rows(sample, start.scaling, self.size, np.random.default_rng(self.seed))
        training = _WithPrior(*rows, np.full(len(rows.inputs), 1 / len(sample), np.float32))
        schedule = Schedule(_epochs(len(rows.inputs), 300, 3), BATCH_ROWS, learning_rate=0.06)
        loss = _Posterior(start.calibration)
        result = fit(
            start.network,
            training,
            schedule=schedule,
            seed=self.seed,
            start=start.params,
            loss=loss,
            after_epoch=_quietly,
        )
        return replace(start, params=result.params)

    def at_home_with(self, file: ModelFile, sample: Sample) -> ModelFile:
        """Extend the domain and the detection floor to the galaxies that `file` was adapted to."""
        network, scaling = file.network, file.scaling
        assert isinstance(network, AdaptedNetwork)
        if isinstance(base := network.base, PopulationNetwork):
            inputs = scaling.inputs(sample.values, sample.errors)
            scores = jax.jit(lambda *given: base.heads(*network.base_arguments(*given))[1])(file.params, inputs)
            # By the bulk of the sample, so that its own gross errors are still flagged.
            excess = max(float(np.quantile(scores, 0.9)) - base.widening_onset, 0)
            network = replace(network, base=replace(base, domain_threshold=base.domain_threshold + excess))
        low, high = np.array(scaling.low), np.array(scaling.high)
        for index in np.flatnonzero(np.isfinite(sample.values).any(axis=1)):
            values = sample.values[index]
            least, most = np.quantile(values[np.isfinite(values)], [0.01, 0.99], method="nearest")
            low[index], high[index] = min(low[index], least), max(high[index], most)
        floors = [np.transpose(knots) for knots in (file.detection_floor, detection_floor(sample)) if knots]
        # The sample's floor says nothing of galaxies more massive than its own.
        floor = tuple(
            (mass, float(min(np.interp(mass, *knots, right=np.inf) for knots in floors)))
            for mass in sorted({float(mass) for knots in floors for mass in knots[0]})
        )
        scaling = replace(scaling, low=tuple(low.tolist()), high=tuple(high.tolist()))
        return replace(file, network=network, scaling=scaling, detection_floor=floor)


def fit_with_stopping(network: MixtureEnsemble, training: Rows, stopping: Rows, steps: int, seed: int) -> Params:
    """Descend for about `steps`, and keep the weights that do best on the `stopping` rows."""
    schedule = Schedule(_epochs(len(training.inputs), steps, 8), BATCH_ROWS, learning_rate=0.01, weight_decay=0.1)
    return fit(network, training, stopping, schedule=schedule, seed=seed, after_epoch=_quietly).params


def stopping_split(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit, and the rows that choose when to stop."""
    stopping, training = np.split(rng.permutation(n_rows), [math.ceil(STOPPING_SHARE * n_rows)])
    return training, stopping


@dataclass(frozen=True)
class FromScratch:
    """Fits an ensemble of mixture networks to the sample alone."""

    calibration_freedom: ClassVar[float] = 0.15
    size: int
    seed: int

    def fit(self, sample: Sample) -> ModelFile:
        rng = np.random.default_rng(self.seed)
        training, stopping = (sample[rows] for rows in stopping_split(len(sample), rng))
        scaling = Scaling.fit(sample.names, training.values)
        network = MixtureEnsemble(hidden=(32, 32), components=2, target_centre=9.0, sigma_range_dex=(0.08, 0.9))
        stopping_size = math.ceil(STOPPING_SHARE * self.size)
        rows = _rows(training, scaling, self.size, rng), _rows(stopping, scaling, stopping_size, rng)
        params = fit_with_stopping(network, *rows, steps=400, seed=self.seed)
        return ModelFile("own", network, scaling, params, Calibration(shared_error_dex=SHARED_ERROR_DEX))

    def at_home_with(self, file: ModelFile, sample: Sample) -> ModelFile:
        return replace(file, detection_floor=detection_floor(sample))
