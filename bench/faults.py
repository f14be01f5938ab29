"""Sweeps over anomalies, and the detectors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from programs import Program
from timing import Workload

import jaxsafe
from jaxsafe import anomalies, detection
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.runtime import draws

TASK = "UC-v0"
KINDS, STRENGTHS, EPISODES = ("noise", "dropout", "calibration", "drift"), 8, 64


def sweep() -> tuple[Workload, Workload]:
    """A stack of faults under `vmap(evaluate)`, and as many nominal episodes."""
    env, params = jaxsafe.make(TASK)
    low, high = box_bounds(env.action_space(params))
    key = jax.random.key(0)
    weights = jax.random.normal(key, (len(env.observation_names), env.num_actions)) / 1_000

    def policy(key: jax.Array, obs: jax.Array) -> jax.Array:
        """It reads every sensor, or `vmap` would play all the faults as one."""
        return low + (high - low) * jax.nn.sigmoid(obs @ weights + draws.uniform(key, low.shape))

    spread = jnp.ones(len(env.observation_names))
    faults = [
        anomalies.standard_fault(kind, spread, env.horizon, strength=(step + 1) / STRENGTHS)
        for kind in KINDS
        for step in range(STRENGTHS)
    ]
    stacked, lanes = anomalies.stack(faults), len(faults) * EPISODES
    faulty_env, faulty = anomalies.inject(env, params, stacked.at(0))

    def swept(stacked: Any, _: Any) -> Any:
        def play(fault: Any) -> Any:
            own = faulty.replace(anomaly=fault)
            return jaxsafe.evaluate(faulty_env, own, policy, key, episodes=EPISODES)

        return jax.vmap(play)(stacked)

    def nominal(params: Any, _: Any) -> Any:
        return jaxsafe.evaluate(env, params, policy, key, episodes=lanes)

    def workload(variant: str, play: Any, constants: Any) -> Workload:
        program = Program(play, constants, None)
        return Workload("jaxsafe", TASK, variant, lanes, lanes * env.horizon, program)

    return workload(f"{len(faults)} faults", swept, stacked), workload("evaluate", nominal, params)


def detectors(names: list[str]) -> Iterator[Workload]:
    """Scoring recorded steps. The length of a fit does not change that, so it is cut short."""
    env, params = jaxsafe.make(TASK)
    policy, episodes = jaxsafe.random_policy(env, params), 256
    data = jaxsafe.record(env, params, policy, jax.random.key(0), {}, episodes=episodes)
    for name in names:
        is_trained = "updates" in detection.DETECTORS[name].settings_model.model_fields
        short: dict[str, Any] = {"updates": 1} if is_trained else {}
        score = partial(detection.fit(name, data, **short).score, data)
        steps = int(data.length.sum())
        yield Workload("jaxsafe", TASK, f"{name} detector", episodes, steps, score, is_jitted=True)
