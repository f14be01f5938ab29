"""The sensor faults of Danesh and Fern's benchmark.

Each takes `sensors` and `onset`:

- `sensors`: indices, names or patterns such as "stock_*"; or a fraction, drawn anew for each
  episode; or None for all.
- `onset`: the last nominal step, counted from 1; or a `range` or `(first, last)` to draw it from.

A strength is one number, or one for every sensor in the observation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.anomalies.anomaly import NOMINAL, Anomaly, Kind
from jaxsafe.anomalies.targets import Onset, OnsetLike, Sensors, SensorsLike
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import as_float


def _add_noise(key: PRNGKeyArray, clean: Array, elapsed: Array, std: Array, mean: Array) -> Array:
    return clean + mean + std * jax.random.normal(key, clean.shape, clean.dtype)


_NOISE = Kind("noise", _add_noise, ("std", "mean"))
_SHUTDOWN = Kind("shutdown", lambda key, clean, elapsed: jnp.zeros_like(clean))
_CALIBRATION = Kind("calibration", lambda key, clean, elapsed, gain: gain * clean, ("gain",))
_DRIFT = Kind("drift", lambda key, clean, elapsed, rate: clean + rate * elapsed, ("rate",))


def noise(
    std: ArrayLike = 1.0,
    mean: ArrayLike = 0.0,
    *,
    sensors: SensorsLike = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """Add normal noise, drawn anew for each step and sensor."""
    return _fault(
        _NOISE, sensors, onset, std=_strength("std", std, 0), mean=_strength("mean", mean)
    )


def shutdown(*, sensors: SensorsLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Read 0."""
    return _fault(_SHUTDOWN, sensors, onset)


def calibration(gain: ArrayLike, *, sensors: SensorsLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Read `gain` times the true value."""
    return _fault(_CALIBRATION, sensors, onset, gain=_strength("gain", gain))


def drift(rate: ArrayLike, *, sensors: SensorsLike = None, onset: OnsetLike = 0) -> Anomaly:
    """Add `rate` times the number of steps since the onset."""
    return _fault(_DRIFT, sensors, onset, rate=_strength("rate", rate))


def nominal() -> Anomaly:
    """No fault: the control in a batch of faults."""
    return Anomaly(jnp.int32(NOMINAL), Sensors.parse([]), Onset.parse(0), {}, kinds=())


def _fault(kind: Kind, sensors: SensorsLike, onset: OnsetLike, **strengths: Array) -> Anomaly:
    return Anomaly(jnp.int32(0), Sensors.parse(sensors), Onset.parse(onset), strengths, (kind,))


def _strength(name: str, value: ArrayLike, least: float = -np.inf) -> Array:
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        figures = np.asarray(value)
        if figures.dtype.kind not in "iuf" or not np.isfinite(figures).all():
            raise InputError(f"{name} must be a finite number, not {value!r}.")
        if (figures < least).any():
            raise InputError(f"{name} must be at least {least}, not {value!r}.")
    return as_float(value)
