"""Faults of comparable strength on any environment, scaled to each sensor's usual spread."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.anomalies import faults
from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.targets import OnsetLike, SensorsLike
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.policy import PolicyLike
from jaxsafe.core.trajectories import rollout

KINDS = ("noise", "shutdown", "calibration", "drift")
#: As in Danesh and Fern's benchmark.
SENSOR_FRACTION = 1 / 3
GAIN = 1.5
#: Drift adds this many spreads over the length of a nominal episode.
DRIFT_SPREADS = 3.0


def sensor_spread(
    env: Env, params: Any, policy: PolicyLike, key: PRNGKeyArray, num_steps: int, num_envs: int = 32
) -> Float[Array, "*obs"]:
    """The standard deviation of each sensor while `policy` plays."""
    obs = rollout(env, params, policy, key, num_envs=num_envs, num_steps=num_steps).obs
    return jnp.std(obs, axis=(0, 1))


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"No fault is named {kind!r}. {suggestion(kind, KINDS)}")


def usual_onset(episode_length: int) -> int:
    return episode_length // 3


def standard_fault(
    kind: str,
    spread: Float[Array, "*obs"],
    episode_length: int,
    *,
    strength: float | None = None,
    sensors: SensorsLike = SENSOR_FRACTION,
    onset: OnsetLike | None = None,
) -> Anomaly:
    """One of the four faults, by default on a random third of the sensors from a third of the way.

    Noise has a standard deviation of one spread, calibration a gain of 1.5, and drift adds three
    spreads over `episode_length` steps. A `strength` replaces that standard deviation, gain or
    rate, and is in the sensor's own unit.
    """
    check_kind(kind)
    where: dict[str, Any] = {
        "sensors": sensors,
        "onset": usual_onset(episode_length) if onset is None else onset,
    }
    if kind == "shutdown":
        if strength is not None:
            raise InputError("shutdown takes no strength: the sensor reads 0.")
        return faults.shutdown(**where)
    usual = {"noise": spread, "calibration": GAIN, "drift": DRIFT_SPREADS * spread / episode_length}
    return getattr(faults, kind)(usual[kind] if strength is None else strength, **where)
