"""Playing one episode, and recording all its states."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsafe.anomalies.changes import changed
from jaxsafe.anomalies.injection import NEVER, Injected
from jaxsafe.core.env import Env, Scenario, cost_names
from jaxsafe.core.policy import Policy
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.stepping import Lanes, Stepper
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import layers, unwrapped
from jaxsafe.envs.episode import Episode

# An episode is played this many steps at a time, until it ends.
_CHUNK = 64


def episode_of(env: Env, params: Any, start: tuple[PyTree, PyTree], steps: list[Any]) -> Episode:
    """From the first state and observation, and each step's state, obs, action, reward, info."""
    states, obs, actions, rewards, infos = zip(*steps, strict=True) if steps else [()] * 5
    flat = [np.concatenate(list(map(np.ravel, jax.tree.leaves(o)))) for o in (start[1], *obs)]
    costs = {name: np.array([i["costs"][name] for i in infos], float) for name in cost_names(env)}
    failed = bool(infos and infos[-1]["failed"])
    series = np.array(flat, float), np.array(actions), np.array(rewards, float)
    return Episode(
        env,
        params,
        [start[0], *states],
        *series,
        costs,
        failed,
        *_anomaly(env, params, (start[0], *states)[-1]),
    )


def _anomaly(env: Env, params: Any, state: PyTree) -> tuple[int | None, tuple[Any, Any]]:
    """The episode's onset, and the innermost parameters before it and after."""
    onset, nominal = NEVER, unwrapped(env, params)
    for layer in layers(env):
        inner = layer.unwrap(params)
        if isinstance(layer, Injected):
            fault = params.anomaly if state.member is None else params.anomaly.at(state.member)
            onset, inner = (
                min(onset, int(state.onset)),
                changed(inner, fault.changes, jnp.bool_(True)),
            )
        params, state = inner, layer.unwrap(state)
    return None if onset == NEVER else onset, jax.device_get((nominal, params))


def row(tree: PyTree, index: Any) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def play(
    env: Env,
    params: Any,
    policy: Policy,
    key: jax.Array,
    *,
    number: int,
    scenario: Scenario | None,
    max_steps: int,
) -> Episode:
    """The episode that `evaluate` gives this number with the same key."""
    lane = np.array([number], np.int32)
    scenarios = None if scenario is None else {k: jnp.asarray(x)[None] for k, x in scenario.items()}
    lanes = _start(env, params, policy, key, lane, scenarios)
    start = row(jax.device_get((lanes.state, lanes.obs)), 0)
    steps: list[Any] = []
    for first in range(0, max_steps, _CHUNK):
        lanes, record = _advance(env, params, policy, key, lane, lanes, np.uint32(first))
        done, record = jax.device_get(record)
        count = min(done.argmax() + 1 if done.any() else _CHUNK, max_steps - first)
        steps += [row(record, (step, 0)) for step in range(count)]
        if done.any():
            break
    return episode_of(env, params, start, steps)


@program("env")
def _start(env: Env, params: Any, policy: Policy, key: Any, lane: Any, scenarios: Any) -> Lanes:
    return Stepper(env, params, policy, key, lane).start(jnp.zeros_like(lane), scenarios)


@program("env")
def _advance(
    env: Env, params: Any, policy: Policy, key: Any, lane: Any, lanes: Lanes, first: Any
) -> tuple[Lanes, Any]:
    stepper = Stepper(env, params, policy, key, lane)

    def one_step(lanes: Lanes, number: jax.Array) -> tuple[Lanes, Any]:
        lanes, step = stepper.advance(lanes, first + number)
        info = {name: step.info[name] for name in ("costs", "failed")}
        obs = step.info.get("final_observation", lanes.obs)
        return lanes, (step.done, (lanes.state, obs, step.action, step.reward, info))

    advance = jax.jit(one_step)
    blank = jax.tree.map(jnp.zeros_like, advance.eval_shape(lanes, jnp.uint32(0))[1])

    def until_done(loop: tuple[Lanes, Any], number: jax.Array) -> tuple[Any, Any]:
        """A host policy is never asked to act past the end."""
        lanes, has_ended = loop
        lanes, record = jax.lax.cond(has_ended, lambda x, _: (x, blank), advance, lanes, number)
        return (lanes, has_ended | record[0][0]), record

    numbers = jnp.arange(_CHUNK, dtype=jnp.uint32)
    (lanes, _), record = jax.lax.scan(until_done, (lanes, jnp.bool_(False)), numbers)
    return lanes, record
