"""Pytrees as a few flat arrays. A jitted call pays microseconds for each array, however small."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsafe.core.structs import PyTree, float_dtype

# Copying more entries than this costs more than passing another array.
_LARGEST_SHARED = 2_048
_STRUCT_CODES = {"f4": "f", "i4": "i", "u4": "I", "f8": "d", "i8": "q", "u8": "Q"}


class _Slot(NamedTuple):
    leaf: int
    span: slice
    shape: tuple[int, ...]
    dtype: np.dtype
    #: The type of a word's width in which its entries travel.
    carrier: np.dtype


class Packing:
    """The small leaves share the first array, a word for each entry. The others follow it."""

    def __init__(self, example: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        self._signatures = [(leaf.shape, leaf.dtype) for leaf in leaves]
        self.word = np.dtype(f"i{float_dtype().itemsize}")
        self._shared: list[_Slot] = []
        self._separate: list[int] = []
        # JAX looks for NaNs and infinities only in arrays of floats.
        is_debugging = any(jax.config.values[f"jax_debug_{x}"] for x in ("nans", "infs"))
        kinds, filled = set("iub" if is_debugging else "fiub"), 0
        for number, (shape, dtype) in enumerate(self._signatures):
            size, kind = math.prod(shape), getattr(dtype, "kind", "")
            if 0 < size <= _LARGEST_SHARED and kind in kinds:
                carrier = np.dtype(f"{kind.replace('b', 'u')}{self.word.itemsize}")
                self._shared.append(
                    _Slot(number, slice(filled, filled + size), shape, dtype, carrier)
                )
                filled += size
            else:
                self._separate.append(number)
        #: The length of the first array.
        self.words = filled

    def pack(self, tree: PyTree, library: Any = jnp) -> list[jax.Array]:
        """`library` is `jax.numpy`, or NumPy for a tree on the host."""
        leaves = jax.tree.leaves(tree)
        words = [
            leaves[slot.leaf].ravel().astype(slot.carrier).view(self.word) for slot in self._shared
        ]
        shared = library.concatenate([library.zeros(0, self.word), *words])
        return [shared, *(leaves[at].astype(self._signatures[at][1]) for at in self._separate)]

    def unpack(self, buffers: Sequence[Any]) -> PyTree:
        """The tree again, of JAX or of NumPy arrays."""
        words, *others = buffers
        leaves = dict(zip(self._separate, others, strict=True))
        for at, span, shape, dtype, carrier in self._shared:
            leaves[at] = words[span].view(carrier).reshape(shape).astype(dtype)
        return jax.tree.unflatten(self._structure, [leaves[at] for at in range(len(leaves))])

    def fetch(self, buffers: Sequence[Any]) -> PyTree:
        """The tree on the host, in writable copies."""
        return self.unpack([np.asarray(buffers[0]), *map(np.array, buffers[1:])])

    def lane_reader(self, words: np.ndarray) -> Callable[[], PyTree] | None:
        """A quick `only_lane(fetch([words]))` of whatever `words` then holds, if that is all."""
        if self._separate:
            return None
        layout, arrays = "<", []
        for at, span, shape, dtype, carrier in self._shared:
            code = "?" if dtype.kind == "b" else _STRUCT_CODES[carrier.str[1:]]
            if len(shape) > 1:
                code = "0s"  # Holds the place of the array.
                arrays.append((at, words[span].view(carrier).reshape(shape[1:]), dtype))
            layout += f"{code}{words[span].nbytes - struct.calcsize('<' + code)}x"
        numbers, memory = struct.Struct(layout).unpack, words.data
        unflatten = partial(jax.tree_util.tree_unflatten, self._structure)

        def read() -> PyTree:
            leaves = list(numbers(memory))
            for at, view, dtype in arrays:
                leaves[at] = view.astype(dtype)
            return unflatten(leaves)

        return read


def only_lane(tree: PyTree) -> PyTree:
    """Leaves of one row without that axis, and with Python numbers for scalars."""
    return jax.tree.map(lambda rows: rows.item() if rows.ndim == 1 else rows[0], tree)
