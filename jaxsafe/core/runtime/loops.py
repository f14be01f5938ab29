"""Loops in two forms, of which lowering keeps the one that suits the platform.

A CPU pays for arithmetic, so it asks at every step whether work can be skipped. An accelerator
pays for launching each kernel, and far more for a question, which has to wait for the host. So it
asks nothing, and takes several steps in each round of a loop, where their kernels fuse.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params
from jaxtyping import Array, Bool

from jaxsafe.core.structs import PyTree

T = TypeVar("T")

#: An accelerator takes this many steps before it asks whether every episode has ended.
STEPS_BETWEEN_WAITS = 64
# Compile time grows with the operations in a round, and long steps gain least from sharing one.
_WIDTHS, _MOST_OPERATIONS = (8, 4), 7_000
_SHORT_WIDTH = 16


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Both forms are traced, so jit what they share. They must give the same result."""
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)


def once_if(needed: Bool[Array, ""], update: Callable[[T], T], value: T) -> T:
    """`update(value)` if `needed`. Unlike `lax.cond`, it is still skipped under an outer vmap."""
    return jax.lax.while_loop(
        lambda loop: loop[0], lambda loop: (jnp.bool_(False), update(loop[1])), (needed, value)
    )[1]


def short_scan(
    step: Callable[[T, Any], tuple[T, Any]], carry: T, rows: PyTree, *, reverse: bool = False
) -> tuple[T, Any]:
    """`lax.scan` of a cheap step, which an accelerator takes many times in one round."""
    scan = partial(jax.lax.scan, step, reverse=reverse)
    return by_platform(carry, rows, cpu=scan, accelerator=partial(scan, unroll=_SHORT_WIDTH))


def unrolled(
    step: Callable[[T, Array], tuple[T, PyTree]], carry: T, length: int, record: PyTree = None
) -> tuple[T, PyTree]:
    """The accelerator's `lax.scan` over step numbers, which writes its rows into `record`.

    `scan`'s own `unroll` would copy the whole record to append the steps that are left over.
    """
    step = jax.jit(step)
    operations = _operations(step.trace(carry, jnp.uint32(0)).jaxpr.jaxpr)
    width = min(next((n for n in _WIDTHS if n * operations <= _MOST_OPERATIONS), 1), length)

    def one_round(width: int, loop: tuple[T, PyTree], first: Array) -> tuple[Any, None]:
        numbers = first + jnp.arange(width, dtype=jnp.uint32)
        carry, rows = jax.lax.scan(step, loop[0], numbers, unroll=True)
        write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=first, axis=0)
        return (carry, jax.tree.map(write, loop[1], rows)), None

    loop, whole = (carry, record), length - length % width
    for first, end, stride in ((0, whole, width), (whole, length, 1)):
        if first < end:
            firsts = jnp.arange(first, end, stride, dtype=jnp.uint32)
            loop = jax.lax.scan(partial(one_round, stride), loop, firsts)[0]
    return loop


def _operations(jaxpr: Jaxpr) -> int:
    """Of a branch, only the longest side counts."""
    return sum(
        1 + max(map(_operations, jaxprs_in_params(equation.params)), default=0)
        for equation in jaxpr.eqns
    )


def repeat_while(
    is_running: Callable[[T, Array], Bool[Array, ""]],
    step: Callable[[T, Array], T],
    carry: T,
    most_steps: int | None = None,
    *,
    unroll: bool = True,
) -> T:
    """`carry = step(carry, number)` for the numbers from 0, while `is_running(carry, number)`.

    An accelerator goes on past the end, so a step must change nothing that matters by then. It
    never waits for the host if it knows that the end comes within `most_steps`.
    """
    step = jax.jit(step)

    def asking_after(steps: int, advance: Callable[[T, Array], T], carry: T) -> T:
        return jax.lax.while_loop(
            lambda loop: is_running(*loop),
            lambda loop: (advance(*loop), loop[1] + steps),
            (carry, jnp.uint32(0)),
        )[0]

    def stretch(steps: int, carry: T, first: Array | int = 0) -> T:
        if not unroll:
            return jax.lax.fori_loop(0, steps, lambda n, x: step(x, jnp.uint32(first + n)), carry)
        return unrolled(lambda carry, number: (step(carry, first + number), None), carry, steps)[0]

    accelerator = partial(asking_after, STEPS_BETWEEN_WAITS, partial(stretch, STEPS_BETWEEN_WAITS))
    if most_steps is not None:
        accelerator = partial(stretch, most_steps)
    return by_platform(carry, cpu=partial(asking_after, 1, step), accelerator=accelerator)
