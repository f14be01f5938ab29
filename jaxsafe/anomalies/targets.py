"""Which sensors, actuators or entries a fault hits, and from which step."""

import fnmatch
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import as_float

Sensor = int | str
SelectionLike = Sensor | Sequence[Sensor] | np.ndarray | Array | float | None
OnsetLike = ArrayLike | range | tuple[int, int]

# Keeps a third of 27 at 9 in float32.
_ROUNDING_SLACK = 1e-6
_FEW = 32


class Selection(struct.PyTreeNode):
    """Those of `named` that are `selected`, and a random `fraction` of all."""

    selected: Bool[Array, " named"]
    fraction: Float[Array, ""]
    named: tuple[Sensor, ...] = struct.field(pytree_node=False)
    #: False where `fraction` is known to be 0 or 1, which saves a sort at every reset.
    drawn: bool = struct.field(pytree_node=False)
    #: What is selected, for messages.
    noun: str = struct.field(pytree_node=False)

    @classmethod
    def parse(cls, sensors: SelectionLike, noun: str) -> Self:
        given: Any = sensors
        if given is None:
            return cls(jnp.zeros(0, bool), as_float(1), named=(), drawn=False, noun=noun)
        if isinstance(given, jax.core.Tracer):
            if given.ndim or not jnp.issubdtype(given.dtype, jnp.floating):
                raise InputError(f"{noun.title()} indices cannot be traced; sweep them with stack.")
            return cls(jnp.zeros(0, bool), as_float(given), named=(), drawn=True, noun=noun)
        given = given.tolist() if hasattr(given, "tolist") else given
        if isinstance(given, float):
            if not 0 <= given <= 1:
                raise InputError(f"A fraction of the {noun}s lies in [0, 1]; {given} does not.")
            return cls(jnp.zeros(0, bool), as_float(given), named=(), drawn=True, noun=noun)
        listed: list[Any] = [given] if isinstance(given, str | Real) else list(given)
        for sensor in listed:
            if isinstance(sensor, bool) or not isinstance(sensor, str | Integral):
                raise InputError(f"Each {noun} is an index or a name, not {sensor!r}.")
        named = tuple(dict.fromkeys(s if isinstance(s, str) else int(s) for s in listed))
        return cls(jnp.ones(len(named), bool), as_float(0), named=named, drawn=False, noun=noun)

    @classmethod
    def stack(cls, choices: Sequence[Self]) -> Self:
        """The choices on a leading axis, among everything that any of them names."""
        named = tuple(dict.fromkeys(entry for choice in choices for entry in choice.named))
        position = {entry: at for at, entry in enumerate(named)}
        selected = [
            jnp.zeros(len(named), bool)
            .at[np.array([position[entry] for entry in choice.named], np.int32)]
            .set(choice.selected)
            for choice in choices
        ]
        fractions = jnp.stack([choice.fraction for choice in choices])
        drawn = any(choice.drawn for choice in choices)
        return cls(jnp.stack(selected), fractions, named, drawn, choices[0].noun)

    def at_risk(self, names: Sequence[str]) -> Bool[Array, " sensors"]:
        """Whatever can be hit in some episode, by this choice or any in a stack."""
        batch_axes = tuple(range(self.fraction.ndim))
        selected, fraction = self.selected.any(batch_axes), jnp.ceil(self.fraction.max())
        return self.replace(selected=selected, fraction=fraction).chosen(names)

    def chosen(self, names: Sequence[str]) -> Bool[Array, " sensors"]:
        """The sensors that are hit in every episode."""
        index_of = {name: index for index, name in enumerate(names)}
        pairs = [
            (at, i) for at, sensor in enumerate(self.named) for i in self._find(sensor, index_of)
        ]
        positions, indices = np.array(pairs, np.int32).reshape(-1, 2).T
        hit = jnp.zeros(len(names), bool).at[indices].max(self.selected[positions])
        return hit | (self.fraction >= 1)

    def draw(self, key: PRNGKeyArray, names: Sequence[str]) -> Bool[Array, " sensors"]:
        """One episode's faulty sensors. A fraction is rounded down, but not to none."""
        if not self.drawn:
            return self.chosen(names)
        count = jnp.floor(self.fraction * len(names) * (1 + _ROUNDING_SLACK))
        count = jnp.maximum(count, self.fraction > 0)
        return self.chosen(names) | (_ranks(key, len(names)) < count)

    def _find(self, entry: Sensor, index_of: dict[str, int]) -> list[int]:
        count = len(index_of)
        if isinstance(entry, int):
            if not -count <= entry < count:
                raise InputError(f"There is no {self.noun} {entry}: there are {count} in all.")
            return [entry % count]
        if entry in index_of:
            return [index_of[entry]]
        if matches := [at for name, at in index_of.items() if fnmatch.fnmatchcase(name, entry)]:
            return matches
        known = dict.fromkeys(f"{x.split('_')[0]}_*" for x in index_of if "_" in x and "*" in entry)
        raise InputError(
            f"No {self.noun} is named {entry!r}. {suggestion(entry, known or index_of)}"
        )


def _ranks(key: PRNGKeyArray, count: int) -> Int[Array, " count"]:
    """A random permutation. For few entries, comparing all pairs is far cheaper than a sort."""
    if count > _FEW:
        return jax.random.permutation(key, count)
    lots = (draws.uniform(key, (count,)) * 2**24).astype(jnp.int32) * _FEW + np.arange(
        count, dtype=np.int32
    )
    return (lots[:, None] > lots).sum(axis=1)


class Onset(struct.PyTreeNode):
    """The last nominal step, drawn for each episode from `first` to `last`, both included."""

    first: Int[Array, ""]
    last: Int[Array, ""]
    drawn: bool = struct.field(pytree_node=False)

    @classmethod
    def parse(cls, onset: OnsetLike) -> Self:
        if isinstance(onset, range):
            if onset.step != 1 or not onset:
                raise InputError(f"An onset range needs a step of 1 and a member, unlike {onset}.")
            onset = (onset[0], onset[-1])
        if not isinstance(onset, tuple | list):
            return cls(_step(onset), _step(onset), drawn=False)
        if len(onset) != 2 or (all(isinstance(x, Real) for x in onset) and onset[0] > onset[1]):
            raise InputError(f"An onset range is (first, last), not {onset}.")
        return cls(_step(onset[0]), _step(onset[1]), drawn=True)

    def draw(self, key: PRNGKeyArray) -> Int[Array, ""]:
        if not self.drawn:
            return self.first
        return jax.random.randint(key, (), self.first, self.last + 1, jnp.int32)


def _step(onset: Any) -> Int[Array, ""]:
    if not isinstance(onset, jax.core.Tracer):
        onset = whole_number("onset", onset, least=0, most=2**31 - 2)
    return jnp.asarray(onset, jnp.int32)
