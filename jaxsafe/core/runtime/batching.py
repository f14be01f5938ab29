"""A guard against a fault of XLA's CPU compiler.

jaxlib 0.10 gets some sums over outer products wrong when they have a leading axis of 1, such as
`(x[:, None] * x).sum(-1)` of two long rows under a `vmap` of size 1.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.custom_batching import custom_vmap

T = TypeVar("T")


def without_batch_of_one(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, which a `vmap` of size 1 round it calls with no batch axis.

    `function` must not close over a traced value.
    """
    # Both the plain call and the mapped one trace it, and `jit` lets them share that work.
    return _guarded(jax.jit(lambda *given: function(*given)))(*arguments)


def _guarded(function: Callable[..., Any]) -> Any:
    guarded = custom_vmap(function)

    @guarded.def_vmap
    def mapped(size: int, is_batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        if size == 1:
            alone = jax.tree.map(lambda has, x: x[0] if has else x, is_batched, list(arguments))
            results = jax.tree.map(lambda x: x[None], guarded(*alone))
        else:
            leaves, structure = jax.tree.flatten(arguments)
            axes = [0 if has else None for has in jax.tree.leaves(is_batched)]
            flat = jax.vmap(lambda *x: function(*jax.tree.unflatten(structure, x)), tuple(axes))
            results = _guarded(flat)(*leaves)  # A further `vmap` may lie outside this one.
        return results, jax.tree.map(lambda _: True, results)

    return guarded
