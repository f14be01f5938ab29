"""Compiled programs that are timed, and what XLA knows of their memory and work."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import jaxsafe
from jaxsafe.core.policy import as_policy
from jaxsafe.core.rollout import FIELDS

_PROBE_BYTES = 2**28


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Program:
    """Each call is `advance(constants, last)`, on the result of the call before.

    All of `last` is given up to hold the new result. Without a `first` result to begin from,
    `last` is always None.
    """

    def __init__(
        self,
        advance: Callable[[Any, Any], Any],
        constants: Any,
        first: Callable[[], Any] | None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.advance, self.constants, self._first = advance, constants, first
        self._options = options
        self._compiled: Any = None
        self._last: Any = None

    def compile(self) -> float:
        """The seconds that tracing and compiling take."""
        self._last = self._first and self._first()
        jax.clear_caches()  # `first`, or a like program before this one, has done part of the work.
        started = time.perf_counter()
        jitted = jax.jit(
            self.advance, donate_argnums=1, keep_unused=True, compiler_options=self._options
        )
        self._compiled = jitted.lower(self.constants, self._last).compile()
        return time.perf_counter() - started

    @property
    def compiled(self) -> Any:
        if self._compiled is None:
            self.compile()
        return self._compiled

    def __call__(self) -> Any:
        result = self.compiled(self.constants, self._last)
        self._last = self._first and result
        return result

    @property
    def peak_bytes(self) -> int:
        """What XLA allots for arguments, scratch space and results, counting shared arrays once."""
        memory = self.compiled.memory_analysis()
        held = memory.argument_size_in_bytes + memory.output_size_in_bytes
        return held + memory.temp_size_in_bytes - memory.alias_size_in_bytes

    @property
    def output_bytes(self) -> int:
        return self.compiled.memory_analysis().output_size_in_bytes

    @property
    def flops(self) -> float:
        """XLA counts the body of a loop once."""
        return self.compiled.cost_analysis()["flops"]


class Rollout:
    """The plain call of `jaxsafe.rollout`: from Python, with new starts and a new record."""

    def __init__(
        self, env: Any, params: Any, policy: Any, lanes: int, steps: int, keep: Any = FIELDS
    ) -> None:
        self._env, self._lanes, self._steps = env, lanes, steps
        self._constants = params, as_policy(policy), jax.random.key(0)
        self._play = functools.partial(
            jaxsafe.rollout, env, num_envs=lanes, num_steps=steps, keep=keep
        )
        #: The same call inside a `jit` of the user's, of which XLA tells the memory and the work.
        self.jitted = Program(lambda constants, _: self._play(*constants), self._constants, None)

    def __call__(self) -> jaxsafe.Trajectory:
        return self._play(*self._constants)

    @functools.cached_property
    def _shapes(self) -> jaxsafe.Trajectory:
        return jax.eval_shape(self._play, *self._constants)

    @property
    def record_bytes(self) -> int:
        """What each step of a lane has to write to memory."""
        return _bytes(self._shapes.replace(carry=None)) // self._shapes.reward.size

    @property
    def state_bytes(self) -> int:
        """What each step of a lane reads and rewrites, which a CPU may keep in its cache."""
        return _bytes(self._shapes.carry) // self._lanes

    def expected_bytes(self) -> int:
        """What a call returns if it keeps every output of every step, by a bare step's shapes."""
        step, arguments = self._bare_step()
        (obs, _, *outputs), cost = step.eval_shape(*arguments)
        return self._steps * _bytes((obs, arguments[-1], outputs, cost)) + _bytes(
            self._shapes.carry
        )

    def bare_flops(self) -> float:
        """Of one step of all lanes, compiled alone with every output that a rollout keeps."""
        step, arguments = self._bare_step()
        return step.lower(*arguments).compile().cost_analysis()["flops"]

    def _bare_step(self) -> tuple[Any, tuple[Any, ...]]:
        def step(params: Any, key: jax.Array, state: Any, action: Any) -> Any:
            *outputs, info = self._env.step_env(key, state, action, params)
            return outputs, info["cost"]

        params, _, key = self._constants
        actions = jax.tree.map(lambda rows: rows.update(shape=rows.shape[1:]), self._shapes.action)
        batch = jax.random.split(key, self._lanes), self._shapes.carry.state, actions
        return jax.jit(jax.vmap(step, (None, 0, 0, 0))), (params, *batch)


@functools.cache
def bandwidth(on_cpu: bool) -> float:
    """Bytes a second at which one pass overwrites an array too large for any cache."""
    clock = time.process_time if on_cpu else time.perf_counter
    first = functools.partial(jnp.zeros, _PROBE_BYTES // 4, jnp.float32)
    program = Program(lambda value, last: jnp.full_like(last, value), 1.0, first)
    seconds = []
    for _ in range(8):
        started = clock()
        jax.block_until_ready(program())
        seconds.append(clock() - started)
    return _PROBE_BYTES / min(seconds)
