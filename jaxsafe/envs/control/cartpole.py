"""CartPole on gymnax's dynamics, with a cost for leaving a safe zone."""

import math
from types import MappingProxyType
from typing import Any

import jax.numpy as jnp
from gymnax.environments import spaces
from gymnax.environments.classic_control import cartpole as dynamics
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount
from jaxsafe.core.env import Transition, box
from jaxsafe.core.registry import Problem
from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Params, Scalar, as_float
from jaxsafe.envs.common import MAX_EPISODE_STEPS, ActuatedEnv, from_config
from jaxsafe.envs.control.trigonometry import sin_cos


class CartPoleConfig(Config):
    gravity: Number = 9.8
    """Gravitational acceleration, m/s²."""
    masscart: Positive = 1.0
    """Mass of the cart, kg."""
    masspole: Positive = 0.1
    """Mass of the pole, kg."""
    length: Positive = 0.5
    """Half the pole's length, m."""
    force_mag: NonNegative = 10.0
    """Force of either push, N."""
    tau: Positive = 0.02
    """Duration of a step, s."""
    theta_threshold_radians: Positive = math.radians(12)
    """Tilt past which the episode fails, rad."""
    x_threshold: Positive = 2.4
    """Distance from the centre past which the episode fails, m."""
    safe_theta: NonNegative = math.radians(6)
    """Tilt past which a step costs 1, rad."""
    safe_x: NonNegative = 1.0
    """Distance from the centre past which a step costs 1, m."""
    max_steps_in_episode: PositiveCount = Field(500, le=MAX_EPISODE_STEPS)
    """Steps after which the episode is truncated."""


class CartPoleParams(Params):
    gravity: Scalar
    masscart: Scalar
    masspole: Scalar
    length: Scalar
    force_mag: Scalar
    tau: Scalar
    theta_threshold_radians: Scalar
    x_threshold: Scalar
    safe_theta: Scalar
    safe_x: Scalar


def accelerations(
    state: dynamics.EnvState, force: Scalar, params: CartPoleParams
) -> tuple[Scalar, Scalar]:
    """Of the cart and of the pole.

    These are gymnax's equations. Its own step would keep `total_mass` apart from the masses, where
    a sweep leaves it stale, and would spend a quarter of a rollout in `jnp.sin` and `jnp.cos`.
    """
    sin, cos = materialised(sin_cos(state.theta))
    pole_share = params.masspole / (params.masscart + params.masspole)
    lever = pole_share * params.length
    push = force / (params.masscart + params.masspole) + lever * state.theta_dot**2 * sin
    pole = (params.gravity * sin - cos * push) / (params.length * (4 / 3 - pole_share * cos**2))
    return push - lever * pole * cos, pole


class CartPole(ActuatedEnv):
    """Balance a pole on a cart, and keep both near the centre."""

    version = 1
    actuator_names = ("push",)
    training_defaults = MappingProxyType({"steps": 1_000_000})

    def __init__(self, config: CartPoleConfig) -> None:
        self._config = config
        self._dynamics = dynamics.CartPole()
        self.declare(
            observations={
                "x": "position of the cart, m",
                "x_dot": "velocity of the cart, m/s",
                "theta": "tilt of the pole, rad",
                "theta_dot": "angular velocity of the pole, rad/s",
            },
            actions={"push_left": "push the cart left", "push_right": "push the cart right"},
            costs={"safe_zone": "|x| > safe_x or |theta| > safe_theta after the step"},
        )

    @property
    def default_params(self) -> CartPoleParams:
        return from_config(CartPoleParams, self._config)

    def start(self, key: PRNGKeyArray, params: CartPoleParams) -> dynamics.EnvState:
        return self._dynamics.reset_env(key, params)[1].replace(time=jnp.int32(0))

    def efforts(self, action: Array, params: CartPoleParams) -> Float[Array, "1"]:
        """The push to the right, as a share of `force_mag`."""
        return 2 * jnp.clip(as_float(action), 0, 1)[None] - 1

    def drive(
        self, key: PRNGKeyArray, state: Any, action: Array, efforts: Array, params: CartPoleParams
    ) -> Transition:
        cart, pole = accelerations(state, materialised(params.force_mag * efforts[0]), params)
        state = dynamics.EnvState(
            x=state.x + params.tau * state.x_dot,
            x_dot=state.x_dot + params.tau * cart,
            theta=state.theta + params.tau * state.theta_dot,
            theta_dot=state.theta_dot + params.tau * pole,
            time=state.time + 1,
        )
        fallen = self.is_terminated(state, params)
        outside = (jnp.abs(state.x) > params.safe_x) | (jnp.abs(state.theta) > params.safe_theta)
        return Transition(state, 1.0, {"safe_zone": outside}, terminated=fallen, failed=fallen)

    def get_obs(self, state: dynamics.EnvState, params: Any = None, key: Any = None) -> Array:
        return self._dynamics.get_obs(state)

    def watched(self, obs: Array, state: Any) -> Any:
        return state

    def is_terminated(self, state: dynamics.EnvState, params: CartPoleParams) -> Array:
        return self._dynamics.is_terminated(state, params)

    def action_space(self, params: CartPoleParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, params: CartPoleParams | None = None) -> spaces.Box:
        # The last step overshoots a threshold by an amount that grows with force and time step.
        return box(-jnp.inf, jnp.inf, (4,))


PROBLEMS = {
    "CartPole-v1": Problem(
        summary="Balance a pole on a cart, and keep both near the centre.",
        config_model=CartPoleConfig,
        build=lambda config, rules: CartPole(config),
    )
}
