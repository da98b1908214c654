"""A network of detections from model format 1, whose masses lacked their factor of (1 + z)⁻²."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.cosmology import redshift_at
from hifrac.models.kernels import Components
from hifrac.models.network import Network, Params


@dataclass(frozen=True, kw_only=True)
class RedshiftCorrected(Network):
    """The redshift comes from log10 of the distance: input `distance_input`, times `scale`, plus `centre`."""

    kind: ClassVar[str] = "redshift-corrected"
    base: Any
    base_kind: str
    distance_input: int
    centre: float
    scale: float

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        return self.base.init(rng, n_inputs)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        components = self.base.prediction_pass(params, inputs)
        redshift = redshift_at(10 ** (self.centre + self.scale * inputs[:, self.distance_input]))
        return components._replace(means=components.means - 2 * jnp.log10(1 + redshift))

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array | bool:
        return self.base.outside_domain(params, inputs)
