"""The paper's networks: Vanilla, the BNN with dropout or variational weights, the mean-only BNN and the DBNN."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.kernels import Components
from hifrac.models.network import Network, Params, glorot_layers
from hifrac.models.noise import kept_units, standard_normal

ACTIVATIONS: dict[str, Callable] = {"relu": jax.nn.relu, "silu": jax.nn.silu, "tanh": jnp.tanh}
# s = ln σ², in units of the target's scale, is bounded so that no input gives an absurd width.
LOG_VARIANCE_RANGE = (-7.0, 3.0)
FIRST_SPREAD_OVER_PRIOR = 0.1


@dataclass(frozen=True, kw_only=True)
class BayesianNetwork(Network):
    """Hidden layers, then a mean and a log variance (the paper's eq. 6).

    `head_hidden` gives each of the two its own further layers. With `noise_dex` there is no variance head and
    every galaxy has that scatter, so the loss is the squared error. With `prior_scale`, every weight has a
    Gaussian posterior and a zero-mean Gaussian prior of that width.

    A prediction is `passes` networks, each with its own dropout mask or weights and the same for every galaxy.
    With `passes=0` it is the one network with no dropout.
    """

    kind: ClassVar[str] = "bayesian"
    hidden: tuple[int, ...] = (512, 256, 128)
    head_hidden: tuple[int, ...] = ()
    activation: str = "relu"
    dropout: float = 0.1
    prior_scale: float | None = None
    noise_dex: float | None = None
    passes: int = 100

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"unknown activation {self.activation!r}")

    def _heads(self) -> dict[str, int]:
        """Each head's name and number of outputs."""
        if self.noise_dex is not None:
            return {"mean": 1}
        return {"mean": 1, "variance": 1} if self.head_hidden else {"both": 2}

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        params = glorot_layers(rng, "core", [n_inputs, *self.hidden])
        for head, n_outputs in self._heads().items():
            params |= glorot_layers(rng, head, [self.hidden[-1], *self.head_hidden, n_outputs])
        if self.prior_scale is not None:
            log_spread = math.log(FIRST_SPREAD_OVER_PRIOR * self.prior_scale)
            for name in [name for name in params if name.endswith(".weight")]:
                params[f"{name}.log_spread"] = np.full_like(params[name], log_spread)
        return params

    def _one_pass(self, params: Params, inputs: jax.Array, seed: jax.Array | None, shared: bool) -> Components:
        """No `seed` means no noise. A `shared` dropout mask is the same for every galaxy."""
        streams = iter(range(2 * len(params)))

        def dense(name: str, values: jax.Array) -> jax.Array:
            weight = params[f"{name}.weight"]
            if seed is not None and self.prior_scale is not None:
                spread = jnp.exp(params[f"{name}.weight.log_spread"])
                weight = weight + spread * standard_normal(seed, next(streams), weight.shape)
            return values @ weight + params[f"{name}.bias"]

        def hidden_layers(name: str, n_layers: int, values: jax.Array) -> jax.Array:
            for index in range(n_layers):
                values = ACTIVATIONS[self.activation](dense(f"{name}.{index}", values))
                if seed is not None and self.dropout:
                    kept = kept_units(seed, next(streams), values.shape[shared:], self.dropout)
                    values = jnp.where(kept, values * (1 / (1 - self.dropout)), 0)
            return values

        core, depth = hidden_layers("core", len(self.hidden), inputs), len(self.head_hidden)
        outputs = [dense(f"{head}.{depth}", hidden_layers(head, depth, core)) for head in self._heads()]
        means = self.target_centre + self.target_scale * outputs[0][None, None, :, 0]
        if self.noise_dex is None:
            sigmas = self.target_scale * jnp.exp(jnp.clip(outputs[-1][:, -1], *LOG_VARIANCE_RANGE) / 2)
        else:
            sigmas = jnp.float32(self.noise_dex)
        return Components(jnp.zeros_like(means), means, jnp.broadcast_to(sigmas, means.shape))

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        return self._one_pass(params, inputs, key[0], shared=False)

    def validation_pass(self, params: Params, inputs: jax.Array) -> Components:
        return self._one_pass(params, inputs, None, shared=False)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        if not self.passes:
            return self.validation_pass(params, inputs)
        seeds = jnp.arange(self.passes, dtype=jnp.uint32)
        passes = jax.lax.map(lambda seed: self._one_pass(params, inputs, seed, shared=True), seeds)
        return Components(*(part[:, 0] for part in passes))

    def penalty(self, params: Params, n_rows: int) -> jax.Array | float:
        """The Kullback–Leibler divergence from the prior, which makes the loss the negative ELBO."""
        if self.prior_scale is None:
            return 0.0
        divergence: jax.Array | float = 0.0
        for name in [name for name in params if name.endswith(".weight")]:
            log_ratio = params[f"{name}.log_spread"] - math.log(self.prior_scale)
            terms = jnp.exp(2 * log_ratio) + (params[name] / self.prior_scale) ** 2 - 1 - 2 * log_ratio
            divergence += terms.sum() / 2
        return divergence / n_rows
