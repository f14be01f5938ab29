"""The two detectors that any learned one has to beat."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.detection.detector import Detector
from jaxsafe.detection.detectors.regression import Transitions, fit_affine, residual


class StepChange(Detector):
    """How far each reading moved, in its own unit. Nothing is learned."""

    name = "step_change"

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        return {}

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        return jnp.abs(after - before), memory


class Linear(Detector):
    """The squared error of an affine model that sees the action, over its nominal size."""

    name = "linear"

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        return fit_affine(Transitions.of(episodes, self.layout), self.layout)

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        return residual(self.weights, before, command, after) ** 2, memory
