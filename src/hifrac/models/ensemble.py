"""Our network: an ensemble of mixture density networks."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.kernels import Components
from hifrac.models.network import Network, Params, glorot_layers


def smooth_ramp(x: jax.Array) -> jax.Array:
    """max(x, 0) with a rounded corner, at a fraction of the cost of softplus or SiLU."""
    corner = jnp.clip(x + 1, 0, 2)
    return 0.25 * corner**2 + jnp.maximum(x - 1, 0)


@dataclass(frozen=True, kw_only=True)
class MixtureEnsemble(Network):
    """`members` networks, each giving a mixture of `components` Gaussians with bounded widths."""

    kind: ClassVar[str] = "mixture-ensemble"
    members: int = 4
    hidden: tuple[int, ...] = (64, 64)
    components: int = 3
    sigma_range_dex: tuple[float, float] = (0.03, 0.9)

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        params = glorot_layers(rng, "dense", [n_inputs, *self.hidden, 3 * self.components], (self.members,))
        params[f"dense.{len(self.hidden)}.weight"] *= 0.3
        return params

    def raw_outputs(self, params: Params, inputs: jax.Array) -> jax.Array:
        """The last layer's values, shaped (members, outputs, galaxies)."""
        members = []
        for member in range(self.members):  # XLA's CPU backend is slow at batched matrix products.
            values = inputs
            for layer in range(len(self.hidden) + 1):
                values = smooth_ramp(values) if layer else values
                values = values @ params[f"dense.{layer}.weight"][member] + params[f"dense.{layer}.bias"][member]
            members.append(values.T)
        return jnp.stack(members)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        logits, means, widths = jnp.split(self.raw_outputs(params, inputs), 3, axis=1)
        narrowest, widest = self.sigma_range_dex
        return Components(
            jax.nn.log_softmax(logits, axis=1),
            self.target_centre + self.target_scale * means,
            narrowest + (widest - narrowest) * jax.nn.sigmoid(widths - 1),
        )
