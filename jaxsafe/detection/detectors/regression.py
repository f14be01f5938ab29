"""Affine models of the next reading: a detector in themselves, and the base of the learned ones."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.anomalies.standard import sensor_units
from jaxsafe.detection.detector import Layout

# No error counts as smaller than this share of a sensor's spread, nor of its size in float32.
_FINEST, _ROUNDING = 1e-4, 1e-6
_RIDGE = 1e-4
_REWEIGHTINGS = 4
# Transitions that an action needs, for each coefficient, to get a model of its own.
_SAMPLES_PER_COEFFICIENT = 4


class Transitions(NamedTuple):
    """Every step of some episodes, as rows."""

    before: Float[np.ndarray, "rows sensors"]
    command: Float[np.ndarray, "rows commands"]
    after: Float[np.ndarray, "rows sensors"]

    @classmethod
    def of(cls, episodes: Dataset, layout: Layout) -> Self:
        obs, valid = readings(episodes), episodes.valid
        action = episodes.action[valid].reshape(valid.sum(), -1)
        command = action == np.arange(layout.choices) if layout.choices else action
        return cls(*(x.astype(float) for x in (obs[:, :-1][valid], command, obs[:, 1:][valid])))


def readings(episodes: Dataset) -> Float[np.ndarray, "episodes steps+1 sensors"]:
    return episodes.obs.reshape(*episodes.obs.shape[:2], -1)


def scaling(rows: np.ndarray) -> dict[str, np.ndarray]:
    return {"mean": rows.mean(axis=0), "unit": sensor_units(rows)}


def scaled(value: Any, scaling: dict[str, Any]) -> Any:
    return (value - scaling["mean"]) / scaling["unit"]


def resolution(readings: np.ndarray) -> Float[np.ndarray, " sensors"]:
    """The least error that means anything. Without it, an exact model would divide by 0."""
    return np.maximum(_FINEST * sensor_units(readings), _ROUNDING * np.abs(readings).max(axis=0))


def fit_affine(
    steps: Transitions, layout: Layout, *, sees_actions: bool = True, robust: bool = False
) -> dict[str, Any]:
    """Least squares from a reading to its change: for each discrete action, or with the action.

    A `robust` fit gives less weight to rare jumps, such as a landing, which would blur the rest.
    """
    is_split = sees_actions and layout.choices is not None
    model: dict[str, Any] = {"readings": scaling(steps.before)}
    columns = [np.ones((len(steps.before), 1)), scaled(steps.before, model["readings"])]
    if sees_actions:
        model["commands"] = scaling(steps.command)
    if sees_actions and not is_split:
        columns.append(scaled(steps.command, model["commands"]))
    inputs, change = np.hstack(columns), steps.after - steps.before
    floor = resolution(steps.after)

    def solve(rows: Any) -> np.ndarray:
        x, y = inputs[rows], change[rows]
        weights = np.ones((len(x), 1))
        for _ in range(1 + robust * _REWEIGHTINGS):
            gram = x.T @ (weights * x) + _RIDGE * np.eye(x.shape[1])
            coefficients = np.linalg.solve(gram, x.T @ (weights * y))
            errors = np.abs(y - x @ coefficients)
            sizes = (errors / np.maximum(errors.mean(axis=0), floor)).mean(axis=1, keepdims=True)
            weights = 1 / np.maximum(sizes / max(float(np.median(sizes)), _FINEST), 1) ** 2
        return coefficients

    pooled, least = solve(slice(None)), _SAMPLES_PER_COEFFICIENT * inputs.shape[1]
    groups = list(steps.command.T > 0) if is_split else [np.ones(len(inputs), bool)]
    fits = [solve(rows) if is_split and rows.sum() >= least else pooled for rows in groups]
    errors = np.concatenate([change[g] - inputs[g] @ c for g, c in zip(groups, fits, strict=True)])
    error = np.maximum(np.sqrt(np.mean(errors**2, axis=0)), floor)
    return model | {"coefficients": np.stack(fits), "error": error, "resolution": floor}


def expected_change(
    model: dict[str, Any], before: Array, command: Array | None = None
) -> Float[Array, " sensors"]:
    """What `fit_affine`'s model foretells for one transition."""
    coefficients = model["coefficients"]
    inputs = [jnp.ones(1, before.dtype), scaled(before, model["readings"])]
    if coefficients.shape[1] > 1 + len(before):
        inputs.append(scaled(command, model["commands"]))
    changes = jnp.einsum("i,aio->ao", jnp.concatenate(inputs), coefficients, precision="highest")
    return changes[0] if command is None or len(changes) == 1 else changes[jnp.argmax(command)]


def residual(
    model: dict[str, Any], before: Array, command: Array | None, after: Array
) -> Float[Array, " sensors"]:
    """What the model leaves unexplained, in units of its nominal error."""
    return (after - before - expected_change(model, before, command)) / model["error"]
