"""`inject`: the wrapper that puts an anomaly into an environment."""

import functools
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.anomalies.anomaly import NOMINAL, Anomaly, Moment, Target, nominal
from jaxsafe.anomalies.changes import changed, require_effect
from jaxsafe.anomalies.course import blended
from jaxsafe.anomalies.sensors import AUTOCORRELATION
from jaxsafe.core.env import ConstrainedEnv, Driven, Env, Scenario, StepResult, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.extended import Extended
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.runtime import draws
from jaxsafe.core.shield import under_shield
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.core.wrappers import Wrapper, layers

NEVER = 2**31 - 1


class FaultyParams(Extended):
    anomaly: Anomaly


class FaultyState(Extended):
    """What the anomaly's kinds do not need is None."""

    onset: Int[Array, ""]
    #: Which of `one_of`'s faults this episode has.
    member: Int[Array, ""] | None
    faulty_sensors: Bool[Array, "*obs"]
    sensor_memory: Float[Array, "rows ..."] | None
    #: The last observation, where it cannot be worked out again.
    reading: Float[Array, "*obs"] | None
    faulty_actuators: Bool[Array, "*efforts"] | None
    actuator_memory: Float[Array, "rows ..."] | None
    in_burst: Bool[Array, ""] | None = None

    def weight(self, anomaly: Anomaly, time: Array) -> Array:
        """How much of the anomaly acts at step `time`."""
        if anomaly.course is None or self.in_burst is None:
            return time > self.onset
        return anomaly.course.weight(self.in_burst, as_float(time - self.onset))


class Injected(Wrapper):
    """An environment that reads its anomaly from `params.anomaly`, by default `anomaly`."""

    label = "anomalies.inject"

    def __init__(self, inner: Env, anomaly: Anomaly | None = None) -> None:
        super().__init__(inner)
        self._default = anomaly
        # The environment gets its keys untouched, and each fault has a stream of its own.
        self._stream = 1 + sum(isinstance(layer, Injected) for layer in layers(inner))

    def unwrap(self, tree: PyTree) -> PyTree:
        if not isinstance(tree, Extended):
            raise InputError("An injected environment takes the params that inject returned.")
        return tree.inner

    @property
    def default_params(self) -> FaultyParams:
        return FaultyParams(self.inner.default_params, self._default or nominal())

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
        """Draw an episode's targets and onset. Its first observation is always clean."""
        targets_key, onset_key, member_key = (
            draws.side_key(draws.side_key(key, self._stream), n) for n in range(3)
        )
        member = None
        if (chances := params.anomaly.chances) is not None:
            member = jax.random.choice(member_key, len(chances), p=chances)
        anomaly, obs = _single(params.anomaly, member), as_float(obs)

        def memory(target: Target, first: Array) -> Array | None:
            rows = anomaly.memory_rows(target)
            return jnp.broadcast_to(first, (rows, *first.shape)) if rows else None

        actuators = actuator_memory = None
        if anomaly.kinds_on("actuators"):
            command = self.action_space(params).sample(key)
            idle = jnp.zeros_like(self.efforts(command, params))
            actuators = anomaly.actuators.draw(targets_key, self.actuator_names).reshape(idle.shape)
            actuator_memory = memory("actuators", idle)
        sensors = anomaly.sensors.draw(targets_key, self.observation_names).reshape(obs.shape)
        return obs, FaultyState(
            state,
            onset=jnp.where(anomaly.kind == NOMINAL, NEVER, anomaly.onset.draw(onset_key)),
            member=member,
            faulty_sensors=sensors,
            sensor_memory=memory("sensors", obs),
            reading=obs if anomaly.memory_rows("sensors") else None,
            faulty_actuators=actuators,
            actuator_memory=actuator_memory,
            in_burst=None if anomaly.course is None else jnp.bool_(False),
        )

    def step_env(
        self, key: PRNGKeyArray, state: FaultyState, action: Any, params: FaultyParams
    ) -> StepResult:
        anomaly, time = _single(params.anomaly, state.member), state.time + 1
        anomalous = time > state.onset
        if anomaly.course is not None and state.in_burst is not None:
            own_key = draws.side_key(draws.side_key(key, self._stream), 0)
            burst = anomaly.course.next_burst(own_key, state.in_burst, as_float(time - state.onset))
            state = state.replace(in_burst=burst)
        weight = state.weight(anomaly, time)
        plant = params.replace(inner=changed(params.inner, anomaly.changes, weight))
        applied, is_altered = action, _any_differ(plant.inner, params.inner)
        if anomaly.kinds_on("actuators"):
            asked = (
                action
                if isinstance(action, Driven)
                else Driven(action, self.efforts(action, plant))
            )
            efforts, memory = self._corrupt("actuators", key, asked.efforts, time, state, anomaly)
            applied, state = Driven(asked.command, efforts), state.replace(actuator_memory=memory)
            is_altered |= _any_differ(efforts, asked.efforts)

        obs, inner_state, reward, terminated, info = super().step_env(key, state, applied, plant)
        if anomaly.changes or anomaly.kinds_on("actuators"):
            # This second step is compiled away unless "differs" is asked for.
            *usual, usual_info = super().step_env(key, state, action, params)
            outcome = (obs, inner_state, reward, terminated, info["cost"])
            is_altered &= _any_differ(outcome, (*usual, usual_info["cost"]))

        clean, noise = as_float(obs), info.get("sensor_noise", 0.0)
        reading, memory = self._corrupt("sensors", key, clean, time, state, anomaly, noise)
        stored = None if memory is None else reading
        state = state.replace(inner=inner_state, sensor_memory=memory, reading=stored)
        labels = {
            "anomalous": anomalous,
            "faulty_sensors": anomalous & state.faulty_sensors,
            "differs": is_altered | _any_differ(reading, clean),
        }
        labels = {name: label | info.get(name, False) for name, label in labels.items()}
        labels["onset"] = jnp.minimum(state.onset, info.get("onset", NEVER))
        return reading, state, reward, terminated, {"clean_observation": clean} | info | labels

    def observe(
        self, key: PRNGKeyArray, state: FaultyState, action: Any, params: FaultyParams
    ) -> Array:
        if state.reading is not None:
            return state.reading
        anomaly = _single(params.anomaly, state.member)
        plant = changed(params.inner, anomaly.changes, state.weight(anomaly, state.time))
        clean = as_float(self.inner.observe(key, state.inner, action, plant))
        return self._corrupt("sensors", key, clean, state.time, state, anomaly)[0]

    def _corrupt(
        self,
        target: Target,
        key: PRNGKeyArray,
        clean: Array,
        time: Array,
        state: FaultyState,
        anomaly: Anomaly,
        background: Array | float = 0.0,
    ) -> tuple[Array, Array | None]:
        """The readings or efforts at step `time`, and the next memory."""
        hit, memory = state.faulty_sensors, state.sensor_memory
        if target == "actuators":
            hit, memory = jnp.asarray(state.faulty_actuators), state.actuator_memory
        rows = jnp.zeros((0, *clean.shape), clean.dtype) if memory is None else memory
        clocks = as_float(time - state.onset), as_float(time)
        now = Moment(draws.side_key(key, self._stream), clean, *clocks, rows, background)
        faulty, rows = anomaly.corrupt(target, now)
        value = jnp.where(hit, blended(clean, faulty, state.weight(anomaly, time)), clean)
        return value, None if memory is None else rows

    def observation_space(self, params: FaultyParams | None = None) -> spaces.Box:
        """The inner space, unbounded on every sensor that the fault, or any in a stack, can hit.

        The inner bounds may rest on `params` or the action box, so other faults lift them all.
        """
        space = super().observation_space(params)
        anomaly = (self.default_params if params is None else params).anomaly
        unbounded = anomaly.sensors.at_risk(self.observation_names).reshape(space.shape)
        unbounded |= bool(anomaly.changes or anomaly.kinds_on("actuators"))
        low, high = box_bounds(space)
        return box(jnp.where(unbounded, -jnp.inf, low), jnp.where(unbounded, jnp.inf, high))


