"""What the engines and the wind do to the hull in one step."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.core.structs import Scalar, as_float
from jaxsafe.envs.control.lunar_lander.craft import HULL_CENTRE, PIXEL
from jaxsafe.envs.control.lunar_lander.types import TIME_STEP, LunarLanderParams, Wrench
from jaxsafe.envs.control.lunar_lander.vectors import Vector
from jaxsafe.envs.control.trigonometry import sin_cos

# In pixels. A nozzle's offset from its mount also sets the size and direction of its thrust.
_MAIN_OFFSET, _MAIN_SCATTER = 4, 2
_SIDE_OFFSET, _SIDE_SCATTER = 12, 3
# Gymnasium scales the two coordinates of the side engines' mount by different heights.
_SIDE_MOUNT = Vector(17, 14)


def draw_scatter(key: PRNGKeyArray) -> Float[Array, "2"]:
    """Two uniform draws in (-1, 1). As halves of one word, they take a fraction of the time."""
    word = jax.random.bits(key, (), jnp.uint32)
    halves = as_float(jnp.stack([word >> 16, word & 0xFFFF]).astype(jnp.int32))
    return (halves + 0.5) / 2**15 - 1


def thrust(
    main: Scalar,
    side: Scalar,
    scatter: Float[Array, "2"],
    heading: Vector,
    params: LunarLanderParams,
) -> Wrench:
    """Of both engines, at the powers `main` and, with its sign, `side`."""
    up, right = heading.perpendicular(), heading
    along, across = params.dispersion * scatter[0], params.dispersion * scatter[1]
    # The main engine's line of thrust passes through the pivot, so it has no moment.
    lift = (up * (_MAIN_OFFSET + _MAIN_SCATTER * along) + right * across) * PIXEL
    shove = (up * along + right * (_SIDE_SCATTER * across + _SIDE_OFFSET * jnp.sign(side))) * PIXEL
    shove *= params.side_engine_power * jnp.abs(side)
    mount = Vector(_SIDE_MOUNT.x * up.x, _SIDE_MOUNT.y * up.y) * PIXEL
    return Wrench(lift * (params.main_engine_power * main) + shove, mount.cross(shove))


def gusts(phases: tuple[Int[Array, ""], ...], params: LunarLanderParams) -> tuple[Scalar, Scalar]:
    """The wind's horizontal force and the turbulence's torque."""
    wind, turbulence = (
        jnp.tanh(sin_cos(0.02 * phase)[0] + sin_cos(0.01 * math.pi * phase)[0])
        for phase in map(as_float, phases)
    )
    return params.wind_power * wind, params.turbulence_power * turbulence


def with_wind(wrench: Wrench, force: Scalar, torque: Scalar, heading: Vector) -> Wrench:
    """`wrench` with a step of a horizontal `force` at the hull's centre of mass, and `torque`."""
    impulse = Vector(TIME_STEP * force, 0)
    moment = HULL_CENTRE.turned(heading).cross(impulse) + TIME_STEP * torque
    return Wrench(wrench.impulse + impulse, wrench.moment + moment)
