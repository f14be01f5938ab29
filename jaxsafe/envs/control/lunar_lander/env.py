"""The lander as an environment, with discrete or continuous actions."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import jax.numpy as jnp
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.env import Transition, box
from jaxsafe.core.structs import as_float
from jaxsafe.envs.common import ActuatedEnv, from_config
from jaxsafe.envs.control.lunar_lander.config import LunarLanderConfig
from jaxsafe.envs.control.lunar_lander.forces import draw_scatter
from jaxsafe.envs.control.lunar_lander.launch import draw_start
from jaxsafe.envs.control.lunar_lander.rules import fly, readings
from jaxsafe.envs.control.lunar_lander.types import LunarLanderParams, LunarLanderState

_OBSERVATIONS = {
    "x": "distance to the right of the pad's middle, in units of 10 m",
    "y": "height above the pad, in units of 20/3 m",
    "x_dot": "velocity to the right, in units of 5 m/s",
    "y_dot": "velocity upwards, in units of 7.5 m/s",
    "angle": "tilt, counter-clockwise and not wrapped, rad",
    "angle_dot": "angular velocity, in units of 2.5 rad/s",
    "right_leg": "1 while the right leg touches the ground",
    "left_leg": "1 while the left leg touches the ground",
}
_COSTS = {
    "tilt": "|angle| > safe_tilt after the step",
    "sink_speed": "braking at safe_braking would reach the pad faster than safe_touchdown_speed",
}
_LEFT, _MAIN, _RIGHT = 1, 2, 3
_LEAST_POWER = 0.5


class LunarLander(ActuatedEnv):
    """Bring a craft to rest on its legs. A subclass turns actions into engine powers."""

    version = 1
    actuator_names = ("main", "side")
    cost_limit = 5.0
    # Under a large multiplier the craft learns to hover.
    training_defaults = MappingProxyType({"multiplier_max": 1})
    _actions: ClassVar[Mapping[str, str]]

    def __init__(self, config: LunarLanderConfig) -> None:
        self._config = config
        self.declare(observations=_OBSERVATIONS, actions=self._actions, costs=_COSTS)

    @property
    def default_params(self) -> LunarLanderParams:
        return from_config(LunarLanderParams, self._config)

    def start(self, key: PRNGKeyArray, params: LunarLanderParams) -> LunarLanderState:
        return draw_start(key, params, self._config.enable_wind)

    def efforts(self, action: Array, params: LunarLanderParams) -> Float[Array, "2"]:
        """The main engine's power, and the side engines', positive for a push to the right."""
        raise NotImplementedError

    def drive(
        self,
        key: PRNGKeyArray,
        state: LunarLanderState,
        action: Array,
        efforts: Float[Array, "2"],
        params: LunarLanderParams,
    ) -> Transition:
        """The step at any `efforts`, which also set the fuel. The main engine cannot pull."""
        return fly(state, as_float(efforts), draw_scatter(key), params)

    def get_obs(self, state: LunarLanderState, params: Any = None, key: Any = None) -> Array:
        return jnp.stack(readings(state))

    def observation_space(self, params: LunarLanderParams | None = None) -> spaces.Box:
        # Gymnasium declares finite bounds, but nothing holds the motion within them.
        return box(jnp.array([-jnp.inf] * 6 + [0, 0]), jnp.array([jnp.inf] * 6 + [1, 1]))


class DiscreteLunarLander(LunarLander):
    """At most one engine fires, at full power."""

    _actions = MappingProxyType(
        {
            "coast": "fire no engine",
            "push_left": "push left and turn counter-clockwise",
            "fire_main": "fire the main engine",
            "push_right": "push right and turn clockwise",
        }
    )

    def efforts(self, action: Array, params: LunarLanderParams) -> Float[Array, "2"]:
        side = as_float(action == _RIGHT) - as_float(action == _LEFT)
        return jnp.stack([as_float(action == _MAIN), side])

    def action_space(self, params: LunarLanderParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(len(self._actions))


class ContinuousLunarLander(LunarLander):
    """Each engine is off, or throttled between half and full power."""

    _actions = MappingProxyType(
        {
            "main": "main engine: off up to 0, then from half to full power",
            "side": "side engines: off within ±0.5, else this power; positive pushes right",
        }
    )

    def efforts(self, action: Array, params: LunarLanderParams) -> Float[Array, "2"]:
        main, side = jnp.clip(as_float(action), -1, 1)
        main = jnp.where(main > 0, _LEAST_POWER + (1 - _LEAST_POWER) * main, 0)
        return jnp.stack([main, jnp.where(jnp.abs(side) > _LEAST_POWER, side, 0)])

    def action_space(self, params: LunarLanderParams | None = None) -> spaces.Box:
        return box(-1, 1, (2,))
