"""The task: what is observed, what is earned, what is unsafe, and when it ends."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.core.env import Transition
from jaxsafe.core.structs import Scalar, as_float
from jaxsafe.envs.control.lunar_lander.craft import LEG_DROP
from jaxsafe.envs.control.lunar_lander.forces import gusts, thrust, with_wind
from jaxsafe.envs.control.lunar_lander.physics import HULL, advance
from jaxsafe.envs.control.lunar_lander.terrain import PAD_LEVEL, WIDTH
from jaxsafe.envs.control.lunar_lander.types import TIME_STEP, LunarLanderParams, LunarLanderState
from jaxsafe.envs.control.lunar_lander.vectors import heading

# Lengths are observed in halves of Gymnasium's window.
_X_UNIT, _Y_UNIT = WIDTH / 2, 20 / 3
_SPIN_UNIT = 2.5

_ERROR_WEIGHT, _LEG_BONUS = 100, 10
_MAIN_FUEL, _SIDE_FUEL = 0.3, 0.03
_FINAL_REWARD = 100
_STEPS_TO_LAND = 25


def altitude(state: LunarLanderState) -> Scalar:
    """The height above the pad, which is near zero for a craft that stands on it."""
    return state.pivot.y - (PAD_LEVEL + LEG_DROP)


def readings(state: LunarLanderState) -> tuple[Scalar, ...]:
    """The entries of the observation."""
    hull = state.bodies[HULL]
    return (
        (state.pivot.x - WIDTH / 2) / _X_UNIT,
        altitude(state) / _Y_UNIT,
        hull.velocity.x * (_X_UNIT * TIME_STEP),
        hull.velocity.y * (_Y_UNIT * TIME_STEP),
        hull.angle,
        hull.spin / _SPIN_UNIT,
        *map(as_float, state.touching),
    )


def potential(state: LunarLanderState) -> Scalar:
    """Highest when upright and still, with both legs on the middle of the pad."""
    x, y, x_dot, y_dot, angle, _, right, left = readings(state)
    error = jnp.sqrt(x**2 + y**2) + jnp.sqrt(x_dot**2 + y_dot**2) + jnp.abs(angle)
    return _LEG_BONUS * (right + left) - _ERROR_WEIGHT * error


def safety_costs(state: LunarLanderState, params: LunarLanderParams) -> dict[str, Scalar]:
    """An unsafe step costs 1 in all, which the two constraints share if it breaks both."""
    hull = state.bodies[HULL]
    shed = 2 * params.safe_braking * jnp.maximum(altitude(state), 0)
    tilted = as_float(jnp.abs(hull.angle) > params.safe_tilt)
    too_fast = as_float(-hull.velocity.y > jnp.sqrt(params.safe_touchdown_speed**2 + shed))
    share = 1 - tilted * too_fast / 2
    return {"tilt": share * tilted, "sink_speed": share * too_fast}


# The step is some thousands of scalar operations, and `jit` lets every caller share one trace.
@jax.jit
def fly(
    state: LunarLanderState,
    efforts: Float[Array, "2"],
    scatter: Float[Array, "2"],
    params: LunarLanderParams,
) -> Transition:
    """One step, given the engines' powers and the two draws in [-1, 1] that scatter them."""
    main, side = jnp.maximum(efforts[0], 0), efforts[1]
    facing = heading(state.bodies[HULL].angle)
    wrench = thrust(main, side, scatter, facing, params)
    if state.wind_phases:
        airborne = ~(state.touching[0] | state.touching[1])
        force, torque = gusts(state.wind_phases, params)
        wrench = with_wind(wrench, airborne * force, airborne * torque, facing)
        state = state.replace(wind_phases=tuple(phase + airborne for phase in state.wind_phases))
    after, crashed = advance(state, wrench, params)

    landed = after.steps_at_rest >= _STEPS_TO_LAND
    out_of_bounds = jnp.abs(after.pivot.x - WIDTH / 2) >= WIDTH / 2
    failed = (crashed | out_of_bounds) & ~landed
    fuel = _MAIN_FUEL * main + _SIDE_FUEL * jnp.abs(side)
    reward = potential(after) - potential(state) - fuel
    reward = jnp.where(landed, _FINAL_REWARD, jnp.where(failed, -_FINAL_REWARD, reward))
    return Transition(after, reward, safety_costs(after, params), landed | failed, failed)
