"""Acrobot with gymnax's dynamics, with a cost for overspeeding the elbow."""

import math
from types import MappingProxyType
from typing import Any

import jax.numpy as jnp
from gymnax.environments import spaces
from gymnax.environments.classic_control import acrobot as dynamics
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount
from jaxsafe.core.env import Transition, box
from jaxsafe.core.registry import Problem
from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Params, Scalar, as_float
from jaxsafe.envs.common import MAX_EPISODE_STEPS, ActuatedEnv, from_config
from jaxsafe.envs.control.trigonometry import sin_cos

GRAVITY, MAX_START_SPEED = 9.8, 0.1

#: The angles of shoulder and elbow and then their speeds, or the rates of those four.
Joints = tuple[Scalar, ...]


class AcrobotConfig(Config):
    available_torque: tuple[Number, Number, Number] = (-1.0, 0.0, 1.0)
    """Elbow torque of each action, N m."""
    dt: Positive = 0.2
    """Duration of a step, s."""
    link_length_1: Positive = 1.0
    """Length of the upper link, m."""
    link_mass_1: Positive = 1.0
    """Mass of the upper link, kg."""
    link_mass_2: Positive = 1.0
    """Mass of the lower link, kg."""
    link_com_pos_1: NonNegative = 0.5
    """Distance from the shoulder to the upper link's centre of mass, m."""
    link_com_pos_2: NonNegative = 0.5
    """Distance from the elbow to the lower link's centre of mass, m."""
    link_moi: Positive = 1.0
    """Moment of inertia of each link, kg m²."""
    max_vel_1: Positive = 4 * math.pi
    """Speed at which the shoulder saturates, rad/s."""
    max_vel_2: Positive = 9 * math.pi
    """Speed at which the elbow saturates, rad/s."""
    safe_elbow_speed: NonNegative = 6.0
    """Elbow speed past which a step costs 1, rad/s."""
    max_steps_in_episode: PositiveCount = Field(500, le=MAX_EPISODE_STEPS)
    """Steps after which the episode is truncated."""


class AcrobotParams(Params):
    available_torque: Float[Array, "3"]
    dt: Scalar
    link_length_1: Scalar
    link_mass_1: Scalar
    link_mass_2: Scalar
    link_com_pos_1: Scalar
    link_com_pos_2: Scalar
    link_moi: Scalar
    max_vel_1: Scalar
    max_vel_2: Scalar
    safe_elbow_speed: Scalar


def rates(joints: Joints, torque: Scalar, params: AcrobotParams) -> Joints:
    """The equations of motion, as in Sutton and Barto's book and in gymnax.

    gymnax's own would spend most of a rollout in `jnp.sin` and `jnp.cos`.
    """
    shoulder, elbow, speed_1, speed_2 = joints
    (sin_1, cos_1), (sin_2, cos_2) = materialised((sin_cos(shoulder), sin_cos(elbow)))
    upper_moment = params.link_mass_1 * params.link_com_pos_1
    lower_moment = params.link_mass_2 * params.link_com_pos_2
    elbow_moment = params.link_mass_2 * params.link_length_1
    coupling = lower_moment * params.link_length_1

    lower = lower_moment * params.link_com_pos_2 + params.link_moi
    upper = upper_moment * params.link_com_pos_1 + elbow_moment * params.link_length_1
    mixed = lower + coupling * cos_2
    whole = upper + params.link_moi + mixed + coupling * cos_2

    sag = GRAVITY * lower_moment * (sin_1 * cos_2 + cos_1 * sin_2)
    on_shoulder = coupling * speed_2 * (speed_2 + 2 * speed_1) * sin_2 - sag
    on_shoulder -= GRAVITY * (upper_moment + elbow_moment) * sin_1
    on_elbow = torque - coupling * speed_1**2 * sin_2 - sag
    determinant = whole * lower - mixed**2
    return (
        speed_1,
        speed_2,
        (lower * on_shoulder - mixed * on_elbow) / determinant,
        (whole * on_elbow - mixed * on_shoulder) / determinant,
    )


def integrate(joints: Joints, torque: Scalar, params: AcrobotParams) -> Joints:
    """One step of the classical Runge-Kutta method."""
    slopes = [rates(joints, torque, params)]
    for share in (0.5, 0.5, 1):
        ahead = (x + share * params.dt * rate for x, rate in zip(joints, slopes[-1], strict=True))
        slopes.append(rates(tuple(ahead), torque, params))
    return tuple(
        x + params.dt / 6 * (a + 2 * b + 2 * c + d)
        for x, a, b, c, d in zip(joints, *slopes, strict=True)
    )


