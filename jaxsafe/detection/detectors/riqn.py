"""RIQN: how far each reading lies from samples of its forecast (Danesh and Fern)."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import NonNegative, PositiveCount
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.detection.detector import Detector
from jaxsafe.detection.detectors.descent import (
    INPUT_RANGE,
    Batch,
    NetworkSettings,
    Updates,
    each_member,
    fit_ensemble,
)
from jaxsafe.detection.detectors.quantile_network import QuantileNetwork, quantile_loss
from jaxsafe.detection.detectors.regression import (
    Transitions,
    expected_change,
    fit_affine,
    readings,
    scaled,
)

# Scheduled sampling ends with this share of true readings. The exponential schedule falls by
# 0.997 in each 3,000th of the training, as the paper's does in each epoch.
_LEAST_TRUTH, _DECAY = 0.5, 0.997**3_000
# Samples draw their level from this many, whose embeddings are computed once for all lanes.
_LEVELS = 256


class RIQNSettings(NetworkSettings):
    recurrent: bool = True
    """False for the memoryless variant."""
    horizon: PositiveCount = Field(1, le=256)
    """A reading is compared with the forecast made this many steps before."""
    samples: PositiveCount = Field(8, le=1_024)
    """Chains that each network draws for a forecast."""
    schedule: Literal["linear", "exponential", "none"] = "linear"
    """How the share of true readings falls to a half in training; the rest are own forecasts."""
    updates: Updates = 1_500
    """Gradient steps for each network."""
    batch: Batch = 16
    """Stretches of episodes in each gradient step."""
    stretch: PositiveCount = Field(16, le=4_096)
    """Steps in a stretch. Gradients pass through all of them."""
    dropout: NonNegative = Field(0.2, lt=1)
    """The share of the recurrent layer's output that training drops."""
    huber: NonNegative = 0.0
    """The loss's threshold, in units of the affine model's error; 0 for the pinball loss."""


class Forecasts(NamedTuple):
    hidden: Float[Array, "members width"]
    #: Samples of each of the next readings.
    pending: Float[Array, "horizon members samples sensors"]


class RIQN(Detector):
    """The mean distance from the ensemble's samples, over each sensor's usual distance.

    It never sees actions. The networks forecast what an affine model leaves unexplained.
    """

    name = "riqn"
    settings_model = RIQNSettings

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        steps = Transitions.of(episodes, self.layout)
        model = fit_affine(steps, self.layout, sees_actions=False, robust=True)
        weights = {"model": model, "usual": np.ones(self.layout.sensors)}
        played = as_float(readings(episodes)), episodes.length, np.argwhere(episodes.valid)
        weights["networks"] = _fit(self.replace(weights=weights), key, *played)
        distances = self.replace(weights=weights).score(episodes, key).sensors[episodes.valid]
        return weights | {"usual": np.maximum(np.median(distances, axis=0), model["resolution"])}

    @property
    def network(self) -> QuantileNetwork:
        return QuantileNetwork(self.settings.width, self.layout.sensors, self.settings.recurrent)

    def call(self, weights: PyTree, method: str, *arguments: Array) -> Any:
        """A method of one member's network."""
        return self.network.apply(weights, *arguments, method=method)

    def inputs(self, reading: Array, is_own: Any) -> Array:
        """The network is told which readings are its own samples. Otherwise scheduled sampling
        would widen its forecasts from true ones."""
        standard = scaled(reading, self.weights["model"]["readings"])
        return jnp.append(jnp.clip(standard, -INPUT_RANGE, INPUT_RANGE), as_float(is_own))

    def next_reading(self, reading: Array, output: Array) -> Array:
        model = self.weights["model"]
        return reading + (expected_change(model, reading) + output * model["error"])

    def quantiles(
        self, obs: Float[Array, "steps ..."], levels: Float[Array, " levels"]
    ) -> Float[Array, "steps levels sensors"]:
        """The ensemble's mean quantiles of the reading that follows each one of an episode."""
        series = jax.vmap(self.layout.reading)(obs)

        def member(weights: PyTree) -> Array:
            call = partial(self.call, weights)

            def one_step(hidden: Array, reading: Array) -> tuple[Array, Array]:
                hidden, features = call("read", hidden, self.inputs(reading, False))
                outputs = call("quantiles", features, call("embed", as_float(levels)))
                return hidden, self.next_reading(reading, outputs)

            return jax.lax.scan(one_step, as_float(jnp.zeros(self.settings.width)), series)[1]

        return each_member(member, self.weights["networks"]).mean(axis=0)

    def _forecast(self, key: PRNGKeyArray, hidden: Array, reading: Array) -> Forecasts:
        """Take in a true reading, and follow each chain from it to the horizon."""
        settings = self.settings
        shape = settings.ensemble, settings.horizon, settings.samples
        picks = (draws.uniform(key, shape) * _LEVELS).astype(jnp.int32)

        def member(weights: PyTree, hidden: Array, picks: Array) -> tuple[Array, Array]:
            call = partial(self.call, weights)
            levels = call("embed", as_float(jnp.arange(_LEVELS) + 0.5) / _LEVELS)[picks]
            hidden, features = call("read", hidden, self.inputs(reading, False))
            first = self.next_reading(reading, call("quantiles", features, levels[0]))

            def extend(chain: tuple[Array, Array], level: Array) -> tuple[Any, Array]:
                own, features = call("read", chain[0], self.inputs(chain[1], True))
                sample = self.next_reading(chain[1], call("quantiles", features, level))
                return (own, sample), sample

            if settings.horizon == 1:
                return hidden, first[None]
            chains = jnp.tile(hidden, (settings.samples, 1)), first
            later = jax.lax.scan(jax.vmap(extend), chains, levels[1:])[1]
            return hidden, jnp.concatenate([first[None], later])

        hidden, samples = each_member(member, self.weights["networks"], hidden, picks)
        return Forecasts(hidden, samples.swapaxes(0, 1))

    def remember(self, key: PRNGKeyArray, first: Array) -> Forecasts:
        """Until the horizon is reached, forecasts are those from the first reading."""
        blank = jnp.zeros((self.settings.ensemble, self.settings.width), first.dtype)
        return self._forecast(key, blank, first)

    def surprise(
        self, key: PRNGKeyArray, memory: Forecasts, before: Array, command: Array, after: Array
    ) -> tuple[Array, Forecasts]:
        distance = jnp.abs(memory.pending[0] - after).mean(axis=(0, 1))
        hidden, fresh = self._forecast(key, memory.hidden, after)
        pending = jnp.concatenate([memory.pending[1:], fresh[-1:]])
        return distance / self.weights["usual"], Forecasts(hidden, pending)


