"""`SensorFaults`: the faults of sensors, as a wrapper for any Gymnasium environment."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.background import with_sensor_noise
from jaxsafe.anomalies.injection import inject
from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, Transition, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.structs import Params, State, as_float

_LABELS = ("anomalous", "onset", "faulty_sensors", "differs", "clean_observation")


class _Reading(State):
    obs: Array


class _Sensors(ConstrainedEnv):
    """It observes its action, so that `inject` can corrupt what another simulator observed."""

    def __init__(self, shape: tuple[int, ...], names: Sequence[str]) -> None:
        self._shape = shape
        self.observation_names = self.action_names = tuple(names)

    @property
    def default_params(self) -> Params:
        return Params(max_steps_in_episode=1)

    def sample_scenario(self, key: PRNGKeyArray, params: Any) -> dict[str, Array]:
        return {"obs": as_float(jnp.zeros(self._shape))}

    def begin(self, scenario: Scenario, params: Any) -> _Reading:
        return _Reading(time=jnp.int32(0), obs=as_float(scenario["obs"]))

    def transition(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Transition:
        return Transition(_Reading(time=state.time + 1, obs=as_float(action)), 0.0, {}, False)

    def observe(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Array:
        return state.obs

    def observation_space(self, params: Any = None) -> spaces.Box:
        return box(-jnp.inf, jnp.inf, self._shape)

    action_space = observation_space


class SensorFaults(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """A sensor fault in a Gymnasium environment whose observations are a `Box` of floats.

    It acts as under `inject`, and each step's `info` gains the same labels. The seed of `reset`
    also decides the fault's draws, and leaves the environment's own as they were.

    Args:
        env: One environment. For a vector of them, wrap each.
        anomaly: Any fault of the sensors, or `one_of` several.
        sensor_names: One for each entry of the observation, so that a fault can name them.
        sensor_noise: As for `with_sensor_noise`, under the fault.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        anomaly: Anomaly,
        sensor_names: Sequence[str] | None = None,
        sensor_noise: ArrayLike | None = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"SensorFaults wraps one Gymnasium environment, not a {type(env).__name__}. Wrap "
                "each member of a vector; and for a jaxsafe or gymnax one, use anomalies.inject."
            )
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, anomaly=anomaly, sensor_names=sensor_names, sensor_noise=sensor_noise
        )
        gymnasium.Wrapper.__init__(self, env)
        space = env.observation_space
        if not isinstance(space, gymnasium.spaces.Box) or space.low.dtype.kind != "f":
            raise InputError(f"SensorFaults needs a Box of floats as observations, not {space}.")
        kinds = getattr(anomaly, "kinds", ())
        for kind in (kind for kind in kinds if kind.target != "sensors"):
            raise InputError(f"SensorFaults alters observations alone, which {kind.name} does not.")
        count = math.prod(space.shape)
        names = [f"obs_{n}" for n in range(count)] if sensor_names is None else list(sensor_names)
        if len(set(names)) != count or len(names) != count:
            raise InputError(f"sensor_names takes {count} different names, not {names!r:.80}.")

        sensors = _Sensors(space.shape, names)
        task: tuple[Any, Any] = sensors, sensors.default_params
        if sensor_noise is not None:
            task = with_sensor_noise(*task, sensor_noise)
        self._task = inject(*task, anomaly)
        is_free = np.asarray(anomaly.sensors.at_risk(names)).reshape(space.shape)
        is_free = is_free | (sensor_noise is not None)
        low, high = np.where(is_free, -np.inf, space.low), np.where(is_free, np.inf, space.high)
        self._dtype = space.low.dtype
        self.observation_space = gymnasium.spaces.Box(
            low.astype(self._dtype), high.astype(self._dtype), dtype=self._dtype.type
        )
        self._seeds, self._lane = np.random.default_rng(), None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._seeds = np.random.default_rng([seed, 1])
        seed = int(self._seeds.integers(2**31))
        reading, self._lane = _first(*self._task, seed, np.asarray(obs))
        return self._merged(obs, reading), info

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._lane is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        obs, reward, terminated, truncated, info = self.env.step(action)
        reading, labels, self._lane = _next(*self._task, self._lane, np.asarray(obs))
        own = {name: np.array(label) for name, label in labels.items()}
        own["clean_observation"] = self._merged(obs, own["clean_observation"])
        # A fault further in has labels too.
        for name in ("anomalous", "faulty_sensors", "differs"):
            own[name] = own[name] | info.get(name, False)
        own["onset"] = np.minimum(own["onset"], info.get("onset", own["onset"]))
        own["clean_observation"] = info.get("clean_observation", own["clean_observation"])
        plain = {name: x if np.ndim(x) else x.item() for name, x in own.items()}
        return self._merged(obs, reading), reward, terminated, truncated, info | plain

    def _merged(self, obs: Any, reading: Any) -> np.ndarray:
        """A sound sensor keeps the digits that JAX's float32 lacks."""
        obs, reading = np.asarray(obs), np.asarray(reading)
        return np.where(reading == obs.astype(reading.dtype), obs, reading).astype(self._dtype)


@program("env")
def _first(env: Any, params: Any, seed: Any, obs: Any) -> tuple[Array, Any]:
    key, later = jax.random.split(jax.random.key(seed))
    reading, state = env.reset_to({"obs": obs}, params, key)
    return reading, (later, state)


@program("env")
def _next(env: Env, params: Any, lane: Any, obs: Any) -> tuple[Array, dict[str, Array], Any]:
    key, state = lane
    reading, state, *_, info = env.step_env(jax.random.fold_in(key, state.time), state, obs, params)
    return reading, {name: info[name] for name in _LABELS}, (key, state)