class Acrobot(ActuatedEnv):
    """Swing a two-link pendulum above the bar without overspeeding its elbow."""

    version = 1
    actuator_names = ("torque",)
    cost_limit = 8.0
    # Hanging still is free of cost and gives no gradient, so a large multiplier traps the learner.
    training_defaults = MappingProxyType(
        {"steps": 1_000_000, "multiplier_max": 2, "cost_margin": 0.25}
    )

    def __init__(self, config: AcrobotConfig) -> None:
        self._config = config
        self._dynamics = dynamics.Acrobot()
        self.declare(
            observations={
                "cos_shoulder": "cosine of the upper link's angle from hanging down",
                "sin_shoulder": "sine of that angle",
                "cos_elbow": "cosine of the lower link's angle to the upper one",
                "sin_elbow": "sine of that angle",
                "shoulder_velocity": "angular velocity of the shoulder, rad/s",
                "elbow_velocity": "angular velocity of the elbow, rad/s",
            },
            actions={
                "torque_negative": "turn the elbow clockwise",
                "torque_zero": "let the elbow swing",
                "torque_positive": "turn the elbow anticlockwise",
            },
            costs={"elbow_speed": "|elbow_velocity| > safe_elbow_speed after the step"},
        )

    @property
    def default_params(self) -> AcrobotParams:
        return from_config(AcrobotParams, self._config)

    def start(self, key: PRNGKeyArray, params: AcrobotParams) -> dynamics.EnvState:
        return self._dynamics.reset_env(key, params)[1]

    def efforts(self, action: Array, params: AcrobotParams) -> Float[Array, "1"]:
        """The torque at the elbow."""
        return params.available_torque[jnp.clip(action, 0, 2).astype(jnp.int32)][None]

    def drive(
        self, key: PRNGKeyArray, state: Any, action: Array, efforts: Array, params: AcrobotParams
    ) -> Transition:
        joints = (state.joint_angle1, state.joint_angle2, state.velocity_1, state.velocity_2)
        shoulder, elbow, speed_1, speed_2 = integrate(joints, materialised(efforts[0]), params)
        state = dynamics.EnvState(
            joint_angle1=dynamics.wrap(shoulder, -jnp.pi, jnp.pi),
            joint_angle2=dynamics.wrap(elbow, -jnp.pi, jnp.pi),
            velocity_1=jnp.clip(speed_1, -params.max_vel_1, params.max_vel_1),
            velocity_2=jnp.clip(speed_2, -params.max_vel_2, params.max_vel_2),
            time=state.time + 1,
        )
        at_goal = self.is_terminated(state, params)
        too_fast = jnp.abs(state.velocity_2) > params.safe_elbow_speed
        return Transition(state, jnp.where(at_goal, 0, -1), {"elbow_speed": too_fast}, at_goal)

    def get_obs(self, state: dynamics.EnvState, params: Any = None, key: Any = None) -> Array:
        (sin_1, cos_1), (sin_2, cos_2) = _angles(state)
        return jnp.stack([cos_1, sin_1, cos_2, sin_2, state.velocity_1, state.velocity_2])

    def is_terminated(self, state: dynamics.EnvState, params: AcrobotParams) -> Array:
        """Whether the tip is more than a link's length above the bar."""
        (sin_1, cos_1), (sin_2, cos_2) = _angles(state)
        return sin_1 * sin_2 - cos_1 * cos_2 - cos_1 > 1

    def watched(self, obs: Array, state: Any) -> Any:
        return state

    def action_space(self, params: AcrobotParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, params: AcrobotParams) -> spaces.Box:
        speeds = jnp.maximum(jnp.stack([params.max_vel_1, params.max_vel_2]), MAX_START_SPEED)
        high = jnp.concatenate([jnp.ones(4), speeds])
        return box(-high, high)


def _angles(state: dynamics.EnvState) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    return materialised(
        (sin_cos(as_float(state.joint_angle1)), sin_cos(as_float(state.joint_angle2)))
    )


PROBLEMS = {
    "Acrobot-v1": Problem(
        summary="Swing a two-link pendulum above the bar without overspeeding its elbow.",
        config_model=AcrobotConfig,
        build=lambda config, rules: Acrobot(config),
    )
}
