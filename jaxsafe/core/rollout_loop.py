"""The loop of a rollout, in its form for a CPU and its form for an accelerator."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.runtime.loops import by_platform, unrolled
from jaxsafe.core.stepping import Lanes, Spares, Step, Stepper
from jaxsafe.core.structs import PyTree, entries

# A lane's state this large, and several times its observation, holds a long scenario. Drawing that
# at every step would make a step's time grow with the horizon, so there an accelerator waits too.
_LARGE_STATE, _TIMES_OBSERVATION = 4_096, 4

#: The selected fields and "info", for one step or for all.
Record = dict[str, PyTree]
#: The lanes, and the number of each one's episode.
Position = tuple[Lanes, Int[Array, " lanes"]]


class Selected(NamedTuple):
    """What a rollout records."""

    fields: tuple[str, ...]
    info: tuple[str, ...]

    def row(self, obs: PyTree, step: Step) -> Record:
        for name in self.info:
            if name not in step.info:
                raise InputError(f"info has no entry {name!r}. {suggestion(name, step.info)}")
        values = step._asdict() | {"obs": obs, "cost": step.info["cost"]}
        info = {name: step.info[name] for name in self.info}
        return {name: values[name] for name in self.fields} | {"info": info}


class Recorder:
    """Plays `num_steps` steps from `first_step`. Like its stepper, it lives inside one trace."""

    def __init__(
        self, stepper: Stepper, selected: Selected, first_step: Array, num_steps: int
    ) -> None:
        self._stepper, self._selected, self._num_steps = stepper, selected, num_steps
        # Jitted, so that the environment and the policy are traced once for both forms.
        self._start = jax.jit(stepper.start)
        self._advance = jax.jit(lambda lanes, number: stepper.advance(lanes, first_step + number))

    def play(self, position: Position, buffers: Record) -> tuple[Position, Record]:
        """`buffers` are arrays to record in, for any fields. All their entries are written."""
        lanes, episode = position

        def allocated(row: Any, given: Array | None = None) -> Array:
            return jnp.zeros((self._num_steps, *row.shape), row.dtype) if given is None else given

        rows = self._selected.row(lanes.obs, self._advance.eval_shape(lanes, jnp.uint32(0))[1])
        record = {
            name: jax.tree.map(allocated, row, *([buffers[name]] if name in buffers else []))
            for name, row in rows.items()
        }
        most = max(_LARGE_STATE * len(episode), _TIMES_OBSERVATION * entries(lanes.obs))
        if entries(lanes.state) > most:
            return self._guarded(position, record)
        return by_platform(position, record, cpu=self._guarded, accelerator=self._straight)

    def _guarded(self, position: Position, record: Record) -> tuple[Position, Record]:
        """Draws starts only when one is needed."""
        Loop = tuple[Lanes, Spares, Array, Record]
        stepper, (first, episode) = self._stepper, position

        def written(record: Record, number: Array | int, row: Record) -> Record:
            write = partial(jax.lax.dynamic_update_index_in_dim, index=number, axis=0)
            names = row.keys() & record.keys()
            return record | {n: jax.tree.map(write, record[n], row[n]) for n in sorted(names)}

        def one_step(loop: Loop, number: Array) -> tuple[Loop, None]:
            lanes, spares, episode, record = loop
            lanes, step = self._advance(lanes, number)
            lanes, spares = stepper.restart_from_spares(
                lanes, spares, step.done, lambda: self._start(episode + 1)
            )
            # Recording the next observation spares XLA two copies of the last one. The final step
            # wraps round to row 0, which is written afterwards.
            row = self._selected.row(lanes.obs, step)
            record = written(record, (number + 1) % self._num_steps, {"obs": row.pop("obs", None)})
            return (lanes, spares, episode + step.done, written(record, number, row)), None

        loop = first, stepper.no_spares(first), episode, record
        numbers = jnp.arange(self._num_steps, dtype=jnp.uint32)
        lanes, _, episode, record = jax.lax.scan(one_step, loop, numbers)[0]
        return (lanes, episode), written(record, 0, {"obs": first.obs})

    def _straight(self, position: Position, record: Record) -> tuple[Position, Record]:
        """Draws every lane's next start at every step, and so has nothing to ask."""

        def one_step(position: Position, number: Array) -> tuple[Position, Record]:
            before, episode = position
            lanes, step = self._advance(before, number)
            lanes = self._stepper.restart(lanes, step.done, self._start(episode + 1))
            return (lanes, episode + step.done), self._selected.row(before.obs, step)

        return unrolled(one_step, position, self._num_steps, record)
