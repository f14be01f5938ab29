"""Parameters and states of the locomotion tasks."""

from typing import NamedTuple

from jaxtyping import Array, Float

from jaxsafe.core.structs import Params, State


class LocomotionParams(Params):
    safe_velocity: Float[Array, ""]
    gravity: Float[Array, ""]
    mass_scale: Float[Array, ""]
    friction_scale: Float[Array, ""]
    motor_strength: Float[Array, ""]


class Body(NamedTuple):
    """Where a robot is and how it moves. Nothing in it goes stale when `params` change."""

    #: Coordinates and velocities: the torso's, then one for each joint.
    q: Float[Array, " coordinates"]
    qd: Float[Array, " velocities"]
    #: The torso's position in the world.
    torso: Float[Array, " 3"]
    #: What else the backend carries from step to step.
    internal: tuple[Float[Array, "..."], ...]


class LocomotionState(State):
    body: Body
