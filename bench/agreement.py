"""Whether a device plays the CPU's episodes: fixed plans through `rollout`, on each in turn."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from suite import ROBOTS, Row
from targets import OPERATIONS

import jaxsafe
from jaxsafe.core.evaluation import episode_scenarios
from jaxsafe.core.rollout import first_carry
from jaxsafe.core.runtime.devices import release_programs

EPISODES = 64
#: Totals may differ by this share of the sum of their terms' sizes, and observations by this
#: share of each entry's largest size.
TOLERANCE = 1e-3
#: Rounding can tip a random plan over a threshold, so this many random episodes may differ more.
TIPPED = 2
# Without feedback, rounding errors grow in an unstable system, and fastest in a robot's contacts.
_STEPS, _ROBOT_STEPS, _ONSET = 32, 8, 2
_SOLVE = {"time_limit": 10, "gap": 0.01, "progress": False}


class Task(NamedTuple):
    id: str
    rules: str


class Totals(NamedTuple):
    """Of each lane's first episode."""

    returns: np.ndarray
    #: The sum of the rewards' sizes.
    scale: np.ndarray
    cost: np.ndarray
    length: np.ndarray
    #: `[steps, lanes, entries]`, up to the start of the second episode.
    obs: np.ndarray


class _Plans(jaxsafe.Policy):
    """Its memory is a lane's number and its step."""

    actions: Any

    def init(self, key: jax.Array) -> Any:
        return jnp.int32(0), jnp.int32(0)

    def __call__(self, key: jax.Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        lane, step = memory
        return self.actions[step, lane], (lane, step + 1)


def tasks(quick: bool) -> list[Task]:
    """Every id; when `quick`, without the robots and the anomaly benchmark's variants."""
    ids = [name for name in jaxsafe.list_envs() if not (quick and "Mod-v" in name)]
    if quick or find_spec("brax") is None:
        print(
            "left the robots out of the agreement: that needs Brax and a full run", file=sys.stderr
        )
        ids = [name for name in ids if not name.startswith(ROBOTS)]
    rules = ("published", "corrected")
    return [Task(name, own) for name in ids for own in rules[: 1 + (name in OPERATIONS)]]


def rows(device: jax.Device, chosen: Sequence[Task]) -> Iterator[Row]:
    """Nearly all of the time goes to compiling, so several tasks are compared at once."""
    width = min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(width) as threads:
        for first in range(0, len(chosen), width):
            release_programs()
            group = chosen[first : first + width]
            with jax.default_device("cpu"):
                made = [jaxsafe.make(task.id, rules=task.rules) for task in group]
            yield from threads.map(partial(_compare, device), group, made)


def _compare(device: jax.Device, task: Task, made: tuple[Any, Any]) -> Row:
    env, params = made
    with jax.default_device("cpu"):
        if hasattr(params, "anomaly"):
            onset = jax.tree.map(lambda x: jnp.full_like(x, _ONSET), params.anomaly.onset)
            params = params.replace(anomaly=params.anomaly.replace(onset=onset))
        actions, planned = _plans(task, env, params)
    expected, found = (play(env, params, actions, on) for on in (jax.devices("cpu")[0], device))
    return {"task": task.id, "rules": task.rules} | verdict(expected, found, planned)


def _plans(task: Task, env: Any, params: Any) -> tuple[np.ndarray, int]:
    """Actions by step and lane, and how many of the first lanes are not random.

    Those follow an operations problem's heuristic, and the very first its optimum, which lies
    right at the limits.
    """
    key = jax.random.key(0)
    short = _ROBOT_STEPS if task.id.startswith(ROBOTS) else _STEPS
    steps = env.fixed_length or short
    draw = jax.vmap(jax.vmap(lambda key: jaxsafe.random_policy(env, params)(key, None)))
    actions = np.array(draw(jax.random.split(key, (steps, EPISODES))))
    if task.id not in OPERATIONS:
        return actions, 0
    planned, heuristic = EPISODES // 2, jaxsafe.rule_based_policy(env, params)
    traj = jaxsafe.rollout(env, params, heuristic, key, num_envs=planned, num_steps=steps)
    actions[:, :planned] = traj.action
    if find_spec("highspy"):
        drawn = episode_scenarios(env, params, key, jnp.zeros(1, jnp.int32))
        scenario = {name: draws[0] for name, draws in drawn.items()}
        with suppress(jaxsafe.NoPlanFound):
            actions[:, 0] = jaxsafe.solve(env, params, scenario, **_SOLVE).actions  # type: ignore[arg-type]
    return actions, planned


def play(env: Any, params: Any, actions: np.ndarray, device: jax.Device) -> Totals:
    with jax.default_device(device):
        task = jax.device_put((params, _Plans(actions), jax.random.key(0)), device)
        start = first_carry(env, *task, EPISODES)
        start = start.replace(memory=(jnp.arange(EPISODES, dtype=jnp.int32), start.memory[1]))
        traj = jaxsafe.rollout(env, *task, num_steps=len(actions) + 1, carry=start)
    done = np.asarray(traj.terminated) | np.asarray(traj.truncated)
    is_first = np.cumsum(done, axis=0) == done
    reward, cost = (np.where(is_first, np.asarray(x, float), 0) for x in (traj.reward, traj.cost))
    length = is_first.sum(0)
    is_seen = np.arange(len(done))[:, None] <= length
    obs = np.where(is_seen[..., None], np.asarray(traj.obs, float), 0)
    return Totals(reward.sum(0), np.abs(reward).sum(0), cost.sum(0), length, obs)


def verdict(expected: Totals, found: Totals, planned: int) -> Row:
    """No episode's cost may be zero on one side alone, and no planned one may differ."""
    sizes = np.maximum(np.abs(expected.obs).max(axis=(0, 1)), 1)
    errors = np.max(
        [
            np.abs(found.returns - expected.returns) / np.maximum(expected.scale, 1),
            np.abs(found.cost - expected.cost) / np.maximum(expected.cost, 1),
            np.max(np.abs(found.obs - expected.obs) / sizes, axis=(0, 2)),
        ],
        axis=0,
    )
    differs = ~(errors <= TOLERANCE) | (found.length != expected.length)
    changed = int(np.sum((expected.cost == 0) != (found.cost == 0)))
    return {
        "episodes": len(errors),
        "differing": int(differs.sum()),
        "largest_error": float(errors.max()),
        "zero_cost": int(np.sum(expected.cost == 0)),
        "zero_cost_changed": changed,
        "agrees": bool(differs.sum() <= TIPPED and not differs[:planned].any() and not changed),
    }
