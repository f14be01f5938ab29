"""Every fault of a stack on every sensor in turn: one compiled batch, taken in chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.anomalies import Anomaly, inject, nominal, stack
from jaxsafe.anomalies.targets import Selection
from jaxsafe.core.env import Env
from jaxsafe.core.policy import Policy
from jaxsafe.core.runtime.compiling import program
from jaxsafe.detection.alarms import Alarm
from jaxsafe.robustness.monitoring import Events, nominal_harms, watch

# Observation entries in all lanes of a chunk. On a CPU a chunk should stay in the cache.
_CHUNK_ENTRIES = {"cpu": 2**16}
_ACCELERATOR_ENTRIES = 2**23


class Sweep:
    """The cells: nominal play, then each of `faults` on the first sensor, the second, and so on.

    Every cell plays the same episodes, which are those of `evaluate` with the same key.
    """

    def __init__(
        self,
        env: Env,
        params: Any,
        faults: Sequence[Anomaly],
        sensors: Sequence[int],
        episodes: int,
        most_steps: int,
    ) -> None:
        self._most_steps = most_steps
        self._faults, self._episodes = stack([nominal(), *faults]), episodes
        self._task = inject(env, params, self._faults.at(0))
        self._sensors = Selection.parse(list(sensors), "sensor")
        pairs = np.indices((len(sensors), len(faults))).reshape(2, -1).T + np.array([0, 1])
        self._cells = np.vstack([[0, 0], pairs])
        platform = next(iter(self._faults.kind.devices())).platform
        room = _CHUNK_ENTRIES.get(platform, _ACCELERATOR_ENTRIES)
        fitting = max(room // (episodes * len(env.observation_names)), 1)
        self.chunks = -(-len(self._cells) // fitting)

    def play(
        self, policy: Policy, alarm: Alarm | None, limits: Limits, key: PRNGKeyArray
    ) -> Iterator[list[Events]]:
        """Each chunk's cells in order, as NumPy arrays."""
        width = -(-len(self._cells) // self.chunks)
        faults = self._faults, self._sensors
        usual = nominal_harms(*self._task, policy, limits, key, self._episodes, self._most_steps)
        for first in range(0, len(self._cells), width):
            cells = self._cells[first : first + width]
            # The last chunk is filled up with nominal cells.
            full = np.pad(cells, ((0, width - len(cells)), (0, 0)))
            events = _chunk(*self._task, policy, alarm, limits, key, *faults, full, usual)
            events = jax.tree.map(np.asarray, events)
            yield [jax.tree.map(lambda x, at=at: x[at], events) for at in range(len(cells))]


@program("env")
def _chunk(
    env: Env,
    params: Any,
    policy: Policy,
    alarm: Alarm | None,
    limits: Limits,
    key: PRNGKeyArray,
    faults: Anomaly,
    sensors: Selection,
    cells: Int[Array, "cells 2"],
    usual: Float[Array, "steps episodes harms"],
) -> Events:
    def one_cell(cell: Array) -> Events:
        hit = sensors.replace(selected=jnp.arange(len(sensors.named)) == cell[0])
        faulty = params.replace(anomaly=faults.at(cell[1]).replace(sensors=hit))
        return watch(env, faulty, policy, alarm, limits, key, usual)

    # Never a vmap of size 1: see core/runtime/batching.py.
    return jax.lax.map(one_cell, cells) if len(cells) == 1 else jax.vmap(one_cell)(cells)
