"""Nearest neighbours among nominal transitions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import PositiveCount
from jaxsafe.detection.detector import Detector, DetectorSettings
from jaxsafe.detection.detectors.regression import Transitions, scaled, scaling


class NeighbourSettings(DetectorSettings):
    neighbours: PositiveCount = Field(1, le=64)
    """How many of the nearest transitions to average over."""
    transitions: PositiveCount = Field(2_048, le=2**20)
    """The most nominal transitions to keep, drawn at random."""


class Neighbours(Detector):
    """The squared distance from (reading, change, action) to the nearest nominal ones.

    A sensor's score is its own two entries' part of that distance.
    """

    name = "knn"
    settings_model = NeighbourSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        before, command, after = Transitions.of(episodes, self.layout)
        rows = np.hstack([before, after - before, command])
        units = scaling(rows)
        drawn = np.asarray(jax.random.permutation(key, len(rows)))[: self.settings.transitions]
        return {"scaling": units, "bank": scaled(rows[drawn], units)}

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        bank = self.weights["bank"]
        row = scaled(jnp.concatenate([before, after - before, command]), self.weights["scaling"])
        nearness = 2 * jnp.dot(bank, row, precision="highest") - jnp.sum(bank**2, axis=1)
        count = min(self.settings.neighbours, len(bank))
        squares = jnp.mean((bank[jax.lax.top_k(nearness, count)[1]] - row) ** 2, axis=0)
        return squares[: 2 * len(after)].reshape(2, -1).sum(axis=0), memory