def _any_differ(first: PyTree, second: PyTree) -> Bool[Array, ""]:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    differences = (jnp.any(a != b) for a, b in pairs if a is not b)
    return functools.reduce(jnp.logical_or, differences, jnp.bool_(False))


def _single(anomaly: Anomaly, member: Array | None) -> Anomaly:
    if member is not None:
        return anomaly.at(member)
    if anomaly.kind.ndim:
        raise InputError(
            "params.anomaly is a stack of faults. Map over it: "
            "jax.vmap(lambda fault: ... params.replace(anomaly=fault) ...)(faults)."
        )
    return anomaly


def refuse_gymnasium(env: Any) -> None:
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise InputError(
            "This is a Gymnasium environment. Wrap it: anomalies.SensorFaults(env, anomaly)."
        )


def array_space(env: Env, params: Any) -> spaces.Box:
    """The observation space, if it is one that anomalies fit."""
    refuse_gymnasium(env)
    space = env.observation_space(params)
    if not isinstance(space, spaces.Box):
        raise InputError(f"Anomalies need an array observation, but {env.name} has {space!r}.")
    return space


def inject(
    env: Env, params: Any, anomaly: Anomaly | None = None
) -> tuple[ConstrainedEnv, FaultyParams]:
    """Put an anomaly into any environment with array observations.

    Step t, counted from 1, is anomalous when t > onset. Under a sensor fault, state, reward and
    cost stay clean. `info` gains these entries, which go with `info["final_observation"]`:

    - "anomalous": whether the step is after the onset; "onset": the episode's.
    - "clean_observation": what healthy sensors would read; "faulty_sensors": which are hit.
    - "differs": whether the anomaly changed a reading, the state, reward or cost at this step.

    The new parameters hold the anomaly as `params.anomaly`, beside the environment's own fields.
    Replace it to change the anomaly; inject again to add a second one on top. For a Gymnasium
    environment, see `SensorFaults`.
    """
    refuse_gymnasium(env)
    if not isinstance(anomaly, Anomaly):
        raise InputError(f"inject takes an anomaly, such as noise(std=0.1), not {anomaly!r}.")
    array_space(env, params)
    if AUTOCORRELATION in anomaly.kinds and not hasattr(params, "sensor_noise"):
        raise InputError(
            "autocorrelation recolours the sensors' own noise, and there is none. Add some first, "
            "with anomalies.with_sensor_noise."
        )
    injected, extended = under_shield(Injected, env), FaultyParams(params, anomaly)
    # Unknown names are refused now, not at the first step.
    injected.observation_space(extended)
    if anomaly.kinds_on("actuators"):
        anomaly.actuators.at_risk(injected.actuator_names)
    for name in anomaly.changes:
        require_effect(env, params, name)
    return injected, extended
