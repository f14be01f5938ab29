"""What jaxsafe's programs and gymnax's would launch on an H100."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnax
import h100
import jax
import targets
import workloads
from suite import LANDER, ROBOTS, Row

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.anomalies.datasets import RECORDED_INFO
from jaxsafe.core.runtime.devices import release_programs
from jaxsafe.core.runtime.loops import STEPS_BETWEEN_WAITS
from jaxsafe.robustness.monitoring import watch

LANES, STEPS = 16_384, workloads.ROLLOUT_STEPS


class Program(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    #: The steps of one call, or None where it runs until every episode has ended.
    steps: int | None


def _task(env_id: str, is_faulty: bool = False) -> tuple[Any, tuple[Any, ...]]:
    env, params = jaxsafe.make(env_id)
    if is_faulty:
        env, params = anomalies.inject(env, params, anomalies.noise(std=0.1))
    return env, (params, jaxsafe.random_policy(env, params), jax.random.key(0))


def rollout(env_id: str) -> Program:
    env, task = _task(env_id)
    return Program(partial(jaxsafe.rollout, env, num_envs=LANES, num_steps=STEPS), task, STEPS)


def shielded(env_id: str) -> Program:
    env, task = _task(env_id)
    play = partial(jaxsafe.rollout, jaxsafe.shield(env), num_envs=LANES, num_steps=STEPS)
    return Program(play, task, STEPS)


def evaluate(env_id: str) -> Program:
    env, task = _task(env_id)
    return Program(partial(jaxsafe.evaluate, env, episodes=LANES), task, env.fixed_length)


def record(env_id: str) -> Program:
    """What `jaxsafe.record` runs for each anomaly."""
    env, task = _task(env_id, is_faulty=True)
    play = partial(jaxsafe.rollout, env, num_envs=LANES, num_steps=STEPS, info=RECORDED_INFO)
    return Program(play, task, STEPS)


def sweep(env_id: str, alarm: Any = None) -> Program:
    """What an audit runs for each chunk of faults."""
    env, task = _task(env_id, is_faulty=True)
    faults = anomalies.stack([anomalies.noise(std=0.1), anomalies.drift(rate=0.1)] * 32)

    usual = jax.numpy.zeros((STEPS, LANES // 64, len(env.cost_names) + 1))

    def play(faults: Any, alarm: Any, usual: Any, params: Any, policy: Any, key: jax.Array) -> Any:
        def cell(fault: Any) -> Any:
            own = params.replace(anomaly=fault)
            return watch(env, own, policy, alarm, Limits.of(1), key, usual)

        return jax.vmap(cell)(faults)

    return Program(play, (faults, alarm, usual, *task), env.fixed_length)


def update(algo: str, env_id: str) -> Program:
    learner = jaxsafe.make_learner(*jaxsafe.make(env_id), algo)
    state = jax.eval_shape(learner.init, jax.random.key(0))
    return Program(type(learner).update, (learner, state), learner.settings.rollout_steps)


def gymnax_rollout(env_id: str) -> Program:
    """`scan(vmap(step))`, under random actions like ours."""
    env, params = gymnax.make(env_id)

    def act(keys: jax.Array, obs: jax.Array) -> jax.Array:
        return jax.vmap(env.action_space(params).sample)(keys)

    play = partial(workloads.gymnax_loop, env, act, LANES)
    return Program(play, (jax.random.key(0), params), STEPS)


def counts(program: Program) -> Row:
    """Of a program of unknown length, for each round of its loop."""
    started = time.perf_counter()
    whole = h100.count(h100.compiled_text(program.function, *program.arguments))
    steps, kernels, waits = program.steps, whole.kernels, whole.waits
    if steps is None:
        (one_round,) = whole.open_loops
        steps, kernels = STEPS_BETWEEN_WAITS, one_round.kernels
        waits += one_round.waits
    return {
        "steps": steps,
        "kernels": kernels,
        "waits": waits,
        "kernels_per_step": kernels / steps,
        "compile_seconds": time.perf_counter() - started,
    }


def rows(quick: bool) -> Iterator[Row]:
    ids = [*targets.CONTROL, LANDER, "LunarLanderContinuous-v3", *targets.OPERATIONS]
    ids += ROBOTS if find_spec("brax") else ()
    examples = ("UC-v0",) if quick else ("CartPole-v1", "UC-v0")
    chosen: list[tuple[str, str, Callable[[str], Program], float | None]] = []
    for env_id in targets.KERNELS if quick else ids:
        chosen.append((env_id, "rollout", rollout, targets.KERNELS.get(env_id)))
        if env_id in targets.OPERATIONS and not quick:
            chosen.append((env_id, "shielded rollout", shielded, None))
        if env_id in targets.CONTROL:
            chosen.append((env_id, "gymnax's rollout", gymnax_rollout, None))
    for env_id in examples:
        others = () if quick else (evaluate, record, sweep)
        chosen += [(env_id, build.__name__, build, None) for build in others]
        target = targets.UPDATE_KERNELS[env_id]
        chosen.append((env_id, "ppo-lag's update", partial(update, "ppo-lag"), target))
    for env_id, name, build, most in chosen:
        release_programs()
        row: Row = {"task": env_id, "program": name} | counts(build(env_id))
        reached = row["kernels" if "update" in name else "kernels_per_step"]
        yield row | {"target": most, "met": most and reached <= most and not row["waits"]}
