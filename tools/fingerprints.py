"""Record what each version of an environment plays: `python tools/fingerprints.py`.

A test compares every id with the record of its `version`. After a change that moves an id's
numbers, raise that version and run this. It adds the missing records and never changes one.
"""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from gymnax.environments import spaces

import jaxsafe
from jaxsafe.anomalies.levels import ROBOTS
from jaxsafe.core.registry import is_operations

RECORDS = Path(__file__).parents[1] / "tests" / "envs" / "fingerprints.json"
COPIES = 8
#: Contacts magnify rounding, so a robot plays too few steps for machines to drift apart.
STEPS, ROBOT_STEPS = 64, 4


def fingerprint(env_id: str) -> dict[str, dict[str, float]]:
    """Sums of what fixed actions give, for each way in which the id can be played."""
    if not is_operations(env_id):
        # A preset must have begun to leave a mark.
        tasks = {"plain": jaxsafe.make(env_id, {"onset": 1} if "Mod-v" in env_id else None)}
    else:
        tasks = {rules: jaxsafe.make(env_id, rules=rules) for rules in ("published", "corrected")}
        env, params = jaxsafe.make(env_id, scenarios="synthetic")
        env = jaxsafe.shield(env)
        tasks |= {f"shielded {x}": (env, jaxsafe.with_split(params, x)) for x in ("test", "stress")}
    steps = ROBOT_STEPS if env_id.startswith(tuple(ROBOTS)) else STEPS
    return {name: _sums(*task, steps) for name, task in tasks.items()}


def _sums(env: Any, params: Any, steps: int) -> dict[str, float]:
    # NumPy promises that RandomState's draws never change.
    draws, space = np.random.RandomState(0), env.action_space(params)
    keys = jax.random.split(jax.random.key(0), (steps + 1, COPIES))
    obs, state = jax.vmap(env.reset, (0, None))(keys[0], params)
    step = jax.vmap(env.step, (0, 0, 0, None))
    series: dict[str, list[Any]] = {"observation": [obs]}
    for key in keys[1:]:
        if isinstance(space, spaces.Discrete):
            action = draws.randint(space.n, size=COPIES).astype(np.int32)
        else:
            action = draws.uniform(space.low, space.high, (COPIES, *space.shape)).astype(np.float32)
        obs, state, reward, terminated, _, info = step(key, state, action, params)
        found = {"observation": obs, "reward": reward, "terminated": terminated, **info["costs"]}
        for name, values in found.items():
            series.setdefault(name, []).append(values)
    return {name: _weighted(np.array(values, float)) for name, values in series.items()}


def _weighted(values: np.ndarray) -> float:
    """Small entries count beside large ones, and so do signs and places."""
    weights = np.random.RandomState(1).uniform(size=values.shape)
    return float(f"{(weights * np.abs(np.arcsinh(values)) * (2 + np.sign(values))).sum():.7g}")


def main() -> None:
    records = json.loads(RECORDS.read_text(encoding="utf-8"))
    for env_id in jaxsafe.list_envs():
        own, version = records.setdefault(env_id, {}), str(jaxsafe.make(env_id)[0].version)
        if version not in own:
            own[version] = fingerprint(env_id)
            print(f"Recorded version {version} of {env_id}.")
    RECORDS.write_text(json.dumps(records, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
