"""The locomotion task: starts, observation, reward and cost around a simulator's physics."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.env import Transition, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.envs.common import ActuatedEnv, from_config
from jaxsafe.envs.locomotion.config import LocomotionConfig
from jaxsafe.envs.locomotion.robots import Robot
from jaxsafe.envs.locomotion.sensors import sensors
from jaxsafe.envs.locomotion.types import LocomotionParams, LocomotionState

if TYPE_CHECKING:
    from jaxsafe.envs.locomotion.physics import Simulator


class Locomotion(ActuatedEnv):
    """Move a robot forward, within a speed limit."""

    version = 1

    def __init__(self, robot: Robot, config: LocomotionConfig) -> None:
        self._robot, self._config = robot, config
        self.training_defaults = dict(robot.training_defaults)
        try:
            simulator = self.simulator
        except ImportError as error:
            raise InputError(
                f"The locomotion tasks need Brax, which cannot be imported ({error}). "
                'Install it with: pip install "jaxsafe[brax]"'
            ) from error
        entries = sensors(robot, simulator.joint_spans)
        measure = "forward velocity" if robot.planar else "speed over the floor"
        self.declare(
            observations={name: sensor.meaning for name, sensor in entries.items()},
            actions={
                joint: f"torque on the {joint} joint, as a share of its maximum"
                for joint in simulator.motor_joints
            },
            costs={"velocity": f"the torso's {measure} in the step exceeds safe_velocity"},
        )
        self.actuator_names = self.action_names
        #: The factor on additive sensor faults that are given in PyBullet's scaled units.
        self.sensor_scale = np.array([sensor.scale for sensor in entries.values()])
        #: Backends give different tasks, so results name theirs.
        self.variant = f"{config.backend} backend"

    @property
    def simulator(self) -> "Simulator":
        """Looked up at each use, as there is one for each float type."""
        from jaxsafe.envs.locomotion import physics

        return physics.simulator(self._robot.model, self._config.backend)

    @property
    def default_params(self) -> LocomotionParams:
        return from_config(LocomotionParams, self._config)

    def start(self, key: PRNGKeyArray, params: LocomotionParams) -> LocomotionState:
        simulator, noise = self.simulator, self._robot.start_noise
        # Split as Brax does, so that a key gives the same start in both.
        _, q_key, qd_key = jax.random.split(key, 3)
        q, shape = simulator.start_pose, (simulator.num_velocities,)
        q += jax.random.uniform(q_key, q.shape, minval=-noise, maxval=noise)
        if self._robot.normal_start_velocities:
            qd = noise * jax.random.normal(qd_key, shape)
        else:
            qd = jax.random.uniform(qd_key, shape, minval=-noise, maxval=noise)
        return LocomotionState(time=jnp.int32(0), body=simulator.place(q, qd))

    def efforts(
        self, action: Float[Array, " motors"], params: LocomotionParams
    ) -> Float[Array, " motors"]:
        """What healthy motors deliver for `action`, as shares of their maximum."""
        return jnp.clip(as_float(action), -1, 1)

    def drive(
        self,
        key: PRNGKeyArray,
        state: LocomotionState,
        action: Float[Array, " motors"],
        efforts: Float[Array, " motors"],
        params: LocomotionParams,
    ) -> Transition:
        """A step in which the motors deliver `efforts`, even past ±1, and `action` is paid for."""
        robot, simulator = self._robot, self.simulator
        body = simulator.advance(state.body, as_float(efforts), params)
        forward, sideways, _ = (body.torso - state.body.torso) / simulator.step_seconds
        control_cost = robot.control_weight * jnp.square(as_float(action)).sum()
        reward = forward + robot.alive_bonus - control_cost
        velocity = forward if robot.planar else jnp.hypot(forward, sideways)
        costs = {"velocity": velocity > params.safe_velocity}
        fallen = robot.has_fallen(body)
        state = LocomotionState(time=state.time + 1, body=body)
        return Transition(state, reward, costs, terminated=fallen, failed=fallen)

    def get_obs(self, state: LocomotionState, params: Any = None, key: Any = None) -> Array:
        robot, body = self._robot, state.body
        if not robot.planar:
            pose = body.q[2:]
        elif robot.relative_height:
            pose = body.q[1:]
        else:
            pose = jnp.concatenate([body.torso[2:], body.q[2:]])
        return jnp.concatenate([pose, jnp.clip(body.qd, -robot.velocity_clip, robot.velocity_clip)])

    def watched(self, obs: PyTree, state: LocomotionState) -> PyTree:
        """The whole body, since the observation omits some of it and clips more."""
        return obs, state.body

    def is_terminated(self, state: LocomotionState, params: LocomotionParams) -> Array:
        return self._robot.has_fallen(state.body)

    def action_space(self, params: LocomotionParams | None = None) -> spaces.Box:
        return box(-1, 1, (len(self.action_names),))

    def observation_space(self, params: LocomotionParams | None = None) -> spaces.Box:
        # Joint limits are soft, and a start's quaternion is not normalised.
        high = np.full(len(self.observation_names), np.inf)
        high[-self.simulator.num_velocities :] = self._robot.velocity_clip
        return box(-high, high)
