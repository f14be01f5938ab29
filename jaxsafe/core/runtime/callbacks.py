"""Calling a user's Python from inside a compiled program, once for all lanes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from jaxsafe.core.structs import PyTree

# What host functions have raised, for each program that is being waited for.
_waiting: dict[object, list[BaseException]] = {}


class HostFunction:
    """A function of NumPy batches, called as if for one lane. `vmap`s around it make one batch.

    It runs anew at each call, so what it reads is not compiled in, and no snapshot looks into it.
    """

    def __init__(self, function: Callable[..., PyTree]) -> None:
        self.function = function

    def __call__(self, shapes: PyTree, *arguments: PyTree) -> PyTree:
        """`function(shapes, *arguments)` must return arrays of `shapes`, with a lane axis."""

        def batched(marker: Any, *given: PyTree) -> PyTree:
            axes = np.shape(marker)
            # Copies, which the function may write to.
            rows = jax.tree.map(
                lambda x: np.array(x).reshape(np.size(marker), *x.shape[len(axes) :]), given
            )
            try:
                results = self.function(shapes, *rows)
            except BaseException as error:
                for errors in list(_waiting.values()):
                    errors.append(error)
                raise
            return jax.tree.map(lambda x: x.reshape(axes + x.shape[1:]), results)

        arguments = jax.lax.stop_gradient(arguments)
        return jax.pure_callback(batched, shapes, False, *arguments, vmap_method="broadcast_all")


@contextmanager
def original_errors() -> Iterator[None]:
    """Raise a host function's own error, which JAX would log and then report as one of XLA's."""
    errors: list[BaseException] = []
    logger = logging.getLogger("jax._src.callback")

    def is_new(record: logging.LogRecord) -> bool:
        return not errors

    _waiting[is_new] = errors
    logger.addFilter(is_new)
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError):
        if not errors:
            raise
        raise errors[0] from errors[0].__cause__
    finally:
        logger.removeFilter(is_new)
        del _waiting[is_new]


def to_numpy(value: Any) -> np.ndarray:
    """An array of any library. A PyTorch tensor may be on a GPU, or hold a gradient."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    return np.asarray(value)
