"""What goes wrong with sensors. The first four are those of Danesh and Fern's benchmark.

Each takes `sensors` and `onset`:

- `sensors`: indices, names or patterns such as "stock_*"; or a fraction, drawn anew for each
  episode; or None for all.
- `onset`: the last nominal step, counted from 1; or a `range` or `(first, last)` to draw it from.

A strength is one number, or one for every sensor in the observation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsafe.anomalies.anomaly import MAX_MEMORY, Anomaly, Kind, Moment, checked, fault
from jaxsafe.anomalies.targets import OnsetLike, SelectionLike
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime import draws


def add_noise(now: Moment, std: Array, mean: Array) -> Array:
    return now.clean + mean + std * draws.normal(now.key, now.clean.shape)


def drop(now: Moment, probability: Array, hold: Array) -> tuple[Array, Array]:
    """Each entry is lost by chance, and is then 0 or what it last was."""
    is_lost = (now.elapsed > 0) & (draws.uniform(now.key, now.clean.shape) < probability)
    value = jnp.where(is_lost, hold * now.memory[0], now.clean)
    return value, value[None]


def _shut_down(now: Moment) -> Array:
    return jnp.zeros_like(now.clean)


def amplify(now: Moment, gain: Array) -> Array:
    return gain * now.clean


def _drift(now: Moment, rate: Array) -> Array:
    return now.clean + rate * now.elapsed


def _add_bias(now: Moment, offset: Array) -> Array:
    return now.clean + offset


def _stick(now: Moment) -> tuple[Array, Array]:
    value = jnp.where(now.elapsed > 0, now.memory[0], now.clean)
    return value, value[None]


def _delay(now: Moment, steps: Array) -> tuple[Array, Array]:
    newest_first = jnp.concatenate([now.clean[None], now.memory])
    age = jnp.broadcast_to(steps.astype(jnp.int32), now.clean.shape)
    return jnp.take_along_axis(newest_first, age[None], 0, mode="clip")[0], newest_first[:-1]


def _replay(now: Moment, steps: Array) -> tuple[Array, Array]:
    """A delay that, from the onset, is fed its own output."""
    recorded, _ = _delay(now, steps)
    value = jnp.where(now.elapsed > 0, recorded, now.clean)
    return value, jnp.concatenate([value[None], now.memory[:-1]])


def _recolour(now: Moment, correlation: Array) -> tuple[Array, Array]:
    fresh = jnp.broadcast_to(now.background, now.clean.shape)
    later = correlation * now.memory[0] + jnp.sqrt(1 - correlation**2) * fresh
    noise = jnp.where((now.elapsed > 0) & (now.time > 1), later, fresh)
    return now.clean + (noise - fresh), noise[None]


def _quantise(now: Moment, step: Array) -> Array:
    return jnp.where(
        step > 0, step * jnp.round(now.clean / jnp.where(step > 0, step, 1)), now.clean
    )


def _wander(now: Moment, std: Array, correlation: Array) -> tuple[Array, Array]:
    fresh = draws.normal(now.key, now.clean.shape)
    later = correlation * now.memory[0] + jnp.sqrt(1 - correlation**2) * fresh
    error = jnp.where(now.elapsed > 1, later, fresh)
    return now.clean + std * error, error[None]


_NOISE = Kind("noise", add_noise, ("std", "mean"), dimensional=("std", "mean"))
_SHUTDOWN = Kind("shutdown", _shut_down)
_CALIBRATION = Kind("calibration", amplify, ("gain",))
_DRIFT = Kind("drift", _drift, ("rate",), dimensional=("rate",))
_BIAS = Kind("bias", _add_bias, ("offset",), dimensional=("offset",))
_STUCK = Kind("stuck", _stick, memory=1)
_DROPOUT = Kind("dropout", drop, ("probability", "hold"), memory=1)
_DELAY = Kind("delay", _delay, ("steps",))
_REPLAY = Kind("replay", _replay, ("steps",))
AUTOCORRELATION = Kind("autocorrelation", _recolour, ("correlation",), memory=1)
_QUANTISATION = Kind("quantisation", _quantise, ("step",), dimensional=("step",))
_CORRELATED = Kind(
    "correlated_noise", _wander, ("std", "correlation"), memory=1, dimensional=("std",)
)


def noise(
    std: ArrayLike = 1.0,
    mean: ArrayLike = 0.0,
    *,
    sensors: SelectionLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Add normal noise, drawn anew for each step and sensor."""
    return fault(_NOISE, sensors=sensors, onset=onset, std=checked("std", std, 0), mean=mean)


def shutdown(*, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Read 0."""
    return fault(_SHUTDOWN, sensors=sensors, onset=onset)


def calibration(gain: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Read `gain` times the true value."""
    return fault(_CALIBRATION, sensors=sensors, onset=onset, gain=gain)


def drift(rate: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Add `rate` times the number of steps since the onset."""
    return fault(_DRIFT, sensors=sensors, onset=onset, rate=rate)


def bias(offset: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Add `offset`."""
    return fault(_BIAS, sensors=sensors, onset=onset, offset=offset)


def stuck(*, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Keep the last nominal reading."""
    return fault(_STUCK, sensors=sensors, onset=onset)


def dropout(
    probability: ArrayLike,
    *,
    hold: bool = False,
    sensors: SelectionLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Lose each reading with this probability: read 0, or with `hold` the last one that came."""
    chance = checked("probability", probability, 0, 1)
    return fault(_DROPOUT, sensors=sensors, onset=onset, probability=chance, hold=1.0 * hold)


def delay(steps: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Read the value of `steps` steps ago, or the first observation if that is more recent."""
    return fault(_reaching_back(_DELAY, steps, 0), sensors=sensors, onset=onset, steps=steps)


def replay(steps: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Repeat the last `steps` nominal readings over and over, each of which is plausible alone."""
    return fault(_reaching_back(_REPLAY, steps, 1), sensors=sensors, onset=onset, steps=steps)


def _reaching_back(kind: Kind, steps: ArrayLike, least: int) -> Kind:
    if isinstance(steps, jax.core.Tracer):
        raise InputError(
            f"A {kind.name} fixes a shape, so it cannot be traced; sweep it with stack."
        )
    checked("steps", steps, least, MAX_MEMORY)
    if (np.asarray(steps) % 1).any():
        raise InputError(f"steps must be a whole number, not {steps!r}.")
    return kind._replace(memory=int(np.max(steps, initial=1)))


def quantisation(
    step: ArrayLike, *, sensors: SelectionLike = None, onset: OnsetLike = 0
) -> Anomaly:
    """Round to a multiple of `step`."""
    return fault(_QUANTISATION, sensors=sensors, onset=onset, step=checked("step", step, 0))


def correlated_noise(
    std: ArrayLike = 1.0,
    correlation: ArrayLike = 0.9,
    *,
    sensors: SelectionLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Add stationary normal noise, with this `correlation` between one step and the next."""
    std, correlation = checked("std", std, 0), checked("correlation", correlation, -1, 1)
    return fault(_CORRELATED, sensors=sensors, onset=onset, std=std, correlation=correlation)


def autocorrelation(
    correlation: ArrayLike = 0.95, *, sensors: SelectionLike = None, onset: OnsetLike = 0
) -> Anomaly:
    """Give the noise of `with_sensor_noise` this correlation from step to step, at the same size.

    No reading is unusual by itself. The scenario is DEXTER's (Nasvytis et al., arXiv 2404.07099).
    """
    correlation = checked("correlation", correlation, -1, 1)
    return fault(AUTOCORRELATION, sensors=sensors, onset=onset, correlation=correlation)
