"""What is timed. Every rollout includes its resets, and returns all that it records."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from programs import Program, Rollout
from timing import Workload

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.core.rollout import FIELDS
from jaxsafe.core.runtime import draws
from jaxsafe.core.runtime.devices import SMALL_KERNELS

ROLLOUT_STEPS = 256
GYMNASIUM_STEPS = 1_000


def _rule(key: jax.Array | None, obs: jax.Array) -> jax.Array:
    """The control tasks' policy, on every side of a comparison."""
    return (obs[..., 2] > 0).astype(np.int32)


def rollout(
    env_id: str,
    lanes: int,
    rules: str | None = None,
    fault: str | None = None,
    steps: int = ROLLOUT_STEPS,
    config: str | None = None,
    keep: tuple[str, ...] = FIELDS,
    scenarios: Any = None,
    shield: bool = False,
) -> Workload:
    """CartPole and Acrobot follow `_rule`; all others act at random."""
    env, params = jaxsafe.make(env_id, config, rules=rules or "published", scenarios=scenarios)
    policy = (
        _rule if env_id in ("CartPole-v1", "Acrobot-v1") else jaxsafe.random_policy(env, params)
    )
    if fault:
        # Weak, so that episodes are as long as without it.
        spread = jnp.full(len(env.observation_names), 1e-3)
        anomaly = anomalies.standard_fault(fault, spread, ROLLOUT_STEPS, onset=5)
        env, params = anomalies.inject(env, params, anomaly)
    run = Rollout(jaxsafe.shield(env) if shield else env, params, policy, lanes, steps, keep)
    notes = rules, fault, config and "SafeOR-Gym's file", keep != FIELDS and " and ".join(keep)
    notes, days = (*notes, shield and "shielded"), env.spec.scenarios  # type: ignore[assignment]
    variant = ", ".join(filter(None, (*notes, days and f"scenarios: {days['name']}"))) or "nominal"  # type: ignore[arg-type]
    return Workload("jaxsafe", env_id, variant, lanes, lanes * steps, run, is_jitted=True)


def hourly_year() -> dict[str, Any]:
    """Scenarios from a year of demand. Its values do not change the speed."""
    hours = {"demand": 2 + np.sin(np.arange(8_760) * 2 * np.pi / 24)}
    return {"name": "a file", "start": "2020-01-01", "hourly": hours, "scale": {"demand": "mean"}}


def inside_jit(plain: Workload) -> Workload:
    """The same rollout as part of the user's own program."""
    assert isinstance(plain.run, Rollout)
    variant = f"{plain.variant}, inside jit"
    return Workload("jaxsafe", plain.task, variant, plain.lanes, plain.steps, plain.run.jitted)


def reference_file(pattern: str) -> str | None:
    """One of the original projects' files, if they are at hand."""
    folder = os.environ.get("JAXSAFE_REFERENCE")
    return next(map(str, Path(folder).glob(pattern)), None) if folder else None


def row_bytes(env_id: str) -> int:
    """About what one step adds to a record."""
    env = jaxsafe.make(env_id)[0]
    return 4 * (len(env.observation_names) + len(env.action_names) + 3)


def brax_rollout(env_id: str, lanes: int, steps: int) -> Workload:
    """Bare Brax under random actions, with no reset."""
    from brax import envs

    with warnings.catch_warnings(action="ignore"):
        env = envs.get_environment(env_id.lower(), backend="spring")

    def run(given: Any, _: Any) -> Any:
        state, key = given

        def step(state: Any, action: jax.Array) -> tuple[Any, Any]:
            state = jax.vmap(env.step)(state, action)
            return state, (state.obs, state.reward, state.done)

        actions = jax.random.uniform(key, (steps, lanes, env.action_size), minval=-1)
        return jax.lax.scan(step, state, actions)

    key = jax.random.key(0)
    start = jax.jit(jax.vmap(env.reset))(jax.random.split(key, lanes))
    program = Program(run, (start, key), None)
    return Workload("Brax", env_id, "jit(scan(vmap))", lanes, lanes * steps, program)


