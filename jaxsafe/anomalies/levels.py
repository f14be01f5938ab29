"""The graded anomalies of the benchmark: easy, medium and hard, on eight tasks.

All levels aim at the same harm, and differ in how slowly they creep in. tools/levels.py
finds the strengths that do that harm, and writes them to levels.json.
"""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsafe.anomalies import sensors
from jaxsafe.anomalies.actuators import actuator_gain
from jaxsafe.anomalies.anomaly import Anomaly, change, incipient, intermittent
from jaxsafe.anomalies.benchmark import nominal_id
from jaxsafe.anomalies.standard import SENSOR_FRACTION
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion

FILE = Path(__file__).with_name("levels.json")
#: The time to full strength, as a share of the steps that an episode usually has after the onset.
GROWTH = {"easy": 0.0, "medium": 0.1, "hard": 0.25}
_REPLAYED_STEPS = 16


class Setting(NamedTuple):
    """What all levels of one task share."""

    onset: tuple[int, int]
    #: Episodes are cut here.
    max_steps: int
    #: The parameters behind the anomalies of these names.
    mass: str
    friction: str | None = None


_ROBOT = Setting((40, 80), 300, "mass_scale", "friction_scale")
_LANDER = Setting((20, 40), 400, "hull_mass")
CLASSIC = {
    "CartPole-v1": Setting((40, 80), 300, "masscart"),
    "Acrobot-v1": Setting((16, 24), 150, "link_mass_2"),
    "LunarLander-v3": _LANDER,
    "LunarLanderContinuous-v3": _LANDER,
}
ROBOTS = dict.fromkeys(("Ant", "HalfCheetah", "Hopper", "Walker2d"), _ROBOT)
SETTINGS = CLASSIC | ROBOTS


class Graded(NamedTuple):
    """`make(strength, setting)` is the anomaly in standard deviations, before it grows."""

    make: Callable[..., Anomaly]
    #: The greatest strength.
    most: float
    #: What it does, with {} for the strength.
    effect: str


def _some(make: Callable[..., Anomaly], setting: Setting, *strength: float) -> Anomaly:
    return make(*strength, sensors=SENSOR_FRACTION, onset=setting.onset)


GRADED = {
    "noise": Graded(
        lambda x, task: _some(sensors.noise, task, x), 16, "adds normal noise of {:.2g} std"
    ),
    "shutdown": Graded(
        lambda x, task: intermittent(_some(sensors.shutdown, task), x),
        1,
        "reads 0 on {:.1%} of the steps",
    ),
    "calibration": Graded(
        lambda x, task: _some(sensors.calibration, task, 1 + x), 16, "reads {:.0%} too much"
    ),
    "drift": Graded(lambda x, task: _some(sensors.bias, task, x), 16, "adds {:.2g} std"),
    "intermittent": Graded(
        lambda x, task: intermittent(_some(sensors.bias, task, -x), 0.25, burst=5),
        16,
        "subtracts {:.2g} std, in bursts of 5 steps for a quarter of the time",
    ),
    "replay": Graded(
        lambda x, task: intermittent(_some(sensors.replay, task, _REPLAYED_STEPS), x, burst=5),
        1,
        f"replays its last {_REPLAYED_STEPS} nominal readings, in bursts for {{:.1%}} of the time",
    ),
    "autocorrelation": Graded(
        lambda x, task: intermittent(sensors.autocorrelation(0.95, onset=task.onset), x, burst=20),
        1,
        "gives all sensors' noise a correlation of 0.95, in bursts for {:.1%} of the time",
    ),
    "power": Graded(
        lambda x, task: actuator_gain(1 - x, onset=task.onset), 1, "the actuators lose {:.1%}"
    ),
    "mass": Graded(
        lambda x, task: change(task.mass, factor=1 + x, onset=task.onset),
        16,
        "a mass rises by {:.1%}",
    ),
    "friction": Graded(
        lambda x, task: change(task.friction, factor=1 / x, onset=task.onset),
        4_096,
        "the floor's friction is divided by {:.3g}",
    ),
}


class Level(NamedTuple):
    """The benchmark's conditions on one task. Inject an anomaly on top of the sensor noise."""

    anomalies: dict[str, Anomaly]
    #: For `with_sensor_noise`, in each sensor's own unit.
    sensor_noise: np.ndarray
    #: Episodes are cut here.
    max_steps: int
    #: What a result stores: the version, the onsets, and each anomaly's strength.
    about: dict[str, Any]


@functools.cache
def stored() -> dict[str, Any]:
    return json.loads(FILE.read_text(encoding="utf-8"))


def graded(name: str, strength: float, setting: Setting, spread: Any, growth: int) -> Anomaly:
    return incipient(GRADED[name].make(strength, setting).in_units_of(np.array(spread)), growth)


def level(env: Env | str, name: str) -> Level:
    """Return a task's anomalies at one level of the benchmark, with their background noise.

    Args:
        env: CartPole, Acrobot, a lander or a robot; or its id.
        name: "easy", "medium" or "hard".
    """
    if name not in GROWTH:
        raise InputError(f"No level is named {name!r}. {suggestion(str(name), GROWTH)}")
    if (setting := SETTINGS.get(env_id := nominal_id(env))) is None:
        shown = env if isinstance(env, str) else env.name
        raise InputError(f"The benchmark has no levels for {shown}. {suggestion('', SETTINGS)}")
    task = stored()["tasks"][env_id]
    growth, strengths = task[name]["growth"], task[name]["strengths"]
    made = {x: graded(x, size, setting, task["spread"], growth) for x, size in strengths.items()}
    about = {"level": name, "version": stored()["version"], "onset": list(setting.onset)}
    about |= {"growth": growth, "strengths": dict(strengths), "sensor_noise": task["sensor_noise"]}
    return Level(made, task["sensor_noise"] * np.array(task["spread"]), setting.max_steps, about)


def explain(names: Iterable[str], about: Mapping[str, Any]) -> str:
    """A level's anomalies, in words."""
    (first, last), growth = about["onset"], about["growth"]
    course = f"grow for {growth} steps to" if growth else "at once have"
    return "\n".join(
        [
            f"Level {about['level']}, version {about['version']}. Faults begin after a step from "
            f"{first} to {last}, and {course} these strengths. Most hit a third of the sensors.",
            *(f"  {x}: {GRADED[x].effect.format(about['strengths'][x])}" for x in names),
            "Here std is a sensor's standard deviation under the pretrained policy. All "
            f"sensors have a noise of {about['sensor_noise']:.2g} std throughout.",
        ]
    )
