"""The `Anomaly` type, and `stack`, which makes a batch of different ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.anomalies.targets import Onset, Sensors
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import as_float

NOMINAL = -1


class Kind(NamedTuple):
    """A way for a sensor to go wrong.

    `corrupt(key, clean, elapsed, *strengths)` gives every sensor's faulty reading, `elapsed` steps
    after the onset. Its last arguments are the strengths with the given names.
    """

    name: str
    corrupt: Callable[..., Array]
    strengths: tuple[str, ...] = ()


class Anomaly(struct.PyTreeNode):
    """A fault as data, so that a batch of different faults is one compilation.

    `kind` is a position in `kinds`, or -1 for no fault. Only what is in `kinds` is computed.
    """

    kind: Int[Array, ""]
    sensors: Sensors
    onset: Onset
    #: Each is one number, or one for every sensor.
    strengths: dict[str, Float[Array, "..."]]
    kinds: tuple[Kind, ...] = struct.field(pytree_node=False)

    def corrupt(self, key: PRNGKeyArray, clean: Array, elapsed: Int[Array, ""]) -> Array:
        """What every sensor would read if it were hit."""
        reading = clean
        for position, kind in enumerate(self.kinds):
            strengths = (self.strengths[name] for name in kind.strengths)
            faulty = kind.corrupt(key, clean, as_float(elapsed), *strengths)
            reading = jnp.where(self.kind == position, faulty, reading)
        return reading


def stack(faults: Sequence[Anomaly]) -> Anomaly:
    """One `Anomaly` with a leading axis over `faults`, to map over with `jax.vmap`."""
    faults = list(faults)
    if not faults or not all(isinstance(f, Anomaly) and f.kind.ndim == 0 for f in faults):
        raise InputError("stack takes a list of one or more single anomalies.")
    kinds = tuple(dict.fromkeys(kind for fault in faults for kind in fault.kinds))
    sensors = dict.fromkeys(sensor for fault in faults for sensor in fault.sensors.named)
    positions = {sensor: position for position, sensor in enumerate(sensors)}
    draws_sensors = any(fault.sensors.drawn for fault in faults)
    draws_onset = any(fault.onset.drawn for fault in faults)
    shapes: dict[str, tuple[int, ...]] = {}
    for fault in faults:
        for name, strength in fault.strengths.items():
            shapes[name] = np.broadcast_shapes(shapes.get(name, ()), strength.shape)

    def widened(fault: Anomaly) -> Anomaly:
        # NOMINAL indexes the last entry, which keeps it as it is.
        renumbered = jnp.array([*map(kinds.index, fault.kinds), NOMINAL], jnp.int32)
        return Anomaly(
            kind=renumbered[fault.kind],
            sensors=fault.sensors.widened(positions, draws_sensors),
            onset=fault.onset.replace(drawn=draws_onset),
            strengths={
                name: jnp.broadcast_to(as_float(fault.strengths.get(name, 0)), shape)
                for name, shape in shapes.items()
            },
            kinds=kinds,
        )

    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(widened, faults))
