"""The name, meaning and scale of each observation entry."""

from collections.abc import Mapping
from typing import NamedTuple

from jaxsafe.envs.locomotion.robots import Robot

# PyBullet's robots observe 0.3 times a linear velocity and 0.1 times an angular one.
_LINEAR_SCALE = 1 / 0.3
_ANGULAR_SCALE = 10.0


class Sensor(NamedTuple):
    meaning: str
    #: What one unit of PyBullet's scaled observation amounts to in this entry.
    scale: float


def sensors(robot: Robot, joint_spans: Mapping[str, float]) -> dict[str, Sensor]:
    """The entries in array order, given the width of each joint's range."""
    origin = "its start pose" if robot.relative_height else "the floor"
    height = {"height": Sensor(f"height of the torso above {origin}, m", 1)}
    if robot.planar:
        orientation = {"orientation": Sensor("pitch of the torso, rad", 1)}
        spins = {"spin": Sensor("pitch rate of the torso, rad/s", _ANGULAR_SCALE)}
    else:
        orientation = {
            f"orientation_{part}": Sensor(f"{part} part of the torso's quaternion", 1)
            for part in "wxyz"
        }
        spins = {
            f"spin_{axis}": Sensor(
                f"spin of the torso about its {axis} axis, rad/s", _ANGULAR_SCALE
            )
            for axis in "xyz"
        }
    angles = {
        f"angle_{joint}": Sensor(f"angle of the {joint} joint, rad", span / 2)
        for joint, span in joint_spans.items()
    }
    velocities = {
        f"velocity_{axis}": Sensor(f"velocity of the torso along {axis}, m/s", _LINEAR_SCALE)
        for axis in ("xz" if robot.planar else "xyz")
    }
    rates = {
        f"rate_{joint}": Sensor(f"angular velocity of the {joint} joint, rad/s", _ANGULAR_SCALE)
        for joint in joint_spans
    }
    return height | orientation | angles | velocities | spins | rates
