"""Keeping XLA from computing a value many times over."""

from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def materialised(tree: T) -> T:
    """`tree` with every value unchanged, but computed once and held in memory.

    On a CPU, XLA copies a chain of cheap operations into each kernel that needs its result, and
    drops `optimization_barrier` before it does so. It does not copy a division, so this divides
    by a one that it cannot see through.
    """
    return jax.tree.map(lambda leaf: leaf / jnp.where(jnp.isnan(leaf), leaf, 1), tree)
