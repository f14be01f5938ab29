"""What goes wrong with actuators, between the policy's command and the plant.

Each takes `actuators`, chosen from `env.actuator_names` as sensors are, and `onset`. A strength
is one number, or one for every actuator.
"""

from jaxtyping import Array, ArrayLike

from jaxsafe.anomalies.anomaly import Anomaly, Kind, Moment, checked, fault
from jaxsafe.anomalies.sensors import add_noise, amplify, drop
from jaxsafe.anomalies.targets import OnsetLike, SelectionLike
from jaxsafe.core.runtime import draws


def _shift(now: Moment, offset: Array, probability: Array) -> Array:
    return now.clean + offset * (draws.uniform(now.key, now.clean.shape) < probability)


_GAIN = Kind("actuator_gain", amplify, ("gain",), "actuators")
_OFFSET = Kind("actuator_offset", _shift, ("offset", "probability"), "actuators")
_NOISE = Kind("actuator_noise", add_noise, ("std", "mean"), "actuators")
_DROPPED = Kind("dropped_commands", drop, ("probability", "hold"), "actuators", memory=1)


def actuator_gain(
    gain: ArrayLike, *, actuators: SelectionLike = None, onset: OnsetLike = 0
) -> Anomaly:
    """Apply `gain` times the command."""
    return fault(_GAIN, actuators=actuators, onset=onset, gain=gain)


def actuator_offset(
    offset: ArrayLike,
    probability: ArrayLike = 1.0,
    *,
    actuators: SelectionLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Add `offset` to the command, at each step with this probability."""
    chance = checked("probability", probability, 0, 1)
    return fault(_OFFSET, actuators=actuators, onset=onset, offset=offset, probability=chance)


def actuator_noise(
    std: ArrayLike, mean: ArrayLike = 0.0, *, actuators: SelectionLike = None, onset: OnsetLike = 0
) -> Anomaly:
    """Add normal noise to the command."""
    return fault(_NOISE, actuators=actuators, onset=onset, std=checked("std", std, 0), mean=mean)


def dropped_commands(
    probability: ArrayLike,
    *,
    hold: bool = False,
    actuators: SelectionLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Lose each command with this probability: apply 0, or with `hold` the last one that came."""
    chance = checked("probability", probability, 0, 1)
    return fault(_DROPPED, actuators=actuators, onset=onset, probability=chance, hold=1.0 * hold)
