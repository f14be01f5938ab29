"""How a step's time and memory grow on an instance ten times the bundled size."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
from suite import OPERATIONS, OPERATIONS_LANES, Row
from timing import Workload, interleave, ratio
from workloads import streaming

import jaxsafe

FACTOR = 10
ROLLOUT_STEPS = 32


def rows(on_cpu: bool) -> Iterator[Row]:
    """The target: time and memory grow no faster than the entries of the state and action."""
    for env_id, problem in OPERATIONS.items():
        small, large = (_Instance(env_id, size) for size in (problem.size, FACTOR * problem.size))
        interleave([small.workload, large.workload], rounds=5, seconds=0.3)
        growth = {
            "entries": large.entries / small.entries,
            "time": ratio(small.workload, large.workload, on_cpu),
            "memory": large.bytes / small.bytes,
        }
        yield {
            "task": env_id,
            **growth,
            "compile_seconds": large.workload.compile_seconds,
            "met": max(growth["time"], growth["memory"]) <= growth["entries"] if on_cpu else None,
        }


class _Instance:
    def __init__(self, env_id: str, size: int) -> None:
        config = jaxsafe.generate(env_id, size=size)
        env, params = jaxsafe.make(env_id, config, rules="corrected")
        sizes: dict[str, Any] = {"num_envs": OPERATIONS_LANES, "num_steps": ROLLOUT_STEPS}
        self._rollout = jax.jit(partial(jaxsafe.rollout, env, **sizes))
        self._arguments = (params, jaxsafe.random_policy(env, params), jax.random.key(0))
        run = streaming(env, *self._arguments[:2], OPERATIONS_LANES, ROLLOUT_STEPS, reuse=True)
        steps = OPERATIONS_LANES * ROLLOUT_STEPS
        self.workload = Workload("jaxsafe", env_id, f"size {size}", OPERATIONS_LANES, steps, run)
        state = jax.eval_shape(env.reset, jax.random.key(0), params)[1]
        self.entries = env.num_actions + sum(leaf.size for leaf in jax.tree.leaves(state))

    @property
    def bytes(self) -> int:
        """What XLA allots for the rollout's arguments, scratch space and results."""
        memory: Any = self._rollout.lower(*self._arguments).compile().memory_analysis()
        parts = (
            memory.argument_size_in_bytes,
            memory.temp_size_in_bytes,
            memory.output_size_in_bytes,
        )
        return sum(parts)
