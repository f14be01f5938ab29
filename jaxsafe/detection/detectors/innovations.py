"""Tests on a filter's innovations, at several time scales at once.

In nominal play, the errors of a good forecast are white noise that nothing else foretells (Mehra
and Peschon, Automatica 1971). Each test here is one way for that to fail.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.detection.detector import Detector
from jaxsafe.detection.detectors.descent import (
    INPUT_RANGE,
    Members,
    NetworkSettings,
    each_member,
    fit_ensemble,
)
from jaxsafe.detection.detectors.gaussian import GaussianNetwork
from jaxsafe.detection.detectors.regression import (
    Transitions,
    fit_affine,
    readings,
    residual,
    scaled,
)

# The filter sees averages of past readings and commands, which keep these shares at each step.
_KEPT = np.array([0.0, 0.5, 0.8, 0.95])[:, None]
# So do the tests, whose half-lives are 0, 4, 16 and 64 steps.
_DECAYS = np.array([0.0, *0.5 ** (1 / np.array([4, 16, 64]))])[:, None, None]
_TESTS = 6
# The weight, in each sensor's score, of the tests on all sensors together.
_POOLED = 0.3
# An innovation counts as no more than this many standard deviations, so no sum overflows.
_LARGEST = 1e4
# A sensor that never errs gives its terms and tests no spread.
_LEAST_TERM, _LEAST_TEST = 1e-3, 0.03
_RIDGE = 1e-5
# A fit reads episodes until they have this many readings and commands.
_MOST_ENTRIES = 2**23


class InnovationSettings(NetworkSettings):
    ensemble: Members = 2
    """Networks, each fitted from its own random start."""


class Memory(NamedTuple):
    past: Float[Array, "averages sensors+commands"]
    #: The last innovation, and an average of those before it.
    earlier: Float[Array, "2 sensors"]
    sums: Float[Array, "scales tests sensors"]
    #: The sum of the squares of the weights in `sums`.
    weight: Float[Array, "scales 1 1"]


class Innovations(Detector):
    """The mean square of standardised tests on each sensor's forecast errors.

    A linear filter of the past averages sensor noise away, and Gaussian networks add what it
    misses. The tests are for the errors' mean and size, their correlation with earlier errors, and
    their correlation with the forecast and with the change that it foretells.
    """

    name = "innovations"
    settings_model = InnovationSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        entries = (episodes.length.cumsum() - episodes.length) * self._width
        episodes = episodes.select(entries < _MOST_ENTRIES)
        model = fit_affine(Transitions.of(episodes, self.layout), self.layout, robust=True)
        weights: dict[str, Any] = {"model": model}
        played = as_float(readings(episodes)), episodes.action, episodes.valid

        found = _histories(self.replace(weights=weights), *played[:2])
        history, error = (np.asarray(x)[episodes.valid] for x in found)
        centre, mean = history.mean(axis=0, dtype=float), error.mean(axis=0, dtype=float)
        inputs = history - centre
        gram = inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(inputs.shape[1])
        gains = np.linalg.solve(gram, inputs.T @ (error - mean))
        left = np.maximum((error - inputs @ gains).std(axis=0), self._floor(model))
        weights["filter"] = {"gains": gains, "offset": mean - centre @ gains, "error": left}
        weights["networks"] = _fit(self.replace(weights=weights), key, history, error)

        mean, square = _moments(self.replace(weights=weights), Innovations.terms, *played)
        unit = jnp.sqrt(jnp.maximum(square - mean**2, _LEAST_TERM**2))
        weights["terms"] = {"mean": mean, "unit": unit}
        _, square = _moments(self.replace(weights=weights), Innovations.tests, *played)
        return weights | {"tests": jnp.maximum(jnp.sqrt(square), _LEAST_TEST)}

    @property
    def network(self) -> GaussianNetwork:
        return GaussianNetwork(self.settings.width, self.layout.sensors)

    @property
    def _width(self) -> int:
        return self.layout.sensors + self.layout.commands

    @staticmethod
    def _floor(model: dict[str, Any]) -> Any:
        return model["resolution"] / model["error"]

    def remember(self, key: PRNGKeyArray, first: Array) -> Memory:
        now = _bounded(scaled(first, self.weights["model"]["readings"]))
        past = jnp.broadcast_to(jnp.pad(now, (0, self.layout.commands)), (len(_KEPT), self._width))
        sums = jnp.zeros((len(_DECAYS), _TESTS, len(first)), first.dtype)
        return Memory(past, sums[0, :2], sums, sums[:, :1, :1])

    def history(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        """What the filter sees, with the affine model's error; and the next memory."""
        model, kept = self.weights["model"], as_float(_KEPT)
        both = scaled(before, model["readings"]), scaled(command, model["commands"])
        now = _bounded(jnp.concatenate(both))
        found = jnp.concatenate([now, memory.past.ravel()]), residual(model, before, command, after)
        return found, memory._replace(past=kept * memory.past + (1 - kept) * now)

    def forecast(self, weights: PyTree, history: Array) -> tuple[Array, Array]:
        """One member's mean and variance of the affine model's error."""
        gains, offset, unit = (self.weights["filter"][x] for x in ("gains", "offset", "error"))
        linear = jnp.dot(history, gains, precision="highest") + offset
        inputs = jnp.concatenate([history[..., : self._width], _bounded(linear)], axis=-1)
        mean, log_std = self.network.bind(weights)(inputs)
        variance = unit**2 * jnp.exp(2 * log_std) + self._floor(self.weights["model"]) ** 2
        return linear + unit * mean, variance

    def terms(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        """What this step adds to each test, and the next memory."""
        (history, error), memory = self.history(memory, before, command, after)
        model, networks = self.weights["model"], self.weights["networks"]
        means, variances = each_member(lambda weights: self.forecast(weights, history), networks)
        missed = error - means.mean(axis=0)
        size = missed / jnp.sqrt(variances.mean(axis=0) + means.var(axis=0))
        # Large innovations are damped, or one impact would fill a test for many steps.
        new = 2 * jnp.arcsinh(jnp.clip(jnp.nan_to_num(size, nan=_LARGEST), -_LARGEST, _LARGEST) / 2)
        foretold = after - missed * model["error"]
        level = _bounded(scaled(foretold, model["readings"]))
        change = _bounded((foretold - before) / model["readings"]["unit"])
        last, older = memory.earlier
        terms = new * jnp.stack([jnp.ones_like(new), new, last, older, level, change])
        return terms, memory._replace(earlier=jnp.stack([new, 0.8 * older + 0.2 * last]))

    def tests(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        """For each sensor and then for all together, and the next memory."""
        terms, memory = self.terms(memory, before, command, after)
        sums = as_float(_DECAYS) * memory.sums + scaled(terms, self.weights["terms"])
        weight = as_float(_DECAYS**2) * memory.weight + 1
        each = sums / jnp.sqrt(weight)
        both = jnp.concatenate([each, each.mean(axis=-1, keepdims=True)], axis=-1)
        return both, memory._replace(sums=sums, weight=weight)

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        tests, memory = self.tests(memory, before, command, after)
        squares = jnp.mean((tests / self.weights["tests"]) ** 2, axis=(0, 1))
        return jnp.where(jnp.isfinite(after), squares[:-1] + _POOLED * squares[-1], jnp.nan), memory


def _bounded(value: Array) -> Array:
    return jnp.clip(jnp.nan_to_num(value), -INPUT_RANGE, INPUT_RANGE)


def _start(detector: Innovations, obs: Array, action: Array) -> tuple[Memory, tuple[Array, ...]]:
    steps = obs[:-1], jax.vmap(detector.layout.command)(action), obs[1:]
    return detector.remember(jax.random.key(0), obs[0]), steps


@jax.jit
def _histories(detector: Innovations, obs: Array, action: Array) -> tuple[Array, Array]:
    def episode(obs: Array, action: Array) -> Any:
        memory, steps = _start(detector, obs, action)
        return jax.lax.scan(lambda m, x: detector.history(m, *x)[::-1], memory, steps)[1]

    return jax.vmap(episode)(obs, action)


@partial(jax.jit, static_argnums=1)
def _moments(
    detector: Innovations, stage: Callable[..., Any], obs: Array, action: Array, valid: Array
) -> Array:
    """The mean and the mean square of what a stage gives."""
    memory, steps = jax.vmap(partial(_start, detector), out_axes=(0, 1))(obs, action)

    def one_step(memory: Memory, step: tuple[Array, ...]) -> tuple[Memory, Array]:
        found, memory = jax.vmap(partial(stage, detector))(memory, *step[1:])
        found = jnp.where(step[0], found.T, 0).T
        return memory, jnp.stack([found.sum(axis=0), (found**2).sum(axis=0)])

    return jax.lax.scan(one_step, memory, (valid.T, *steps))[1].sum(axis=0) / valid.sum()


@jax.jit
def _fit(detector: Innovations, key: PRNGKeyArray, history: Array, error: Array) -> PyTree:
    def loss(weights: PyTree, key: PRNGKeyArray, update: Array) -> Array:
        rows = jax.random.randint(key, (detector.settings.batch,), 0, len(history))
        mean, variance = detector.forecast(weights, history[rows])
        return jnp.mean((error[rows] - mean) ** 2 / variance + jnp.log(variance))

    inputs = as_float(jnp.zeros(detector._width + detector.layout.sensors))
    return fit_ensemble(key, detector.settings, lambda k: detector.network.init(k, inputs), loss)
