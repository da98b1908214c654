"""Adapt a model to a user's survey."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.errors import HifracError
from hifrac.fitting.posterior import RowsWithPrior, filled_to, most_probable, padded_rows
from hifrac.fitting.sample import TrainingSample, detection_floor
from hifrac.galaxies.features import READABLE_FEATURES, SCALE_FEATURES
from hifrac.models.adapted import BASE, AdaptedNetwork
from hifrac.models.distilled import PopulationNetwork
from hifrac.models.file import Calibration, ModelFile
from hifrac.models.likelihood import log_likelihood
from hifrac.models.network import Params
from hifrac.models.scaling import Scaling

ZERO_POINT_WIDTH_IN_USUAL_ERRORS = 3.0


@partial(jax.jit, static_argnums=0)
def _domain_scores(network: AdaptedNetwork, params: Params, inputs: jax.Array) -> jax.Array:
    return network.base.heads(*network.base_arguments(params, inputs))[1]


@dataclass(frozen=True)
class _Posterior:
    """−ln(likelihood × prior) a galaxy, under the base's calibration, which the adapted model inherits."""

    calibration: Calibration

    def __call__(self, network: AdaptedNetwork, params: Params, batch: RowsWithPrior, key: jax.Array) -> jax.Array:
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

    def unchanged(self, sample: TrainingSample) -> ModelFile:
        """The base, in the adapted form, with no correction yet."""
        old = self.base.scaling
        widths = (
            ZERO_POINT_WIDTH_IN_USUAL_ERRORS * READABLE_FEATURES[name].usual_error / scale
            if name in READABLE_FEATURES
            else 0.0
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

    def fit(self, sample: TrainingSample) -> ModelFile:
        start = self.unchanged(sample)
        rows = padded_rows(sample, start.scaling, self.size, np.random.default_rng(self.seed))
        loss, prior_weight = _Posterior(start.calibration), 1 / len(sample)
        params = most_probable(start.network, loss, rows, prior_weight, 300, 0.06, self.seed, start=start.params)
        return replace(start, params=params)

    def extend_domain(self, file: ModelFile, sample: TrainingSample) -> ModelFile:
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
