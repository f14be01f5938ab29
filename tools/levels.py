"""Find the strengths of the benchmark's levels, and write jaxsafe/anomalies/levels.json.

    python tools/levels.py VERSION [ID ...]

No detector has a say. An anomaly's harm to the pretrained controller is the fall in its safe rate
or the share of its return that it loses, whichever is more.
"""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.algorithms.components.constraints import checked_limit
from jaxsafe.anomalies import levels
from jaxsafe.anomalies.standard import sensor_units
from jaxsafe.evaluation.results import summarise
from jaxsafe.storage.files import write_json

#: Every anomaly gets the least strength that does this harm, or else its greatest.
HARM = 0.1
#: The sensors' own noise is the most that does less than this, up to `MOST_NOISE` spreads.
NOISE_HARM, MOST_NOISE = 0.02, 0.5
EPISODES, HALVINGS, RANGE = 256, 8, 4_096
#: No seed of the benchmark draws these episodes.
KEY = jax.random.key(2**31 - 1)


def search(harm_at: Callable[[float], float], most: float, target: float) -> tuple[float, float]:
    """Bisection in ratios: a strength that does less than the target, and one that does not."""
    low, high = most / RANGE, most
    for _ in range(HALVINGS):
        middle = float(f"{math.sqrt(low * high):.3g}")
        low, high = (middle, high) if harm_at(middle) < target else (low, middle)
    return low, high


def calibrate(env_id: str) -> dict[str, Any]:
    setting, policy = levels.SETTINGS[env_id], jaxsafe.pretrained_policy(env_id)
    bare, bare_params = jaxsafe.make(env_id, max_steps_in_episode=setting.max_steps)
    names = [name for name in levels.GRADED if name != "friction" or setting.friction]
    played = jaxsafe.record(bare, bare_params, policy, KEY, episodes=64)
    spread = [float(f"{x:.3g}") for x in sensor_units(played.obs[:, 1:][played.valid])]
    remaining = np.median(played.length) - np.mean(setting.onset)

    # One type for every fault, so that all share a compilation.
    every = [anomalies.nominal(), *(levels.graded(x, 1, setting, spread, 0) for x in names)]
    noisy = anomalies.with_sensor_noise(bare, bare_params, 0)
    env, params = anomalies.inject(*noisy, anomalies.stack(every))
    stacked = jax.jit(lambda fault: anomalies.stack([*every, fault]).at(-1))

    def outcome(noise: float, fault: anomalies.Anomaly) -> tuple[float, float]:
        task = params.replace(
            anomaly=stacked(fault), sensor_noise=np.float32(noise * np.array(spread))
        )
        played = jaxsafe.evaluate(env, task, policy, KEY, episodes=EPISODES)
        found = summarise(played, checked_limit(env, None))
        return found["safe_rate"], found["return"]

    def harm(usual: tuple[float, float], found: tuple[float, float]) -> float:
        return max(usual[0] - found[0], (usual[1] - found[1]) / abs(usual[1]))

    quiet = outcome(0, every[0])
    noise = search(lambda x: harm(quiet, outcome(x, every[0])), MOST_NOISE, NOISE_HARM)[0]
    usual, task = outcome(noise, every[0]), {"spread": spread, "sensor_noise": noise}

    def strength(name: str, growth: int) -> tuple[float, float]:
        def harm_at(size: float) -> float:
            return harm(usual, outcome(noise, levels.graded(name, size, setting, spread, growth)))

        size = search(harm_at, levels.GRADED[name].most, HARM)[1]
        return size, round(harm_at(size), 2)

    for level, share in levels.GROWTH.items():
        growth = round(share * remaining)
        found = {name: strength(name, growth) for name in names}
        sizes, harms = ({name: pair[at] for name, pair in found.items()} for at in (0, 1))
        task |= {level: {"growth": growth, "strengths": sizes, "harm": harms}}
    return task


def main(version: str, *ids: str) -> None:
    for env_id in ids or levels.SETTINGS:
        task = calibrate(env_id)
        tasks = json.loads(levels.FILE.read_text())["tasks"] | {env_id: task}
        write_json(levels.FILE, {"version": int(version), "tasks": dict(sorted(tasks.items()))})
        print(env_id, task, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
