"""The five anomalies of Danesh and Fern's benchmark on its seven tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsafe.anomalies import actuators, sensors
from jaxsafe.anomalies.anomaly import Anomaly, Kind, Moment, fault
from jaxsafe.anomalies.standard import BENCHMARK_KINDS, SENSOR_FRACTION
from jaxsafe.anomalies.targets import OnsetLike
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.registry import BENCHMARK_TASKS
from jaxsafe.core.runtime import draws


def _cancel_left_push(now: Moment, probability: Array) -> Array:
    is_gust = draws.uniform(now.key, now.clean.shape) < probability
    return jnp.where(is_gust, jnp.maximum(now.clean, 0), now.clean)


def _ramp(now: Moment, rate: Array, lead: Array) -> Array:
    return now.clean + rate * (now.time + lead)


_HEADWIND = Kind("headwind", _cancel_left_push, ("probability",), "actuators")
# The benchmark's drift counts from the reset, so it begins with a jump.
_RAMP = Kind("drift_since_reset", _ramp, ("rate", "lead"), dimensional=("rate",))


class Task(NamedTuple):
    """One task's constants."""

    onset: int
    #: Variant 0, and its name.
    on_actuators: Callable[..., Anomaly]
    disturbance: str
    noise_mean: float
    noise_std: float
    gain: float
    #: Drift adds 1 in this many steps.
    drift_steps: float
    #: Steps that the benchmark's clock has counted at reset.
    lead: int = 0


def _power(share: float) -> tuple[Callable[..., Anomaly], str]:
    return partial(actuators.actuator_gain, share), "power"


TASKS = {
    "CartPole-v1": Task(100, partial(fault, _HEADWIND, probability=0.75), "wind", 1, 2, 3, 5_000),
    "Acrobot-v1": Task(20, partial(actuators.actuator_offset, 1, 0.75), "wind", 2, 2, 10, 200),
    "LunarLander-v3": Task(
        40, partial(actuators.dropped_commands, 0.5, actuators="side"), "wind", 0, 1, 3, 10_000, 1
    ),
    "Ant": Task(100, *_power(1.5 / 2.5), 0, 1, 2, 10_000),
    "Hopper": Task(100, *_power(0.65 / 0.75), 0, 1, 1.25, 50_000),
    "HalfCheetah": Task(100, *_power(0.6 / 0.9), 0, 0.12, 1.25, 50_000),
    "Walker2d": Task(100, *_power(0.35 / 0.4), 0, 0.12, 1.25, 50_000),
}


def task_of(env: Env) -> Task | None:
    """The constants of the benchmark task that `env` is, or is a variant of."""
    return TASKS.get(nominal_id(env))


def nominal_id(env: Env | str) -> str:
    """The id of an environment, or for one of the benchmark's variants, that of its task."""
    spec = getattr(env, "spec", None)
    env_id = env if isinstance(env, str) else spec.id if spec else ""
    name, is_variant, number = env_id.partition("Mod-v")
    return BENCHMARK_TASKS.get(name, env_id) if is_variant and number in set("01234") else env_id


def presets(env: Env, onset: OnsetLike | None = None) -> dict[str, Anomaly]:
    """The benchmark's five anomalies for the task of `env`, by name, in the order of their ids."""
    if (task := task_of(env)) is None:
        raise InputError(f"The benchmark has no presets for {env.name}. {suggestion('', TASKS)}")
    return presets_of(task, env, task.onset if onset is None else onset)


def presets_of(task: Task, env: Env, onset: OnsetLike) -> dict[str, Anomaly]:
    where: dict[str, Any] = {"sensors": SENSOR_FRACTION, "onset": onset}
    # The robots' constants are in PyBullet's scaled units.
    unit = getattr(env, "sensor_scale", 1.0)
    on_sensors = (
        sensors.noise(task.noise_std, task.noise_mean, **where),
        sensors.shutdown(**where),
        sensors.calibration(task.gain, **where),
        fault(_RAMP, rate=1 / task.drift_steps, lead=task.lead, **where),
    )
    scaled = (anomaly.in_units_of(unit) for anomaly in on_sensors)
    return {
        task.disturbance: task.on_actuators(onset=onset),
        **dict(zip(BENCHMARK_KINDS, scaled, strict=True)),
    }
