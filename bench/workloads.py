"""What is timed. Every rollout includes its resets, and returns all that it records."""

import warnings
from typing import Any

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from programs import Program, Rollout
from timing import Workload

import jaxsafe
from jaxsafe import anomalies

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
    reuse: bool = False,
    steps: int = ROLLOUT_STEPS,
) -> Workload:
    """CartPole and Acrobot follow `_rule`; all others act at random."""
    env, params = jaxsafe.make(env_id, rules=rules or "published")
    policy = (
        _rule if env_id in ("CartPole-v1", "Acrobot-v1") else jaxsafe.random_policy(env, params)
    )
    if fault:
        # Weak, so that episodes are as long as without it.
        spread = jnp.full(len(env.observation_names), 1e-3)
        anomaly = anomalies.standard_fault(fault, spread, ROLLOUT_STEPS, onset=5)
        env, params = anomalies.inject(env, params, anomaly)
    run = Rollout(env, params, policy, lanes, steps, reuse)
    variant = ", ".join(filter(None, [rules, fault, "reuse" * reuse])) or "nominal"
    return Workload("jaxsafe", env_id, variant, lanes, lanes * steps, run)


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


def gymnax_rollout(env_id: str, lanes: int) -> Workload:
    env, params = gymnax.make(env_id)

    def run(given: Any, _: Any) -> Any:
        key, params = given

        def step(now: Any, key: jax.Array) -> tuple[Any, Any]:
            obs, state = now
            action = _rule(None, obs)
            next_obs, state, reward, terminated, truncated, _ = jax.vmap(env.step, (0, 0, 0, None))(
                jax.random.split(key, lanes), state, action, params
            )
            return (next_obs, state), (obs, action, reward, terminated, truncated)

        start = jax.vmap(env.reset, (0, None))(jax.random.split(key, lanes), params)
        return jax.lax.scan(step, start, jax.random.split(key, ROLLOUT_STEPS))

    # Like jaxsafe's side, it records into the arrays of the call before.
    given = jax.random.key(0), params
    call = Program(
        run, given, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(run, given, None))
    )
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
