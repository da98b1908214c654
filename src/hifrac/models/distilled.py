"""The network that ships: it takes any subset of the features, with their errors."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.ensemble import smooth_ramp
from hifrac.models.kernels import Components
from hifrac.models.network import Network, Params, glorot_layers

LEAST_LOG_MHI = 3.0


@dataclass(frozen=True, kw_only=True)
class PopulationNetwork(Network):
    """Shared hidden layers, a mixture head for each member of the ensemble, and a domain score.

    The score is ln(density of scrambled galaxies / density of training galaxies) for the features that a row has.
    Past `domain_threshold` the row is flagged. From `widening_onset` its components widen, by up to `widening_dex`.
    """

    kind: ClassVar[str] = "population"
    members: int = 4
    hidden: tuple[int, ...] = (48, 48)
    components: int = 3
    sigma_range_dex: tuple[float, float] = (0.05, 1.0)
    domain_threshold: float = 3.0
    widening_onset: float = 1.5
    widening_dex: float = 0.6

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        params = glorot_layers(rng, "dense", [n_inputs, *self.hidden, 3 * self.members * self.components + 1])
        params[f"dense.{len(self.hidden)}.weight"] *= 0.1
        # Apart from the start, so that each head's components take the same roles.
        means = params[f"dense.{len(self.hidden)}.bias"][:-1].reshape(3, self.members, self.components)[1]
        means[:] = np.linspace(-3, 0, self.components)
        return params

    def heads(self, params: Params, inputs: jax.Array) -> tuple[Components, jax.Array]:
        """The mixture before any widening, and the domain score."""
        values = inputs.T
        for layer in range(len(self.hidden) + 1):
            values = smooth_ramp(values) if layer else values
            values = params[f"dense.{layer}.weight"].T @ values + params[f"dense.{layer}.bias"][:, None]
        logits, means, widths = values[:-1].reshape(3, self.members, self.components, -1)
        narrowest, widest = self.sigma_range_dex
        components = Components(
            jax.nn.log_softmax(logits, axis=1),
            jnp.maximum(self.target_centre + self.target_scale * means, LEAST_LOG_MHI),
            narrowest + (widest - narrowest) * jax.nn.sigmoid(widths - 1),
        )
        return components, values[-1]

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        components, score = self.heads(params, inputs)
        # Adapting to a user's survey fits the masses, and must not do so by moving the score.
        excess = jnp.maximum(jax.lax.stop_gradient(score) - self.widening_onset, 0)
        widening = self.widening_dex * excess / (excess + 6)
        return components._replace(sigmas=jnp.sqrt(components.sigmas**2 + widening**2))

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array:
        return self.heads(params, inputs)[1] > self.domain_threshold
