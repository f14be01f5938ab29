"""The lander's parameters and state, in metres, kilograms, seconds and radians; y is up."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jaxsafe.core.structs import Params, Scalar, State
from jaxsafe.envs.control.lunar_lander.vectors import Vector

TIME_STEP = 0.02


class LunarLanderParams(Params):
    gravity: Scalar
    wind_power: Scalar
    turbulence_power: Scalar
    hull_mass: Scalar
    leg_mass: Scalar
    main_engine_power: Scalar
    side_engine_power: Scalar
    dispersion: Scalar
    friction: Scalar
    leg_motor_torque: Scalar
    safe_tilt: Scalar
    safe_touchdown_speed: Scalar
    safe_braking: Scalar


class Body(NamedTuple):
    """The hull or a leg. `velocity` is that of its centre of mass."""

    angle: Scalar
    velocity: Vector
    spin: Scalar


class Grip(NamedTuple):
    """The ground's impulse on one corner of a foot."""

    normal: Scalar
    friction: Scalar


class Load(NamedTuple):
    """The impulses on a leg. Each step's solution starts from the last one's."""

    motor: Scalar
    corners: tuple[Grip, ...]


class Wrench(NamedTuple):
    """An impulse on the hull, and its moment about the pivot."""

    impulse: Vector
    moment: Scalar


class LunarLanderState(State):
    #: The point at which both legs are pinned to the hull.
    pivot: Vector
    #: The hull, the right leg and the left leg.
    bodies: tuple[Body, ...]
    loads: tuple[Load, ...]
    #: For each leg, the motor's own share of its last impulse, without the joint's stop.
    springs: tuple[Scalar, ...]
    touching: tuple[Bool[Array, ""], ...]
    #: Whether the hull is so near the ground that the next step is a crash.
    grazing: Bool[Array, ""]
    steps_at_rest: Int[Array, ""]
    terrain: Float[Array, " vertices"]
    #: How far the wind and the turbulence are along their pattern; empty without wind.
    wind_phases: tuple[Int[Array, ""], ...]