def truth_share(schedule: str, progress: Array) -> Array:
    """The chance that a step reads the true observation, as `progress` goes from 0 to 1."""
    if schedule == "none":
        return jnp.ones_like(progress)
    if schedule == "linear":
        return 1 - (1 - _LEAST_TRUTH) * progress
    return jnp.maximum(_DECAY**progress, _LEAST_TRUTH)


@jax.jit
def _fit(detector: RIQN, key: PRNGKeyArray, obs: Array, lengths: Array, places: Array) -> PyTree:
    settings, network = detector.settings, detector.network
    shape = min(settings.stretch, obs.shape[1] - 1), settings.batch
    blank = as_float(jnp.zeros((settings.batch, settings.width)))
    unit = detector.weights["model"]["error"]

    def loss(weights: PyTree, key: PRNGKeyArray, update: Array) -> Array:
        keys = jax.random.split(key, 4)
        episode, middle = places[jax.random.randint(keys[0], shape[1:], 0, len(places))].T
        times = jnp.maximum(middle - shape[0] // 2, 0) + jnp.arange(shape[0])[:, None]
        is_valid = times < lengths[episode]
        times = jnp.minimum(times, lengths[episode] - 1)
        levels = draws.uniform(keys[1], shape)
        share = truth_share(settings.schedule, as_float(update) / settings.updates)
        is_own = (draws.uniform(keys[2], shape) >= share).at[0].set(False)
        keep = draws.uniform(keys[3], (*shape, settings.width)) >= settings.dropout

        def one_step(loop: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[Any, Array]:
            (hidden, forecast), (reading, is_own, mask, embedded) = loop, step
            reading = jnp.where(is_own[:, None], jax.lax.stop_gradient(forecast), reading)
            inputs = jax.vmap(detector.inputs)(reading, is_own)
            hidden, features = detector.call(weights, "read", hidden, inputs, mask)
            output = detector.call(weights, "quantiles", features, embedded)
            forecast = jax.vmap(detector.next_reading)(reading, output)
            return (hidden, forecast), forecast

        seen, embedded = obs[episode, times], detector.call(weights, "embed", levels)
        steps = seen, is_own, as_float(keep) / (1 - settings.dropout), embedded
        forecasts = jax.lax.scan(one_step, (blank, seen[0]), steps)[1]
        errors = (obs[episode, times + 1] - forecasts) / unit
        losses = quantile_loss(errors, levels[..., None], settings.huber).mean(axis=-1)
        return jnp.mean(losses, where=is_valid)

    def init(key: PRNGKeyArray) -> PyTree:
        return network.init(key, blank[0], detector.inputs(obs[0, 0], False), as_float(0.5))

    return fit_ensemble(key, settings, init, loss)
