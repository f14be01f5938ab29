"""Synthetic episodes: an instance's own series, varied in level, shape and lasting noise."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import as_float
from jaxsafe.envs.scenarios.series import Series
from jaxsafe.envs.scenarios.splits import STRESS, Source

#: By period and entry.
Columns = Float[Array, "_ _"]

#: Noise is cut off at this many standard deviations, so `train` and `test` have a greatest value.
DEVIATIONS = 2.5
#: Under stress the level moves by this range, in units of the most that it moves otherwise.
STRESS_LEVELS = (1.0, 1.5)
#: A spike passes that greatest value by this range of shares, for a twelfth of the episode.
SPIKE_SIZES, SPIKE_PARTS = (0.02, 0.12), 12
#: No factor is smaller, whatever the spread.
_LEAST = 0.05
# Noise is made in blocks of this many periods, and lasts into the next block alone.
_BLOCK = 64


def _between(ends: tuple[float, float], signed: Array) -> Array:
    return ends[0] + (ends[1] - ends[0]) * (signed + 1) / 2


def _times(rows: Array, matrix: np.ndarray) -> Array:
    """A product is one kernel, and XLA does not draw its inputs again for each of their uses."""
    return jnp.dot(rows, as_float(matrix), precision=jax.lax.Precision.HIGHEST)


def surprise(series: Series, key: PRNGKeyArray, source: Source, periods: int) -> Columns:
    """The factor by which the series misses its forecast: 1 plus stationary AR(1) noise."""
    width, rho = min(periods, _BLOCK), series.persistence
    blocks, has_parts = -(-periods // width), series.entries > 1
    shocks = 2 * draws.uniform(key, (series.entries + has_parts, blocks, width)) - 1
    lags = np.arange(width) - np.arange(-width, width)[:, None]
    # The shocks are uniform, of variance 1/3. The first stands for all that came before it.
    lasting = math.sqrt(3) * np.where(lags >= 0, rho ** np.abs(lags), 0)
    sizes = np.where(np.arange(blocks * width) == 0, 1, math.sqrt(1 - rho**2))
    shocks *= as_float(sizes.reshape(1, blocks, width))
    if blocks > 1:
        shocks = jnp.concatenate([jnp.pad(shocks[:, :-1], ((0, 0), (1, 0), (0, 0))), shocks], 2)
    noise = _times(shocks, lasting[-shocks.shape[2] :]).reshape(len(shocks), -1)[:, :periods]
    if has_parts:
        noise = math.sqrt(series.common) * noise[:1] + math.sqrt(1 - series.common) * noise[1:]
    noise = source.spread * series.noise * noise.clip(-DEVIATIONS, DEVIATIONS)
    return jnp.maximum(1 + noise, _LEAST).T


def _waves(series: Series, periods: int) -> np.ndarray:
    """Two harmonics of the cycle, and a slower one if the episode is longer."""
    cycle = series.cycle or series.played
    lengths = [cycle, cycle / 2, *[series.played] * (series.played > cycle)]
    phases = 2 * np.pi * np.arange(periods) / np.array(lengths)[:, None]
    return np.concatenate([np.cos(phases), np.sin(phases)]) / (len(lengths) * math.sqrt(2))


def vary(
    series: Series, keys: PRNGKeyArray, source: Source, own: Columns, most: ArrayLike
) -> tuple[Columns, Columns]:
    """An episode of the series, and its forecast, from two `keys`. Only stress passes `most`."""
    is_stress, sign, spread = source.split == STRESS, -1 if series.is_supply else 1, source.spread
    waves = _waves(series, len(own))
    signed = 2 * draws.uniform(keys[0], (3 + len(waves) + series.entries,)) - 1
    (level, spike, spike_time), weights, by_entry = jnp.split(signed, [3, 3 + len(waves)])
    apart = (1 - series.common) * (series.entries > 1)
    usual = (1 - apart) * level + apart * by_entry
    level = series.level * jnp.where(is_stress, sign * _between(STRESS_LEVELS, level), usual)
    terms = jnp.column_stack([level, jnp.broadcast_to(weights, (series.entries, len(waves)))])
    change = _times(terms, np.vstack([np.ones(len(own)), series.shape * waves])).T
    most = jnp.where(is_stress, jnp.inf, jnp.broadcast_to(most, own.shape))
    forecast = jnp.minimum(own * jnp.maximum(1 + spread * change, _LEAST), most)

    own, played = own[: series.played], series.played
    actual = forecast[:played] * surprise(series, keys[1], source, played)
    extreme = 1 + sign * spread * _between(SPIKE_SIZES, spike)
    for size in (series.level + series.shape, DEVIATIONS * series.noise):
        extreme *= jnp.maximum(1 + sign * spread * size, _LEAST)
    is_spike = is_stress & _spike_periods(own, spike_time)[:, None]
    return jnp.where(is_spike, own * extreme, jnp.minimum(actual, most[:played])), forecast


def _spike_periods(own: Columns, signed: Array) -> Array:
    """A run of the periods in which there is anything to multiply."""
    is_active = (own != 0).any(axis=1)
    rank, count = jnp.cumsum(is_active) - 1, is_active.sum()
    length = jnp.maximum(count // SPIKE_PARTS, 1)
    first = jnp.floor((signed + 1) / 2 * (count - length + 1))
    return (rank >= first) & (rank < first + length)
