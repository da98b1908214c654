"""Random numbers for dropout and weight noise, from a hash of each element's position.

They cost a few integer operations that fuse into the layer around them, where `jax.random` would take as long
as the layer itself on a CPU. A saved network's passes also stay the same in every version of JAX.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np


def _scrambled(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def random_bits(seed: jax.Array, stream: int, shape: tuple[int, ...]) -> jax.Array:
    """Uniform uint32 values, for a uint32 `seed`. Each `stream` is a separate sequence."""
    start = _scrambled(seed + np.uint32((stream + 1) * 0x9E3779B9 % 2**32))
    return _scrambled(start + jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def kept_units(seed: jax.Array, stream: int, shape: tuple[int, ...], dropout: float) -> jax.Array:
    """True with probability 1 − `dropout`."""
    return random_bits(seed, stream, shape) >= np.uint32(dropout * 2**32)


def standard_normal(seed: jax.Array, stream: int, shape: tuple[int, ...]) -> jax.Array:
    odd_numbers = (random_bits(seed, stream, shape).astype(jnp.int32) >> 8) | 1
    return math.sqrt(2) * jax.lax.erf_inv(odd_numbers.astype(jnp.float32) / 2**23)
