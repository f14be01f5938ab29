"""Cheap random draws, from a counter and the key mixed by MurmurHash3's finaliser.

They are here for speed alone. On a CPU, each `jax.random` call runs a Threefry loop that fuses with
nothing, which is a large share of a cheap step, and its other key types would change the
environments' own draws too. These are a few integer operations that fuse into the step.
`python bench/run.py --only draws` measures the gain, and tests/core/test_draws.py the quality.

They serve random play, faults, exploration noise and minibatches. Environments use `jax.random`.
XLA repeats the hash in each kernel that reads a draw, so one with many readers can lose the gain.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jaxsafe.core.structs import as_float


def _bits(key: PRNGKeyArray, first: int, count: int) -> UInt32[Array, " count"]:
    mixed = (jnp.arange(count, dtype=jnp.uint32) + np.uint32(first)) * np.uint32(0x9E3779B9)
    for word in jax.random.key_data(key):
        mixed ^= word
        mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x85EBCA6B)
        mixed = (mixed ^ (mixed >> 13)) * np.uint32(0xC2B2AE35)
        mixed ^= mixed >> 16
    return mixed


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """In [0, 1)."""
    whole = (_bits(key, 1, math.prod(shape)) >> 8).astype(jnp.int32)
    return as_float(whole.reshape(shape)) / 2**24


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Standard normal, out to 5.4."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform(key, shape) - (1 - 2**-24))


def permutation(key: PRNGKeyArray, count: int) -> Int[Array, " count"]:
    """Each index rides in the low bits of its draw: XLA sorts one array far faster than a pair.

    Equal draws stay in the order of their indices. That only orders neighbours, so it is good for
    dividing rows into minibatches.
    """
    if count > 2**16:  # Too few bits would be left for the draw.
        return jax.random.permutation(key, count)
    low = np.uint32(2 ** (count - 1).bit_length() - 1)
    tagged = _bits(key, 1, count) & ~low | jnp.arange(count, dtype=jnp.uint32)
    return (jnp.sort(tagged, stable=False) & low).astype(jnp.int32)


def side_key(key: PRNGKeyArray, stream: int) -> PRNGKeyArray:
    """A key that is unrelated to `key`'s own draws, and to its other streams."""
    words = len(jax.random.key_data(key))
    bits = _bits(key, 2**32 - words * (stream + 1), words)
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(key))