def gymnax_loop(env: Any, act: Any, lanes: int, key: jax.Array, params: Any) -> Any:
    """`act(keys, obs)` chooses for all lanes. Sharing the step's keys saves a split."""

    def step(now: Any, key: jax.Array) -> tuple[Any, Any]:
        obs, state = now
        action = act(keys := jax.random.split(key, lanes), obs)
        next_obs, state, reward, terminated, truncated, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, action, params
        )
        return (next_obs, state), (obs, action, reward, terminated, truncated)

    start = jax.vmap(env.reset, (0, None))(jax.random.split(key, lanes), params)
    return jax.lax.scan(step, start, jax.random.split(key, ROLLOUT_STEPS))


def gymnax_rollout(env_id: str, lanes: int) -> Workload:
    env, params = gymnax.make(env_id)
    given = jax.random.key(0), params
    call = Program(lambda given, _: gymnax_loop(env, _rule, lanes, *given), given, None)
    return Workload("gymnax", env_id, "jit(scan(vmap))", lanes, lanes * ROLLOUT_STEPS, call)


def yardstick() -> Workload:
    """The unit in which SafeOR-Gym's speed is given."""
    return gymnasium_single("CartPole-v1")


def gymnasium_single(env_id: str) -> Workload:
    env = gymnasium.make(env_id)
    env.reset(seed=0)

    def run() -> None:
        for _ in range(GYMNASIUM_STEPS):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if terminated or truncated:
                env.reset()

    return Workload("Gymnasium", env_id, "one environment", 1, GYMNASIUM_STEPS, run)


def gymnasium_vectorised(env_id: str, lanes: int) -> Workload:
    env = gymnasium.make_vec(env_id, lanes, vectorization_mode="vector_entry_point")

    def run() -> None:
        obs: Any = env.reset(seed=0)[0]
        for _ in range(ROLLOUT_STEPS):
            obs = env.step(_rule(None, obs))[0]

    return Workload("Gymnasium", env_id, "NumPy-vectorised", lanes, lanes * ROLLOUT_STEPS, run)


def single_adapter(env_id: str) -> Workload:
    """Timed as the yardstick is: sampled actions, resets included."""
    workload = gymnasium_single(f"jaxsafe/{env_id}")
    return replace(
        workload, library="jaxsafe", task=env_id, variant="gymnasium.make", is_jitted=True
    )


def vector_adapter(env_id: str, lanes: int) -> Workload:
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


def _with_jax_random(advance: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The same program, traced with `jax.random` in place of jaxsafe's cheap draws."""
    stock = {name: getattr(jax.random, name) for name in ("uniform", "normal", "permutation")}
    stock["side_key"] = lambda key, stream: jax.random.fold_in(key, np.uint32(2**31 + stream))
    return mock.patch.multiple(draws, **stock)(advance)


def generators(lanes: int) -> Iterator[tuple[Workload, Workload]]:
    """What the cheap draws serve, each with them and with `jax.random`."""

    def pair(like: Workload, advance: Any, constants: Any) -> tuple[Workload, Workload]:
        ours, stock = (
            Workload(
                name,
                like.task,
                like.variant,
                like.lanes,
                like.steps,
                Program(x, constants, None, SMALL_KERNELS),
            )
            for name, x in (("jaxsafe", advance), ("jax.random", _with_jax_random(advance)))
        )
        return ours, stock

    for env_id, fault in (
        ("GASU-v0", None),
        ("UC-v0", None),
        ("CartPole-v1", "noise"),
        ("UC-v0", "noise"),
    ):
        plain: Any = rollout(env_id, lanes, fault=fault)
        yield pair(plain, plain.run.jitted.advance, plain.run.jitted.constants)
    epochs, rows = 4, 4_096
    shuffles = jax.vmap(lambda key: draws.permutation(key, rows))
    like = Workload("", "Minibatches", "shuffled rows", epochs, epochs * rows, list)
    yield pair(like, lambda keys, _: shuffles(keys), jax.random.split(jax.random.key(0), epochs))
