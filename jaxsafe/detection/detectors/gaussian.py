"""An ensemble of Gaussian models of the next reading, given the last one and the action.

After PEDM (Haider et al., AAMAS 2023).
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import NonNegative
from jaxsafe.core.structs import PyTree, as_float, float_dtype
from jaxsafe.detection.detector import Detector
from jaxsafe.detection.detectors.descent import (
    INPUT_RANGE,
    NetworkSettings,
    each_member,
    fit_ensemble,
)
from jaxsafe.detection.detectors.regression import Transitions, fit_affine, residual, scaled

# Soft bounds on the log of a standard deviation, in units of the affine model's error.
_LOG_STDS = (-7.0, 3.0)


class GaussianSettings(NetworkSettings):
    half_life: NonNegative = 5.0
    """Scores are averaged over past steps, whose weight halves in this many; 0 for no average."""


class GaussianNetwork(nn.Module):
    width: int
    sensors: int

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, Array]:
        for _ in range(2):
            x = nn.swish(nn.Dense(self.width, param_dtype=float_dtype())(x))
        last = nn.Dense(2 * self.sensors, kernel_init=nn.zeros, param_dtype=float_dtype())
        mean, raw = jnp.split(last(x), 2, axis=-1)
        low, high = _LOG_STDS
        return mean, low + nn.softplus(high - nn.softplus(high - raw) - low)


class GaussianEnsemble(Detector):
    """Each reading's squared error, over the variance that the ensemble expects just there.

    The networks learn what an affine model leaves unexplained, so linear laws stay exact.
    """

    name = "gaussian"
    settings_model = GaussianSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        steps = Transitions.of(episodes, self.layout)
        weights = {"model": fit_affine(steps, self.layout, robust=True)}
        return weights | {"networks": _fit(self.replace(weights=weights), key, steps)}

    @property
    def network(self) -> GaussianNetwork:
        return GaussianNetwork(self.settings.width, self.layout.sensors)

    def inputs(self, before: Array, command: Array) -> Array:
        model = self.weights["model"]
        both = scaled(before, model["readings"]), scaled(command, model["commands"])
        return jnp.clip(jnp.concatenate(both), -INPUT_RANGE, INPUT_RANGE)

    def forecast(self, weights: PyTree, inputs: Array) -> tuple[Array, Array]:
        """One member's mean and variance of the affine model's error."""
        model = self.weights["model"]
        mean, log_std = self.network.bind(weights)(inputs)
        return mean, jnp.exp(2 * log_std) + (model["resolution"] / model["error"]) ** 2

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Float[Array, " sensors"], Any]:
        inputs = self.inputs(before, command)
        means, variances = each_member(lambda w: self.forecast(w, inputs), self.weights["networks"])
        error = residual(self.weights["model"], before, command, after) - means.mean(axis=0)
        return error**2 / variances.mean(axis=0), memory


@jax.jit
def _fit(detector: GaussianEnsemble, key: PRNGKeyArray, steps: Transitions) -> PyTree:
    before, command, after = map(as_float, steps)
    inputs = jax.vmap(detector.inputs)(before, command)
    targets = jax.vmap(residual, (None, 0, 0, 0))(detector.weights["model"], before, command, after)

    def loss(weights: PyTree, key: PRNGKeyArray, update: Array) -> Array:
        rows = jax.random.randint(key, (detector.settings.batch,), 0, len(inputs))
        mean, variance = detector.forecast(weights, inputs[rows])
        return jnp.mean((targets[rows] - mean) ** 2 / variance + jnp.log(variance))

    return fit_ensemble(key, detector.settings, lambda k: detector.network.init(k, inputs[0]), loss)
