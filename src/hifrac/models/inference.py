"""The compiled path from features to a calibrated mixture and its summary."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.galaxies.features import READABLE_FEATURES, SCALE_FEATURES
from hifrac.galaxies.flags import Flag
from hifrac.models import kernels
from hifrac.models.cache import keep_compiled_code
from hifrac.models.compiled import joined_results
from hifrac.models.file import Calibration, ModelFile, floor_at
from hifrac.models.network import Network, Params
from hifrac.models.scaling import Scaling
from hifrac.tables.new_columns import QUANTILES

# No galaxy is known with more HI than about 10^11.2 M☉. Each component keeps two widths below this.
CEILING_LOG_MHI = 11.25
WIDEST_SIGMA_DEX = 1.2
# Past the range of the training data, in each feature's standard deviations, rows widen and then are flagged.
RANGE_MARGIN_SIGMAS, RANGE_WIDENING_DEX = 0.25, 0.7
# A call takes many rows, to spare Python, and works on few at a time, to stay in the processor's cache.
CALL_ROWS, SLICE_ROWS = 16_384, 512
ALIGNMENT_BYTES = 64
_LEVELS = np.array(list(QUANTILES.values()), np.float32)[:, None]
_PROBITS = np.array([NormalDist().inv_cdf(level) for level in QUANTILES.values()], np.float32)[:, None]


@dataclass(frozen=True)
class Structure:
    """What compiled code depends on: all of a model but its weights."""

    network: Network
    scaling: Scaling
    calibration: Calibration
    detection_floor: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, file: ModelFile) -> "Structure":
        return cls(file.network, file.scaling, file.calibration, file.detection_floor)


class Block(NamedTuple):
    """Galaxies as the compiled functions take them."""

    values: Any
    errors: Any
    shift_dex: Any
    added_err_dex: Any
    log_mstar: Any


class MassSummary(NamedTuple):
    """Of log10 M_HI. `quantiles` has a row for each of QUANTILES."""

    quantiles: Any
    mean: Any
    aleatoric_variance: Any
    epistemic_variance: Any


Kernel = Callable[[Structure, Params, Block], Any]


def _from_scale_error(names: tuple[str, ...], block: Block) -> Any:
    """The scatter that the better of a row's luminosity and stellar mass passes on.

    The network alone would fall back on the typical galaxy, which can narrow the interval.
    """
    passed_on = [
        jnp.where(jnp.isnan(values), jnp.nan, READABLE_FEATURES[name].mass_dex_per_error * errors)
        for name, values, errors in zip(names, block.values, block.errors, strict=True)
        if name in SCALE_FEATURES
    ]
    return reduce(jnp.fmin, passed_on, jnp.float32(WIDEST_SIGMA_DEX)) if passed_on else 0


def components_and_flags(structure: Structure, params: Params, block: Block) -> tuple[kernels.Components, jax.Array]:
    network, scaling, calibration = structure.network, structure.scaling, structure.calibration
    inputs = scaling.inputs(block.values, block.errors)
    with jax.default_matmul_precision("float32"):  # A GPU would otherwise round to ten bits.
        components = network.prediction_pass(params, inputs)
        unlike_training = network.outside_domain(params, inputs)
    low, high, scale = (np.array(part, np.float32)[:, None] for part in (scaling.low, scaling.high, scaling.scale))
    beyond = (jnp.maximum(low - block.values, block.values - high) - 3 * block.errors) / scale
    past_range = jnp.where(beyond > 0, beyond, 0).sum(axis=0)
    widening = RANGE_WIDENING_DEX * past_range / (1 + past_range)
    spreads = widening, block.added_err_dex, _from_scale_error(scaling.names, block)
    # As a reduction, XLA works this out once a galaxy, and not again for each component.
    added_variance = (jnp.stack(jnp.broadcast_arrays(*spreads)) ** 2).sum(axis=0)
    log_weights, means, sigmas = calibration.applied_to(components)
    sigmas = jnp.minimum(jnp.sqrt(sigmas**2 + added_variance), WIDEST_SIGMA_DEX)
    means = jnp.minimum(means + block.shift_dex, CEILING_LOG_MHI - 2 * sigmas)

    outside = (past_range > RANGE_MARGIN_SIGMAS) | unlike_training
    log_floor = floor_at(structure.detection_floor, block.log_mstar)
    unseen = jnp.exp(log_weights) * (1 + jax.lax.erf((log_floor - means) / (math.sqrt(2) * sigmas))) / 2
    unseen_share = unseen.sum(axis=(0, 1)) / len(unseen)
    raised = {
        Flag.OUT_OF_DOMAIN: outside,
        Flag.BELOW_LIMITS: unseen_share > 0.5,
        Flag.TAIL_BELOW_LIMITS: (unseen_share > 0.16) & (unseen_share <= 0.5),
    }
    flags = reduce(jnp.bitwise_or, (jnp.where(rows, np.uint32(flag), 0) for flag, rows in raised.items()))
    return kernels.Components(log_weights, means, sigmas), flags


def mean_and_std(structure: Structure, params: Params, block: Block) -> jax.Array:
    (log_weights, means, sigmas), _ = components_and_flags(structure, params, block)
    mean, aleatoric, epistemic = kernels.moments(jnp.exp(log_weights), means, sigmas)
    return jnp.stack([mean, jnp.sqrt(aleatoric + epistemic)])


def summary_and_flags(structure: Structure, params: Params, block: Block) -> tuple[MassSummary, jax.Array]:
    (log_weights, means, sigmas), flags = components_and_flags(structure, params, block)
    weights = jnp.exp(log_weights)
    mean, aleatoric, epistemic = kernels.moments(weights, means, sigmas)
    quantiles = kernels.quantiles(weights, means, sigmas, _LEVELS, _PROBITS)
    return MassSummary(quantiles, mean, aleatoric, epistemic), flags


@partial(jax.jit, static_argnums=(0, 1), compiler_options={"xla_cpu_prefer_vector_width": 512})
def _sweep(kernel: Kernel, structure: Structure, params: Params, packed: jax.Array, n_slices: jax.Array) -> Any:
    """Apply the kernel a slice at a time to a `Block`'s arrays, stacked."""
    n_features = len(structure.scaling.names)

    def one_slice(index: jax.Array) -> Any:
        part = jax.lax.dynamic_slice_in_dim(packed, index * SLICE_ROWS, SLICE_ROWS, -1)
        return compiled_once(params, Block(part[:n_features], part[n_features:-3], *part[-3:]))

    def advance(index: jax.Array, results: Any) -> Any:
        place = partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * SLICE_ROWS, axis=-1)
        return jax.tree.map(place, results, one_slice(index))

    compiled_once = jax.jit(partial(kernel, structure))
    empty = jax.tree.map(lambda s: jnp.zeros((*s.shape[:-1], CALL_ROWS), s.dtype), jax.eval_shape(one_slice, 0))
    return jax.lax.fori_loop(0, n_slices, advance, empty)


