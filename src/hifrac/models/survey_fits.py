"""The two ways to fit a user's survey: by adapting a model, or from nothing.

Every fit of one learner has arrays of one shape, so cross-validation compiles once.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.errors import HifracError
from hifrac.galaxies.properties import RAW_PREFIX, SCALE_FEATURES, USUAL_ERRORS
from hifrac.models.adapted_network import BASE, AdaptedNetwork
from hifrac.models.direct import rows_with_gaps
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.file import Calibration, ModelFile
from hifrac.models.likelihood import log_likelihood
from hifrac.models.network import Network, Params
from hifrac.models.population_network import PopulationNetwork
from hifrac.models.sample import Sample, detection_floor
from hifrac.models.scaling import Scaling
from hifrac.models.training import Loss, Rows, Schedule, fit, members_nll

ROW_MULTIPLE = 512
BATCH_ROWS = 256
# Half of the weight is on the rows as they are, and half on copies with inputs hidden.
COPY_WEIGHTS = np.array([2, 2 / 3, 2 / 3, 2 / 3], np.float32)
OWN_FEATURE_HIDDEN_SHARE = 0.3
ZERO_POINT_WIDTH_IN_USUAL_ERRORS = 3.0
PRIOR_WIDTH = 0.4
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


class _WithPrior(NamedTuple):
    inputs: Any
    seen: Any
    weights: Any
    prior_weight: Any


def _most_probable(
    network: Network, loss: Loss, rows: Rows, prior_weight: float, steps: int, rate: float, seed: int, **start: Any
) -> Params:
    """`steps` suits a thousand galaxies, and grows as the root of their number."""
    n_rows = len(rows.inputs)
    n_steps = steps * math.sqrt(max(n_rows / 4096, 1))
    schedule = Schedule(math.ceil(n_steps * BATCH_ROWS / n_rows), BATCH_ROWS, rate)
    training = _WithPrior(*rows, np.full(n_rows, prior_weight, np.float32))
    # The caller shows progress over whole fits.
    return fit(network, training, schedule=schedule, seed=seed, loss=loss, after_epoch=lambda _: None, **start).params


@partial(jax.jit, static_argnums=0)
def _domain_scores(network: AdaptedNetwork, params: Params, inputs: jax.Array) -> jax.Array:
    return network.base.heads(*network.base_arguments(params, inputs))[1]


@dataclass(frozen=True)
class _Posterior:
    """−ln(likelihood × prior) a galaxy, under the base's calibration, which the adapted model inherits."""

    calibration: Calibration

    def __call__(self, network: AdaptedNetwork, params: Params, batch: _WithPrior, key: jax.Array) -> jax.Array:
        components = self.calibration.applied_to(network.prediction_pass(params, batch.inputs))
        terms = log_likelihood(components, batch.seen)
        loss = math.log(len(terms)) - jax.nn.logsumexp(terms, axis=0)
        if isinstance(network.base, PopulationNetwork):
            # These are real galaxies, so the right zero points make them look real. HI alone could not tell
            # which colour is off. The logarithm keeps a few wrong rows from steering the rest.
            loss += jnp.log1p(jax.nn.softplus(_domain_scores(network, params, batch.inputs)))
        prior = sum(jnp.sum(value**2) for name, value in params.items() if not name.startswith(BASE)) / 2
        return jnp.mean(loss * batch.weights) + batch.prior_weight[0] * prior


def check_adaptable(base: ModelFile) -> None:
    if base.scaling.fill or not set(SCALE_FEATURES) & set(base.scaling.names):
        raise HifracError(f"{base.name} takes a fixed set of columns, and cannot be adapted. Use --from-scratch.")


@dataclass(frozen=True)
class Adapting:
    """Fits corrections to `base`. The sample's features are the base's, followed by any new ones."""

    calibration_freedom: ClassVar[float] = 0.03
    base: ModelFile
    size: int
    seed: int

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
        loss, prior_weight = _Posterior(start.calibration), 1 / len(sample)
        params = _most_probable(start.network, loss, rows, prior_weight, 300, 0.06, self.seed, start=start.params)
        return replace(start, params=params)

    def at_home_with(self, file: ModelFile, sample: Sample) -> ModelFile:
        """Extend the domain and the detection floor to the galaxies that `file` was adapted to."""
        network, scaling = file.network, file.scaling
        assert isinstance(network, AdaptedNetwork)
        if isinstance(base := network.base, PopulationNetwork):
            inputs = scaling.inputs(sample.values, sample.errors)[filled_to(self.size, len(sample))[0]]
            scores = np.asarray(_domain_scores(network, file.params, inputs))[: len(sample)]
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
            (mass, float(min(np.interp(mass, masses, depths, right=np.inf) for masses, depths in floors)))
            for mass in sorted({float(mass) for knots in floors for mass in knots[0]})
        )
        scaling = replace(scaling, low=tuple(low.tolist()), high=tuple(high.tolist()))
        return replace(file, network=network, scaling=scaling, detection_floor=floor)


def _ensemble_posterior(network: MixtureEnsemble, params: Params, batch: _WithPrior, key: jax.Array) -> jax.Array:
    prior = sum(jnp.sum(value**2) for name, value in params.items() if "bias" not in name) / 2 / network.members
    return members_nll(network, params, Rows(*batch[:3]), key) + batch.prior_weight[0] * prior


def fit_ensemble(
    network: MixtureEnsemble, rows: Rows, n_galaxies: int, seed: int, prior_width: float = PRIOR_WIDTH, steps: int = 400
) -> Params:
    """The most probable weights under a Gaussian prior.

    Early stopping would need rows of its own, and on a small sample it stops each fold somewhere else, so that a
    calibration measured on the folds would not suit the final fit.
    """
    return _most_probable(network, _ensemble_posterior, rows, 1 / (n_galaxies * prior_width**2), steps, 0.015, seed)


@dataclass(frozen=True)
class FromScratch:
    """Fits an ensemble of mixture networks to the sample alone."""

    calibration_freedom: ClassVar[float] = 0.15
    size: int
    seed: int

    def fit(self, sample: Sample) -> ModelFile:
        scaling = Scaling.fit(sample.names, sample.values)
        network = MixtureEnsemble(hidden=(32, 32), components=2, target_centre=9.0, sigma_range_dex=(0.08, 0.9))
        rows = _rows(sample, scaling, self.size, np.random.default_rng(self.seed))
        params = fit_ensemble(network, rows, len(sample), self.seed)
        return ModelFile("own", network, scaling, params, Calibration(shared_error_dex=SHARED_ERROR_DEX))

    def at_home_with(self, file: ModelFile, sample: Sample) -> ModelFile:
        return replace(file, detection_floor=detection_floor(sample))
