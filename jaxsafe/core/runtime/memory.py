"""Memory for large records on a CPU.

Linux hands out new memory in pages of 4 kB, and taking them costs ten times as much as filling
them. NumPy therefore asks for huge pages for a large array. XLA does not, so this does it for XLA.
"""

import ctypes
import math
import mmap
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

#: An array of fewer numbers gains nothing.
LEAST_ENTRIES = 2**20


def reserve(shape: tuple[int, ...], dtype: Any, device: jax.Device) -> jax.Array | None:
    """A CPU array of arbitrary content, to donate to a program that overwrites all of it.

    None where XLA's own allocation is as good.
    """
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return None
    if not isinstance(dtype, np.dtype) or math.prod(shape) < LEAST_ENTRIES:
        return None
    with jax.default_device(device), jax.debug_nans(False), jax.debug_infs(False):
        # Asking for the address would wait too, but holding the GIL that the callback needs.
        array = _unwritten(shape, dtype).block_until_ready()
    address = array.unsafe_buffer_pointer()
    page = address - address % mmap.PAGESIZE
    # It is only advice: where the kernel declines it, the pages are small ones.
    ctypes.CDLL(None).madvise(
        ctypes.c_void_p(page), ctypes.c_size_t(address + array.nbytes - page), mmap.MADV_HUGEPAGE
    )
    return array


@partial(jax.jit, static_argnums=(0, 1))
def _unwritten(shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
    """`jnp.empty` writes zeros. The result of a callback that does nothing stays untouched."""
    return buffer_callback(lambda context, result: None, jax.ShapeDtypeStruct(shape, dtype))()
