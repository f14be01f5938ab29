"""The Gymnasium adapters, timed as the yardstick is: sampled actions, resets included."""

from dataclasses import replace

import gymnasium
import workloads
from timing import Workload


def single(env_id: str) -> Workload:
    workload = workloads.gymnasium_single(f"jaxsafe/{env_id}")
    return replace(
        workload, library="jaxsafe", task=env_id, variant="gymnasium.make", is_jitted=True
    )


def vector(env_id: str, lanes: int) -> Workload:
    """A whole episode in each call, so that every call has its share of resets."""
    env = gymnasium.make_vec(f"jaxsafe/{env_id}", lanes)
    steps = int(env.params.max_steps_in_episode)  # type: ignore[attr-defined]
    env.reset(seed=0)

    def run() -> None:
        for _ in range(steps + 1):  # The last one resets, and is not counted.
            env.step(env.action_space.sample())

    return Workload(
        "jaxsafe", env_id, "gymnasium.make_vec", lanes, lanes * steps, run, is_jitted=True
    )
