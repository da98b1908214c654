"""A model carried over to another survey: its weights as they were, between two small corrections."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.kernels import Components
from hifrac.models.network import Network, Params

BASE = "base."
# Prior widths for the three corrections: a shift in dex, ln(stretch), and a tilt of the weights per dex.
CONSTANT_WIDTHS = np.array([0.2, 0.12, 0.5], np.float32)
SLOPE_WIDTHS = np.array([0.03, 0.02, 0.1], np.float32)
# The base has learnt its own features already, but of a new one nothing is known.
NEW_FEATURE_GAIN = 8.0
GAP_VARIANCE_WIDTH_DEX2 = 0.1
LARGEST_LOG_STRETCH = 2.0
LARGEST_TILT = 8.0


@dataclass(frozen=True, kw_only=True)
class AdaptedNetwork(Network):
    """Zero points move the base's features onto its own scales; a small network then corrects its mixture.

    Features beyond the base's reach only the correction. Every weight but the base's is in units of its prior
    width, and at zero the result is the base's. `zero_point_widths` has one entry for each base feature.
    """

    kind: ClassVar[str] = "adapted"
    base: Any
    base_kind: str
    zero_point_widths: tuple[float, ...]
    hidden: int = 16

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        n_base = len(self.zero_point_widths)
        own = {
            "zero_points": np.zeros(n_base),
            "gap_variances": np.zeros(n_inputs // 2 - n_base),
            "constants": np.zeros(3),
            "slopes": np.zeros((n_inputs + self.hidden, 3)),
            "hidden": rng.standard_normal((n_inputs + 1, self.hidden)) / 2,
        }
        base = {BASE + name: value for name, value in self.base.init(rng, 2 * n_base).items()}
        return base | {name: value.astype(np.float32) for name, value in own.items()}

    def base_arguments(self, params: Params, inputs: jax.Array) -> tuple[Params, jax.Array]:
        widths = np.array(self.zero_point_widths, np.float32)
        scaled, reliability = (part[:, : len(widths)] for part in jnp.split(inputs, 2, axis=1))
        moved = scaled + reliability * widths * params["zero_points"]
        frozen = {name.removeprefix(BASE): value for name, value in params.items() if name.startswith(BASE)}
        return jax.lax.stop_gradient(frozen), jnp.concatenate([moved, reliability], axis=1)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        log_weights, means, sigmas = self.base.prediction_pass(*self.base_arguments(params, inputs))
        is_new = np.arange(inputs.shape[1] // 2) >= len(self.zero_point_widths)
        gains = np.tile(np.where(is_new, NEW_FEATURE_GAIN, 1), 2).astype(np.float32)
        weighted = inputs * gains
        hidden = jnp.tanh(weighted @ params["hidden"][1:] / math.sqrt(np.sum(gains**2)) + params["hidden"][0])
        terms = jnp.concatenate([weighted, hidden * gains.max()], axis=1)
        shift, log_stretch, tilt = (params["constants"] * CONSTANT_WIDTHS + terms @ params["slopes"] * SLOPE_WIDTHS).T
        stretch = jnp.exp(jnp.clip(log_stretch, -LARGEST_LOG_STRETCH, LARGEST_LOG_STRETCH))
        # What a new feature explains comes back as scatter in the rows that lack it.
        gaps = 1 - jnp.split(inputs, 2, axis=1)[1][:, len(self.zero_point_widths) :]
        unexplained = GAP_VARIANCE_WIDTH_DEX2 * gaps @ jnp.maximum(params["gap_variances"], 0)
        return Components(
            jax.nn.log_softmax(log_weights + jnp.clip(tilt, -LARGEST_TILT, LARGEST_TILT) * means, axis=1),
            means + shift,
            jnp.sqrt((stretch * sigmas) ** 2 + unexplained),
        )

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array | bool:
        return self.base.outside_domain(*self.base_arguments(params, inputs))
