"""Synthetic episodes: an instance's own series, varied in level, shape and lasting noise."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import as_float
from jaxsafe.envs.scenarios.series import Series, delayed
from jaxsafe.envs.scenarios.splits import STRESS, Source

Columns = Float[Array, "periods entries"]

#: Noise is cut off at this many standard deviations, so `train` and `test` have a greatest value.
DEVIATIONS = 2.5
#: Under stress the level moves by this range, in units of the most that it moves otherwise.
STRESS_LEVELS = (1.0, 1.5)
#: A spike passes that greatest value by this range of shares, for a twelfth of the episode.
SPIKE_SIZES, SPIKE_PARTS = (0.02, 0.12), 12
#: No factor is smaller, whatever the spread.
_LEAST = 0.05
# Noise that has faded to this share is left out.
_FADED = 1e-3


def _signed(key: PRNGKeyArray, stream: int, shape: tuple[int, ...]) -> Array:
    """Uniform in [-1, 1)."""
    return 2 * draws.uniform(draws.side_key(key, stream), shape) - 1


def _between(ends: tuple[float, float], signed: Array) -> Array:
    return ends[0] + (ends[1] - ends[0]) * (signed + 1) / 2


def surprise(series: Series, key: PRNGKeyArray, source: Source, periods: int) -> Columns:
    """The factor by which the series misses its forecast: 1 plus stationary AR(1) noise."""
    shocks = _signed(key, 0, (periods, 1))
    if series.entries > 1:
        own = _signed(key, 1, (periods, series.entries))
        shocks = math.sqrt(series.common) * shocks + math.sqrt(1 - series.common) * own
    rho, lag = series.persistence, 1
    sizes = np.where(np.arange(periods) == 0, 1, math.sqrt(1 - rho**2))
    noise = as_float(math.sqrt(3) * sizes[:, None]) * shocks
    # Doubling, since a scan would launch a kernel for each period on an accelerator.
    while lag < periods and rho**lag > _FADED:
        noise, lag = noise + rho**lag * delayed(noise, lag), 2 * lag
    noise = source.spread * series.noise * noise.clip(-DEVIATIONS, DEVIATIONS)
    return jnp.maximum(1 + noise, _LEAST)


def _waves(series: Series, periods: int) -> np.ndarray:
    """Two harmonics of the cycle, and a slower one if the episode is longer."""
    cycle = series.cycle or series.played
    lengths = [cycle, cycle / 2, *[series.played] * (series.played > cycle)]
    phases = 2 * np.pi * np.arange(periods) / np.array(lengths)[:, None]
    return np.concatenate([np.cos(phases), np.sin(phases)]) / (len(lengths) * math.sqrt(2))


def vary(
    series: Series, key: PRNGKeyArray, source: Source, own: Columns, most: ArrayLike
) -> tuple[Columns, Columns]:
    """An episode of the series, and its forecast. Only stress passes `most`."""
    is_stress, sign, spread = source.split == STRESS, -1 if series.is_supply else 1, source.spread
    waves = _waves(series, len(own))
    level, spike, spike_time, *weights = _signed(key, 2, (3 + len(waves),))
    by_entry = _signed(key, 3, (1, series.entries))
    apart = (1 - series.common) * (series.entries > 1)
    usual = (1 - apart) * level + apart * by_entry
    level = series.level * jnp.where(is_stress, sign * _between(STRESS_LEVELS, level), usual)
    shape = series.shape * sum(x * as_float(wave) for x, wave in zip(weights, waves, strict=True))
    most = jnp.where(is_stress, jnp.inf, jnp.broadcast_to(most, own.shape))
    forecast = jnp.minimum(own * jnp.maximum(1 + spread * (level + shape[:, None]), _LEAST), most)

    own, played = own[: series.played], series.played
    actual = forecast[:played] * surprise(series, key, source, played)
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
