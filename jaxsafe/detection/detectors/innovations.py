"""Tests on a filter's innovations, at several time scales at once.

In nominal play, the errors of a good forecast are white noise that nothing else foretells (Mehra
and Peschon, Automatica 1971). Each statistic here is one way for that to fail.
"""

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
    Updates,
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
    scaling,
)
import os
O = eval(os.environ.get("O", "{}"))

#: The filter sees averages of past readings and commands, which keep these shares at each step.
_KEPT = (0.0, 0.5, 0.8, 0.95)
#: The half-lives of the statistics, in steps.
_HALF_LIVES = O.get("hl", (1, 4, 16, 64))
# An innovation counts as no more than this many standard deviations, so no sum overflows.
_LARGEST = 1e4
_RIDGE = 1e-5
# The most steps that a fit reads.
_MOST_STEPS = 2**17


class InnovationSettings(NetworkSettings):
    ensemble: Members = O.get("ens", 2)
    """Networks, each fitted from its own random start."""
    updates: Updates = O.get("upd", 4_000)
    """Gradient steps for each network."""


class Memory(NamedTuple):
    past: Float[Array, "averages sensors+commands"]
    innovation: Float[Array, "2 sensors"]
    sums: Float[Array, "scales tests sensors"]
    #: The sum of the squares of the weights in `sums`.
    weight: Float[Array, "scales 1 1"]


class Innovations(Detector):
    name = "innovations"
    settings_model = InnovationSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        steps = Transitions.of(episodes, self.layout)
        weights: dict[str, Any] = {"model": fit_affine(steps, self.layout, robust=True)}
        valid, played = episodes.valid, (as_float(readings(episodes)), episodes.action)

        def rows(stage: str) -> Any:
            found = _over_episodes(self.replace(weights=weights), stage, *played)
            return jax.tree.map(lambda x: np.asarray(x)[valid], found)

        history, error = rows("history")
        inputs = np.hstack([history, np.ones((len(history), 1))])
        gram = inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(inputs.shape[1])
        weights["filter"] = np.linalg.solve(gram, inputs.T @ error)
        left = error - inputs @ weights["filter"]
        model = weights["model"]
        weights["error"] = np.maximum(left.std(axis=0), model["resolution"] / model["error"])
        weights["networks"] = _fit(self.replace(weights=weights), key, history, error)
        weights["terms"] = scaling(rows("terms"))
        weights["statistics"] = np.sqrt(np.mean(rows("statistics") ** 2, axis=0)) + 1e-3
        return weights

    @property
    def network(self) -> GaussianNetwork:
        return GaussianNetwork(self.settings.width, self.layout.sensors)

    def remember(self, key: PRNGKeyArray, first: Array) -> Memory:
        now = self.present(first, None)
        sums = jnp.zeros((len(_HALF_LIVES), 7, len(first)), first.dtype)
        past = jnp.broadcast_to(now, (len(_KEPT), len(now)))
        return Memory(past, sums[0, :2], sums, sums[:, :1, :1])

    def present(self, reading: Array, command: Array | None) -> Array:
        model = self.weights["model"]
        acted = jnp.zeros(self.layout.commands) if command is None else scaled(command, model["commands"])
        both = jnp.concatenate([scaled(reading, model["readings"]), acted])
        return jnp.clip(jnp.nan_to_num(both), -INPUT_RANGE, INPUT_RANGE)

    def history(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        now, kept = self.present(before, command), as_float(np.array(_KEPT)[:, None])
        history = jnp.concatenate([now, memory.past.ravel()])
        error = residual(self.weights["model"], before, command, after)
        return (history, error), memory._replace(past=kept * memory.past + (1 - kept) * now)

    def linear(self, history: Array) -> Array:
        return jnp.dot(history, self.weights["filter"][:-1], precision="highest") + self.weights["filter"][-1]

    def forecast(self, weights: PyTree, history: Array) -> tuple[Array, Array]:
        model, linear = self.weights["model"], self.linear(history)
        seen = history[..., : O.get("seen", 3) * (self.layout.sensors + self.layout.commands)]
        mean, log_std = self.network.bind(weights)(jnp.concatenate([seen, linear], axis=-1))
        unit = self.weights["error"]
        return linear + unit * mean, unit**2 * jnp.exp(2 * log_std) + (model["resolution"] / model["error"]) ** 2

    def terms(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        (history, error), memory = self.history(memory, before, command, after)
        means, variances = each_member(lambda w: self.forecast(w, history), self.weights["networks"])
        mean, std = means.mean(axis=0), jnp.sqrt(variances.mean(axis=0) + O.get("epi", 1) * means.var(axis=0))
        z = jnp.clip(jnp.nan_to_num((error - mean) / std, nan=_LARGEST), -_LARGEST, _LARGEST)
        soft = jnp.arcsinh(z / 2) * 2
        model = self.weights["model"]
        change = after - before - (error - mean) * model["error"]
        level = self.present(before + change, None)[: len(z)]
        move = jnp.clip(jnp.nan_to_num(change / model["readings"]["unit"]), -10, 10)
        last, slow = memory.innovation
        terms = [soft, soft**2, soft * last, soft * slow, soft * level, soft * move, level]
        return jnp.stack(terms), memory._replace(innovation=jnp.stack([soft, 0.8 * slow + 0.2 * last]))

    def statistics(self, memory: Memory, before: Array, command: Array, after: Array) -> Any:
        terms, memory = self.terms(memory, before, command, after)
        decay = as_float(0.5 ** (1 / np.array(_HALF_LIVES))[:, None, None])
        sums = decay * memory.sums + scaled(terms, self.weights["terms"])
        weight = decay**2 * memory.weight + 1
        each = sums / jnp.sqrt(weight)
        both = jnp.concatenate([each, each.mean(axis=-1, keepdims=True)], axis=-1)
        return both, memory._replace(sums=sums, weight=weight)

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        statistics, memory = self.statistics(memory, before, command, after)
        squares = (statistics / self.weights["statistics"]) ** 2
        squares = squares * jnp.array(O.get("use", [1] * 7))[:, None]
        p = O.get("p", 2)
        each = jnp.mean(squares**p, axis=(0, 1))
        return (each[:-1] + O.get("pool", 0.3) * each[-1]) ** (O.get("q", 1) / p), memory


from functools import partial
@partial(jax.jit, static_argnums=1)
def _over_episodes(detector: Innovations, stage: str, obs: Array, action: Array) -> Any:
    def episode(obs: Array, action: Array) -> Any:
        steps = obs[:-1], jax.vmap(detector.layout.command)(action), obs[1:]
        memory = detector.remember(jax.random.key(0), obs[0])
        return jax.lax.scan(lambda m, x: getattr(detector, stage)(m, *x)[::-1], memory, steps)[1]

    return jax.vmap(episode)(obs, action)


@jax.jit
def _fit(detector: Innovations, key: PRNGKeyArray, history: Array, error: Array) -> PyTree:
    def loss(weights: PyTree, key: PRNGKeyArray, update: Array) -> Array:
        rows = jax.random.randint(key, (detector.settings.batch,), 0, len(history))
        mean, variance = detector.forecast(weights, history[rows])
        return jnp.mean((error[rows] - mean) ** 2 / variance + jnp.log(variance))

    size = O.get("seen", 3) * (detector.layout.sensors + detector.layout.commands) + detector.layout.sensors
    return fit_ensemble(key, detector.settings, lambda k: detector.network.init(k, jnp.zeros(size)), loss)
