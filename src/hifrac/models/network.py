"""What the training loop and the model file need from a network, and the layers that networks share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import jax
import numpy as np

from hifrac.models.kernels import Components

Params = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """An architecture: hashable settings that go into a model file as JSON, apart from the weights.

    Inputs are (galaxies, inputs), already scaled. Outputs are in dex, around `target_centre`.
    """

    kind: ClassVar[str]
    target_centre: float = 9.5
    target_scale: float = 0.5

    @abstractmethod
    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        """Fresh float32 weights, as a flat mapping."""

    @abstractmethod
    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        """The predictive mixture. Deterministic, and the same function for every row."""

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        """The pass that the gradient flows through, with any dropout or weight noise drawn from `key`."""
        return self.prediction_pass(params, inputs)

    def validation_pass(self, params: Params, inputs: jax.Array) -> Components:
        """The pass that early stopping scores, where the full prediction would be too slow."""
        return self.prediction_pass(params, inputs)

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array | bool:
        """Which rows the network knows to be unlike its training data."""
        return False

    def penalty(self, params: Params, n_rows: int) -> jax.Array | float:
        """A prior on the weights, added to the mean loss over `n_rows` training rows."""
        return 0.0


def glorot_layers(rng: np.random.Generator, name: str, widths: list[int], stack: tuple[int, ...] = ()) -> Params:
    """Dense layers `NAME.0.weight`, `NAME.0.bias`, ..., with `stack` as leading axes for an ensemble."""
    params: Params = {}
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        bound = math.sqrt(6 / (n_in + n_out))
        params[f"{name}.{index}.weight"] = rng.uniform(-bound, bound, (*stack, n_in, n_out)).astype(np.float32)
        params[f"{name}.{index}.bias"] = np.zeros((*stack, n_out), np.float32)
    return params
