"""Running compiled functions on any number of rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hifrac.models.cache import keep_compiled_code
from hifrac.threads import in_threads

BLOCK_ROWS = 2048


def in_blocks(function: Callable[..., Any], *arrays: np.ndarray, block_rows: int = BLOCK_ROWS) -> Any:
    """Apply a jitted function along the last axis of its arguments and results, and return NumPy arrays.

    Every call sees one shape, so nothing recompiles and no result depends on the number of rows.
    """
    keep_compiled_code()
    n_rows, double_precision = arrays[0].shape[-1], jax.enable_x64.value

    def one_block(start: int) -> Any:
        block = [array[..., start : start + block_rows] for array in arrays]
        used = block[0].shape[-1]
        if used < block_rows:
            filler = [np.full((*a.shape[:-1], block_rows - used), np.nan, a.dtype) for a in block]
            block = [np.concatenate(pair, axis=-1) for pair in zip(block, filler, strict=True)]
        with jax.enable_x64(double_precision):  # The setting is per thread.
            return jax.tree.map(lambda result: np.asarray(result)[..., :used], function(*block))

    return joined_results(one_block, range(0, n_rows or 1, block_rows))


def joined_results(function: Callable[[int], Any], starts: range) -> Any:
    """Along their last axis. The first call runs alone, so that only one thread compiles."""
    results = [function(starts[0]), *in_threads(function, starts[1:])]
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *results)
