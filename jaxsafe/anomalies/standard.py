"""Faults of comparable strength on any environment, scaled to each sensor's standard deviation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.anomalies import actuators as on_actuators
from jaxsafe.anomalies import sensors as on_sensors
from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.targets import OnsetLike, SelectionLike
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.policy import PolicyLike
from jaxsafe.core.rollout import rollout


class Standard(NamedTuple):
    make: Callable[..., Anomaly]
    #: The usual first argument of `make`, if it has one.
    strength: float | None
    #: What it does, with {} for the strength.
    effect: str
    #: The unit of the usual strength, where it is scaled to each sensor.
    unit: str = ""


SENSOR_FAULTS = {
    "noise": Standard(on_sensors.noise, 1, "adds normal noise of {}", "std"),
    "shutdown": Standard(on_sensors.shutdown, None, "reads 0"),
    "calibration": Standard(on_sensors.calibration, 1.5, "reads {} times the true value"),
    "drift": Standard(on_sensors.drift, 3, "adds {}", "std over an episode"),
    "bias": Standard(on_sensors.bias, 1, "adds {}", "std"),
    "stuck": Standard(on_sensors.stuck, None, "keeps its last nominal reading"),
    "dropout": Standard(on_sensors.dropout, 0.25, "reads 0 with a probability of {}"),
    "delay": Standard(on_sensors.delay, 3, "is {} steps late"),
    "quantisation": Standard(on_sensors.quantisation, 1, "rounds to multiples of {}", "std"),
    "correlated_noise": Standard(
        on_sensors.correlated_noise, 1, "adds slowly wandering noise of {}", "std"
    ),
}
ACTUATOR_FAULTS = {
    "actuator_gain": Standard(on_actuators.actuator_gain, 0.75, "applies {} times each command"),
    "actuator_offset": Standard(on_actuators.actuator_offset, 0.2, "adds {} to each command"),
    "actuator_noise": Standard(
        on_actuators.actuator_noise, 0.2, "adds to each command, with a standard deviation of {}"
    ),
    "dropped_commands": Standard(
        on_actuators.dropped_commands, 0.25, "applies 0 with a probability of {}"
    ),
}
STANDARD = SENSOR_FAULTS | ACTUATOR_FAULTS
#: The sensor faults and the share of sensors in Danesh and Fern's benchmark.
BENCHMARK_KINDS = ("noise", "shutdown", "calibration", "drift")
SENSOR_FRACTION = 1 / 3
# Variation below this share of a reading is rounding error.
_ROUNDING = 1e-6


def sensor_spread(
    env: Env, params: Any, policy: PolicyLike, key: PRNGKeyArray, num_steps: int, num_envs: int = 32
) -> Float[Array, "*obs"]:
    """The standard deviation of each sensor under `policy`, for `Anomaly.in_units_of`."""
    obs = rollout(env, params, policy, key, num_envs=num_envs, num_steps=num_steps).obs
    return jnp.std(obs, axis=(0, 1))


def sensor_units(readings: Float[np.ndarray, "rows sensors"]) -> Float[np.ndarray, " sensors"]:
    """Each sensor's standard deviation; if it never varies, the size of its reading, or 1."""
    spread, size = readings.std(axis=0, dtype=float), np.abs(readings).max(axis=0)
    return np.where(spread > _ROUNDING * size, spread, np.where(size > 0, size, 1))


def check_kind(kind: str) -> None:
    if kind not in STANDARD:
        raise InputError(f"No fault is named {kind!r}. {suggestion(kind, STANDARD)}")


def usual_onset(episode_length: int) -> int:
    return episode_length // 3


def standard_fault(
    kind: str,
    spread: Float[Array | np.ndarray, "*obs"],
    episode_length: int,
    *,
    strength: float | None = None,
    spreads: float | None = None,
    sensors: SelectionLike = SENSOR_FRACTION,
    onset: OnsetLike | None = None,
) -> Anomaly:
    """Make a fault at its default strength, scaled to each sensor.

    Args:
        kind: The name of a sensor or actuator fault, such as "bias".
        spread: Each sensor's standard deviation, as from `sensor_spread`.
        episode_length: The steps in a nominal episode.
        strength: The fault's first argument, in the sensor's own unit.
        spreads: The strength in standard deviations. For drift, the total over an episode.
        sensors: By default a random third. An actuator fault hits all actuators.
        onset: By default a third of `episode_length`.
    """
    check_kind(kind)
    usual = STANDARD[kind]
    where: dict[str, Any] = {"onset": usual_onset(episode_length) if onset is None else onset}
    if kind in SENSOR_FAULTS:
        where["sensors"] = sensors
    if spreads is not None and (strength is not None or not usual.unit):
        takes = "one strength" if usual.unit else "no spreads (a strength in standard deviations)"
        raise InputError(f"{kind} takes {takes}.")
    if usual.strength is None:
        if strength is not None:
            raise InputError(f"{kind} takes no strength: the sensor {usual.effect}.")
        return usual.make(**where)
    if strength is not None or not usual.unit:
        return usual.make(usual.strength if strength is None else strength, **where)
    unit = spread / episode_length if kind == "drift" else spread
    return usual.make(usual.strength if spreads is None else spreads, **where).in_units_of(unit)


def effect(kind: str, strength: float | None = None, spreads: float | None = None) -> str:
    """What `standard_fault` does, in words."""
    usual = STANDARD[kind]
    if strength is not None:
        return usual.effect.format(f"{strength:g}{' a step' * (kind == 'drift')}")
    amount = usual.strength if spreads is None else spreads
    return usual.effect.format(f"{amount or 0:g} {usual.unit}".strip())
