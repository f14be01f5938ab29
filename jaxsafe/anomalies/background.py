"""Sensor noise that is part of nominal episodes, and so has no label."""

from typing import Any

import jax.numpy as jnp
from gymnax.environments import spaces
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxsafe.anomalies.anomaly import checked
from jaxsafe.anomalies.injection import array_space
from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, StepResult, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.extended import Extended
from jaxsafe.core.runtime import draws
from jaxsafe.core.shield import under_shield
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.core.wrappers import Wrapper


class NoisyParams(Extended):
    sensor_noise: Float[Array, "*obs"]


class _Noisy(Wrapper):
    label = "anomalies.with_sensor_noise"

    def unwrap(self, tree: PyTree) -> PyTree:
        return tree.inner if isinstance(tree, NoisyParams) else tree

    @property
    def default_params(self) -> NoisyParams:
        return NoisyParams(self.inner.default_params, as_float(0))

    def _read(self, key: PRNGKeyArray | None, obs: Array, params: NoisyParams) -> Array:
        if key is None:
            return as_float(obs)
        # Injected faults use the streams from 1 up.
        return obs + params.sensor_noise * draws.normal(draws.side_key(key, 0), obs.shape)

    def reset_env(self, key: PRNGKeyArray, params: NoisyParams) -> tuple[Array, PyTree]:
        obs, state = super().reset_env(key, params)
        return self._read(key, obs, params), state

    def reset_to(
        self, scenario: Scenario, params: NoisyParams, key: PRNGKeyArray | None = None
    ) -> tuple[Array, PyTree]:
        obs, state = super().reset_to(scenario, params, key)
        return self._read(key, obs, params), state

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        reading = self._read(key, obs, params)
        return reading, state, reward, terminated, info | {"sensor_noise": reading - obs}

    def observe(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Array:
        return self._read(key, super().observe(key, state, action, params), params)

    def observation_space(self, params: Any = None) -> spaces.Box:
        return box(-jnp.inf, jnp.inf, super().observation_space(params).shape)


def with_sensor_noise(env: Env, params: Any, std: ArrayLike) -> tuple[ConstrainedEnv, NoisyParams]:
    """Add background noise to every observation. It has no onset or label, and faults go on top.

    `std` is one number or one for every sensor, and becomes `params.sensor_noise`. Each step's
    draw is `info["sensor_noise"]`.
    """
    shape, std = tuple(array_space(env, params).shape), checked("std", std, 0)
    if std.shape not in ((), shape):
        raise InputError(f"std must be one number or have the shape {shape}, not {std.shape}.")
    if hasattr(params, "sensor_noise") and isinstance(params, Extended):
        raise InputError(f"{env.name} already has sensor noise. Replace params.sensor_noise.")
    return under_shield(_Noisy, env), NoisyParams(params, jnp.broadcast_to(std, shape))
