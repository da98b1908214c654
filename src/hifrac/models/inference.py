"""The compiled path from features to a calibrated mixture and its summary."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.galaxies.flags import Flag
from hifrac.models import kernels
from hifrac.models.file import Calibration
from hifrac.models.network import Network, Params
from hifrac.models.outputs import QUANTILES
from hifrac.models.scaling import Scaling

# No galaxy is known with more HI than about 10^11.2 M☉. Each component keeps two widths below this.
CEILING_LOG_MHI = 11.25
WIDEST_SIGMA_DEX = 1.2
# An error in distance moves the luminosity, and the HI mass follows it a little less than in proportion.
MASS_DEX_PER_DISTANCE_DEX = 1.5
RANGE_MARGIN_SIGMAS = 0.25
_LEVELS = np.array(list(QUANTILES.values()), np.float32)[:, None]
_NORMAL_SCORES = np.array([NormalDist().inv_cdf(level) for level in QUANTILES.values()], np.float32)[:, None]


@dataclass(frozen=True)
class Structure:
    """What compiled code depends on: all of a model but its weights."""

    network: Network
    scaling: Scaling
    calibration: Calibration


class Block(NamedTuple):
    """Galaxies as the compiled functions take them. `log_floor` is the least mass that any survey could see."""

    values: jax.Array
    errors: jax.Array
    distance_err_dex: jax.Array
    log_floor: jax.Array


def _evaluate(structure: Structure, params: Params, block: Block) -> tuple[kernels.Components, jax.Array]:
    network, scaling, calibration = structure.network, structure.scaling, structure.calibration
    inputs = scaling.inputs(block.values, block.errors)
    with jax.default_matmul_precision("float32"):  # A GPU would otherwise round to ten bits.
        log_weights, means, sigmas = network.prediction_pass(params, inputs)
        unlike_training = network.outside_domain(params, inputs)
    added_variance = calibration.shared_error_dex**2 + (MASS_DEX_PER_DISTANCE_DEX * block.distance_err_dex) ** 2
    sigmas = jnp.minimum(jnp.sqrt((calibration.stretch * sigmas) ** 2 + added_variance), WIDEST_SIGMA_DEX)
    means = jnp.minimum(means + calibration.shift_dex, CEILING_LOG_MHI - 2 * sigmas)

    low, high, scale = (np.array(part, np.float32)[:, None] for part in (scaling.low, scaling.high, scaling.scale))
    beyond = jnp.maximum(low - block.values, block.values - high) - 3 * block.errors > RANGE_MARGIN_SIGMAS * scale
    outside = beyond.any(axis=0) | unlike_training
    unseen = jnp.exp(log_weights) * (1 + jax.lax.erf((block.log_floor - means) / (math.sqrt(2) * sigmas))) / 2
    unseen_share = unseen.sum(axis=1).mean(axis=0)
    depth_flag = jnp.where(
        unseen_share > 0.5, int(Flag.BELOW_LIMITS), (unseen_share > 0.16) * int(Flag.TAIL_BELOW_LIMITS)
    )
    flags = outside * int(Flag.OUT_OF_DOMAIN) | depth_flag
    return kernels.Components(log_weights, means, sigmas), flags.astype(jnp.uint8)


@partial(jax.jit, static_argnums=0)
def components_and_flags(structure: Structure, params: Params, *block: jax.Array) -> tuple:
    return _evaluate(structure, params, Block(*block))


@partial(jax.jit, static_argnums=0)
def mean_and_std(structure: Structure, params: Params, *block: jax.Array) -> jax.Array:
    (log_weights, means, sigmas), _ = _evaluate(structure, params, Block(*block))
    mean, aleatoric, epistemic = kernels.moments(jnp.exp(log_weights), means, sigmas)
    return jnp.stack([mean, jnp.sqrt(aleatoric + epistemic)])


@partial(jax.jit, static_argnums=0)
def summary_and_flags(structure: Structure, params: Params, *block: jax.Array) -> tuple:
    """The quantiles, the mean, and the total, aleatoric and epistemic standard deviations, as rows."""
    (log_weights, means, sigmas), flags = _evaluate(structure, params, Block(*block))
    weights = jnp.exp(log_weights)
    mean, aleatoric, epistemic = kernels.moments(weights, means, sigmas)
    spreads = jnp.sqrt(jnp.stack([aleatoric + epistemic, aleatoric, epistemic]))
    quantiles = kernels.quantiles(weights, means, sigmas, _LEVELS, _NORMAL_SCORES)
    return jnp.concatenate([quantiles, mean[None], spreads]), flags
