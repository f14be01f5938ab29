"""`inject`: the wrapper that corrupts an environment's observations."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsafe.anomalies.anomaly import NOMINAL, Anomaly
from jaxsafe.anomalies.faults import nominal
from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, StepResult, box, side_stream
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.core.wrappers import Wrapper, layers


class _Extended(struct.PyTreeNode):
    """Adds fields to `inner`, whose own fields can still be read and replaced from here."""

    inner: PyTree

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.replace = _Extended._replace  # type: ignore[method-assign, assignment]

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def _replace(self, **updates: Any) -> Self:
        fields = {name: updates.pop(name, value) for name, value in vars(self).items()}
        if updates:
            fields["inner"] = fields["inner"].replace(**updates)
        return type(self)(**fields)


class FaultyParams(_Extended):
    anomaly: Anomaly


class FaultyState(_Extended):
    faulty_sensors: Bool[Array, "*obs"]
    onset: Int[Array, ""]


class _FaultySensors(Wrapper):
    label = "anomalies.inject"

    def __init__(self, inner: Env) -> None:
        super().__init__(inner)
        # The environment gets its keys untouched, and each fault has a stream of its own.
        self._stream = 1 + sum(isinstance(layer, _FaultySensors) for layer in layers(inner))

    def unwrap(self, tree: PyTree) -> PyTree:
        if not isinstance(tree, _Extended):
            raise InputError("An injected environment takes the params that inject returned.")
        return tree.inner

    @property
    def default_params(self) -> FaultyParams:
        return FaultyParams(self.inner.default_params, nominal())

    def reset_env(self, key: PRNGKeyArray, params: FaultyParams) -> tuple[Array, FaultyState]:
        return self._arm(key, *super().reset_env(key, params), params)

    def reset_to(
        self, scenario: Scenario, params: FaultyParams, key: PRNGKeyArray | None = None
    ) -> tuple[Array, FaultyState]:
        key = jax.random.key(0) if key is None else key
        return self._arm(key, *super().reset_to(scenario, params, key), params)

    def _arm(
        self, key: PRNGKeyArray, obs: Array, state: PyTree, params: FaultyParams
    ) -> tuple[Array, FaultyState]:
        """Draw an episode's sensors and onset. Its first observation is always clean."""
        anomaly = _single(params.anomaly, obs.shape)
        sensors_key, onset_key = jax.random.split(side_stream(key, self._stream))
        faulty = anomaly.sensors.draw(sensors_key, self.observation_names).reshape(obs.shape)
        return as_float(obs), FaultyState(state, faulty, anomaly.onset.draw(onset_key))

    def step_env(
        self, key: PRNGKeyArray, state: FaultyState, action: Any, params: FaultyParams
    ) -> StepResult:
        obs, inner_state, reward, terminated, info = super().step_env(key, state, action, params)
        state = state.replace(inner=inner_state)
        reading, anomalous = self._read(key, as_float(obs), state, params)
        labels = {
            "anomalous": anomalous | info.get("anomalous", False),
            "clean_observation": info.get("clean_observation", as_float(obs)),
        }
        return reading, state, reward, terminated, info | labels

    def observe(
        self, key: PRNGKeyArray, state: FaultyState, action: Any, params: FaultyParams
    ) -> Array:
        clean = as_float(super().observe(key, state, action, params))
        return self._read(key, clean, state, params)[0]

    def _read(
        self, key: PRNGKeyArray, clean: Array, state: FaultyState, params: FaultyParams
    ) -> tuple[Array, Bool[Array, ""]]:
        anomaly = _single(params.anomaly, clean.shape)
        elapsed = state.time - state.onset
        anomalous = (elapsed > 0) & (anomaly.kind != NOMINAL)
        faulty = anomaly.corrupt(side_stream(key, self._stream), clean, elapsed)
        return jnp.where(anomalous & state.faulty_sensors, faulty, clean), anomalous

    def observation_space(self, params: FaultyParams | None = None) -> spaces.Box:
        """The inner space, unbounded on every sensor that the fault, or any in a stack, can hit."""
        space = super().observation_space(params)
        sensors = (self.default_params if params is None else params).anomaly.sensors
        batch_axes = tuple(range(sensors.fraction.ndim))
        at_risk = sensors.replace(
            selected=sensors.selected.any(batch_axes), fraction=jnp.ceil(sensors.fraction.max())
        )
        unbounded = at_risk.chosen(self.observation_names).reshape(space.shape)
        low, high = box_bounds(space)
        return box(jnp.where(unbounded, -jnp.inf, low), jnp.where(unbounded, jnp.inf, high))


def _single(anomaly: Anomaly, shape: tuple[int, ...]) -> Anomaly:
    """`anomaly`, if it is one fault that fits an observation of this shape."""
    if anomaly.kind.ndim:
        raise InputError(
            "params.anomaly is a stack of faults. Map over it: "
            "jax.vmap(lambda fault: ... params.replace(anomaly=fault) ...)(faults)."
        )
    for name, strength in anomaly.strengths.items():
        if strength.shape not in ((), shape):
            raise InputError(
                f"{name} must be one number or have the observation's shape {shape}, "
                f"not {strength.shape}."
            )
    return anomaly


def inject(env: Env, params: Any, anomaly: Anomaly) -> tuple[ConstrainedEnv, FaultyParams]:
    """Put a sensor fault into any environment with array observations.

    Step t, counted from 1, is anomalous when t > onset. State, reward and cost stay clean. `info`
    gains "anomalous" and "clean_observation", which describe `info["final_observation"]`.

    The new parameters hold the fault as `params.anomaly`, beside the environment's own fields.
    Replace it to change the fault; inject again to add a second one on top.
    """
    if not isinstance(anomaly, Anomaly):
        raise InputError(f"inject takes an anomaly, such as noise(std=0.1), not {anomaly!r}.")
    space = env.observation_space(params)
    if not isinstance(space, spaces.Box):
        raise InputError(f"Sensor faults need an array observation, but {env.name} has {space!r}.")
    env, params = _FaultySensors(env), FaultyParams(params, anomaly)
    env.observation_space(params)  # Refuses an unknown sensor now, not at the first step.
    return env, params