class _Workspace(threading.local):
    """One thread's input to `_sweep`. JAX reads an aligned array in place, and reusing it spares the page faults."""

    packed = np.empty((0, CALL_ROWS), np.float32)

    def of(self, n_arrays: int) -> np.ndarray:
        if len(self.packed) != n_arrays:
            n_bytes = n_arrays * CALL_ROWS * 4
            raw = np.empty(n_bytes + ALIGNMENT_BYTES, np.uint8)
            self.packed = raw[-raw.ctypes.data % ALIGNMENT_BYTES :][:n_bytes].view(np.float32).reshape(n_arrays, -1)
        return self.packed


_workspace = _Workspace()


def run(kernel: Kernel, structure: Structure, params: Params, galaxies: Block) -> Any:
    """One of this module's kernels, for any number of galaxies. Every call has one shape, so nothing recompiles.

    The block's `values` and `errors` are sequences of arrays, and any array may be a single number.
    """
    keep_compiled_code()
    arrays, n_rows = [*galaxies.values, *galaxies.errors, *galaxies[2:]], len(galaxies.log_mstar)

    def one_call(start: int) -> Any:
        packed, used = _workspace.of(len(arrays)), min(CALL_ROWS, n_rows - start)
        n_slices = -(-used // SLICE_ROWS)
        for row, array in zip(packed[:, :used], arrays, strict=True):
            row[:] = array[start : start + used] if np.ndim(array) else array
        packed[:, used : n_slices * SLICE_ROWS] = np.nan
        with jax.enable_x64(False):
            results = _sweep(kernel, structure, params, packed, np.int32(n_slices))
        return jax.tree.map(lambda result: np.asarray(result)[..., :used], results)

    return joined_results(one_call, range(0, n_rows or 1, CALL_ROWS))
