"""Pytrees as a few flat arrays. A jitted call pays microseconds for each array, however small."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsafe.core.structs import PyTree, float_dtype

# Copying more entries than this costs more than passing another array.
_LARGEST_SHARED = 2_048
# XLA keeps a program's kernels on one thread if no array has over 512 bytes. Sharing out those of
# a single lane makes its step three times as slow, so small leaves never fill an array past this.
_SMALL = 128


class _Place(NamedTuple):
    buffer: int
    span: slice
    shape: tuple[int, ...]
    dtype: Any
    carrier: Any


class Packing:
    """Small leaves of one type share arrays. Flags travel as floats, and keys as integers."""

    def __init__(self, example: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        latest: dict[Any, int] = {}  # The buffer that each group is filling.
        filled: list[int] = []
        carriers = {"bool": float_dtype(), "uint32": np.dtype(np.int32)}
        self._places = []
        for number, leaf in enumerate(leaves):
            size = math.prod(leaf.shape)
            is_shared = size <= _LARGEST_SHARED
            carrier = carriers.get(str(leaf.dtype), leaf.dtype) if is_shared else leaf.dtype
            group = str(carrier) if is_shared else number
            if group not in latest or size <= _SMALL < filled[latest[group]] + size:
                latest[group] = len(filled)
                filled.append(0)
            buffer = latest[group]
            start = filled[buffer]
            filled[buffer] += size
            span = slice(start, start + size)
            self._places.append(_Place(buffer, span, leaf.shape, leaf.dtype, carrier))
        self._count = len(filled)

    def blank(self) -> list[jax.Array]:
        zeros = [jnp.zeros(place.shape, place.dtype) for place in self._places]
        return self.pack(zeros)

    def pack(self, tree: PyTree, library: Any = jnp) -> list[jax.Array]:
        """`library` is `jax.numpy`, or NumPy for a tree on the host."""
        parts: list[list[jax.Array]] = [[] for _ in range(self._count)]
        for place, leaf in zip(self._places, jax.tree.leaves(tree), strict=True):
            parts[place.buffer].append(leaf.ravel().astype(place.carrier))
        return [library.concatenate(members) for members in parts]

    def unpack(self, buffers: Sequence[Any]) -> PyTree:
        """The tree again, of JAX or of NumPy arrays. NumPy's are writable copies."""
        return jax.tree.unflatten(
            self._structure,
            [
                buffers[at][span].reshape(shape).astype(dtype)
                for at, span, shape, dtype, _ in self._places
            ],
        )

    def fetch(self, buffers: Sequence[jax.Array]) -> PyTree:
        """The tree on the host."""
        return self.unpack([np.asarray(buffer) for buffer in buffers])
