"""The paper's networks: Vanilla, the BNN with dropout or variational weights, the mean-only BNN and the DBNN.

All are settings of `BayesianNetwork`. Its dropout masks and weight noise come from a hash of each element's position,
at the end of this module. That costs a few integer operations which fuse into the layer around them, where `jax.random`
would take as long as the layer itself on a CPU. A saved network's passes also stay the same in every version of JAX.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.mixture_math import Components
from hifrac.models.networks import Network, Params, glorot_layers

ACTIVATIONS: dict[str, Callable] = {"relu": jax.nn.relu, "silu": jax.nn.silu, "tanh": jnp.tanh}
# s = ln σ², in units of the target's scale, is bounded so that no input gives an absurd width.
LOG_VARIANCE_RANGE = (-7.0, 3.0)
# A variational weight's posterior starts with this fraction of the prior's width.
FIRST_SPREAD_OVER_PRIOR = 0.1


@dataclass(frozen=True, kw_only=True)
class BayesianNetwork(Network):
    """A network whose hidden layers lead to the mean and the log variance of one Gaussian (the paper's eq. 6).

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
        """Return each head's name and number of outputs."""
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

    def _one_pass(self, params: Params, inputs: jax.Array, seed: jax.Array | None, shares_mask: bool) -> Components:
        """Return one pass, with no noise if `seed` is None. With `shares_mask`, all galaxies lose the same units."""
        streams = count()  # Each use of noise takes the next stream, so the order of the layers must not change.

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
                    mask_shape = values.shape[1:] if shares_mask else values.shape
                    is_kept = kept_units(seed, next(streams), mask_shape, self.dropout)
                    values = jnp.where(is_kept, values * (1 / (1 - self.dropout)), 0)
            return values

        core = hidden_layers("core", len(self.hidden), inputs)
        depth = len(self.head_hidden)
        outputs = [dense(f"{head}.{depth}", hidden_layers(head, depth, core)) for head in self._heads()]
        # With one head or two, the mean is the first of all the outputs and the log variance is the last.
        means = self.target_centre + self.target_scale * outputs[0][None, None, :, 0]
        if self.noise_dex is None:
            sigmas = self.target_scale * jnp.exp(jnp.clip(outputs[-1][:, -1], *LOG_VARIANCE_RANGE) / 2)
        else:
            sigmas = jnp.float32(self.noise_dex)
        return Components(jnp.zeros_like(means), means, jnp.broadcast_to(sigmas, means.shape))

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        return self._one_pass(params, inputs, key[0], shares_mask=False)

    def validation_pass(self, params: Params, inputs: jax.Array) -> Components:
        return self._one_pass(params, inputs, None, shares_mask=False)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        if not self.passes:
            return self.validation_pass(params, inputs)
        seeds = jnp.arange(self.passes, dtype=jnp.uint32)
        passes = jax.lax.map(lambda seed: self._one_pass(params, inputs, seed, shares_mask=True), seeds)
        return Components(*(array[:, 0] for array in passes))  # The passes become the members.

    def penalty(self, params: Params, n_rows: int) -> jax.Array | float:
        """Return the Kullback–Leibler divergence from the prior, per row, which makes the loss the negative ELBO.

        A weight with the posterior N(m, s²) and the prior N(0, p²) adds (s²/p² + m²/p² − 1 − 2 ln(s/p)) / 2.
        """
        if self.prior_scale is None:
            return 0.0
        divergence: jax.Array | float = 0.0
        for name in [name for name in params if name.endswith(".weight")]:
            log_ratio = params[f"{name}.log_spread"] - math.log(self.prior_scale)
            terms = jnp.exp(2 * log_ratio) + (params[name] / self.prior_scale) ** 2 - 1 - 2 * log_ratio
            divergence += terms.sum() / 2
        return divergence / n_rows


def kept_units(seed: jax.Array, stream: int, shape: tuple[int, ...], dropout: float) -> jax.Array:
    """Return a mask that is True with the probability 1 − `dropout`."""
    return _random_bits(seed, stream, shape) >= np.uint32(dropout * 2**32)


def standard_normal(seed: jax.Array, stream: int, shape: tuple[int, ...]) -> jax.Array:
    """Return N(0, 1) deviates, by inverting erf. Odd 24-bit integers over 2²³ are symmetric, and never reach ±1."""
    odd_numbers = (_random_bits(seed, stream, shape).astype(jnp.int32) >> 8) | 1
    return math.sqrt(2) * jax.lax.erf_inv(odd_numbers.astype(jnp.float32) / 2**23)


def _random_bits(seed: jax.Array, stream: int, shape: tuple[int, ...]) -> jax.Array:
    """Return uniform uint32 values for a uint32 `seed`. Streams are set apart by 2³² over the golden ratio."""
    start = _hash_bits(seed + np.uint32((stream + 1) * 0x9E3779B9 % 2**32))
    return _hash_bits(start + jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def _hash_bits(bits: jax.Array) -> jax.Array:
    """Apply MurmurHash3's finaliser, in which each input bit flips each output bit half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
