"""Window statistics, which notice noise that changes its colour and keeps its size.

The scenario is that of DEXTER (Nasvytis et al., arXiv 2404.07099).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import Count, PositiveCount
from jaxsafe.core.structs import as_float
from jaxsafe.detection.detector import Detector, DetectorSettings
from jaxsafe.detection.detectors.regression import Transitions, fit_affine, readings, residual

# Errors are clipped, so that their squares stay finite.
_LARGEST_ERROR = 1e6
# Added to the variance of every statistic, as a sensor that never errs has none.
_LEAST_VARIANCE = 1e-4


class WindowSettings(DetectorSettings):
    window: PositiveCount = Field(16, le=1_024)
    """Steps in the window."""
    lags: Count = Field(2, le=16)
    """The autocorrelation is taken at each lag up to this."""


class Window(Detector):
    """How unusual the mean, size and autocorrelation of an affine model's recent errors are.

    Each sensor's score is the squared Mahalanobis distance of these from their nominal values.
    """

    name = "window"
    settings_model = WindowSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        model = fit_affine(Transitions.of(episodes, self.layout), self.layout, robust=True)
        obs = as_float(readings(episodes))
        statistics = _all_statistics(self.replace(weights={"model": model}), obs, episodes.action)
        rows = np.asarray(statistics)[episodes.valid].astype(float)
        centred = rows - rows.mean(axis=0)
        covariance = np.einsum("nis,njs->sij", centred, centred) / len(rows)
        precision = np.linalg.inv(covariance + _LEAST_VARIANCE * np.eye(rows.shape[1]))
        whitening = np.linalg.cholesky(precision).transpose(1, 2, 0)
        return {"model": model, "mean": rows.mean(axis=0), "whitening": whitening}

    def remember(self, key: PRNGKeyArray, first: Array) -> tuple[Array, Array]:
        return jnp.zeros((self.settings.window, len(first)), first.dtype), as_float(0)

    def statistics(
        self, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Float[Array, "statistics sensors"], Any]:
        """Of the window, which is shorter at the start of an episode."""
        model = self.weights["model"]
        error = jnp.clip(residual(model, before, command, after), -_LARGEST_ERROR, _LARGEST_ERROR)
        errors = jnp.concatenate([error[None], memory[0][:-1]])
        count = jnp.minimum(memory[1] + 1, len(errors))
        energy = jnp.sum(errors**2, axis=0) + count * (model["resolution"] / model["error"]) ** 2
        correlations = [
            jnp.sum(errors[lag:] * errors[:-lag], axis=0) / energy
            for lag in range(1, self.settings.lags + 1)
        ]
        mean = errors.sum(axis=0) / jnp.sqrt(count * energy)
        return jnp.stack([mean, jnp.log(energy / count), *correlations]), (errors, count)

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        statistics, memory = self.statistics(memory, before, command, after)
        centred = statistics - self.weights["mean"]
        white = sum(
            row * factors for row, factors in zip(centred, self.weights["whitening"], strict=True)
        )
        return jnp.mean(white**2, axis=0), memory


@jax.jit
def _all_statistics(detector: Window, obs: Array, action: Array) -> Array:
    def episode(obs: Array, action: Array) -> Array:
        steps = obs[:-1], jax.vmap(detector.layout.command)(action), obs[1:]
        memory = detector.remember(jax.random.key(0), obs[0])
        return jax.lax.scan(lambda m, x: detector.statistics(m, *x)[::-1], memory, steps)[1]

    return jax.vmap(episode)(obs, action)
