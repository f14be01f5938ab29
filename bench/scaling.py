"""How a step's time and memory grow on an instance ten times the bundled size."""

from collections.abc import Iterator

import jax
from programs import Rollout
from suite import Row
from targets import LANES, OPERATIONS
from timing import Workload, interleave, ratio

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
            "memory": large.program.peak_bytes / small.program.peak_bytes,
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
        policy = jaxsafe.random_policy(env, params)
        run = Rollout(env, params, policy, LANES, ROLLOUT_STEPS)
        self.program = run.jitted
        steps = LANES * ROLLOUT_STEPS
        self.workload = Workload(
            "jaxsafe", env_id, f"size {size}", LANES, steps, run, is_jitted=True
        )
        state = jax.eval_shape(env.reset, jax.random.key(0), params)[1]
        self.entries = env.num_actions + sum(leaf.size for leaf in jax.tree.leaves(state))
