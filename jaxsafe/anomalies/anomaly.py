"""The `Anomaly` type, and `stack`, which makes a batch of different ones."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxsafe.anomalies.changes import Change
from jaxsafe.anomalies.course import Course
from jaxsafe.anomalies.targets import Onset, OnsetLike, Selection, SelectionLike
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.formatting import brief, counted
from jaxsafe.core.structs import as_float

NOMINAL = -1
MAX_MEMORY = 10_000

Target = Literal["sensors", "actuators", "params"]


class Moment(NamedTuple):
    """What a kind of fault knows at one step."""

    key: PRNGKeyArray
    #: Every sensor's true value, or what the command asks of every actuator.
    clean: Float[Array, "*shape"]
    #: Steps since the onset: 1 on the first anomalous step, and 0 or less before it.
    elapsed: Float[Array, ""]
    #: The step's number, counted from 1.
    time: Float[Array, ""]
    #: At first every row is the episode's first observation, or 0 for actuators.
    memory: Float[Array, "rows ..."]
    #: The part of `clean` that is the noise of `with_sensor_noise`.
    background: Float[Array, "..."] | float = 0.0


class Kind(NamedTuple):
    """A way for sensors or actuators to go wrong. `anomalies.fault` makes an anomaly of it.

    `corrupt(moment, *strengths)` gives every entry's faulty value, and is called at every step.
    The value is used after the onset, on the entries that are hit. A kind with rows of `memory`
    returns the next memory as well.
    """

    name: str
    corrupt: Callable[..., Any]
    #: The names of `corrupt`'s further arguments.
    strengths: tuple[str, ...] = ()
    target: Target = "sensors"
    #: Kinds that differ in this alone are one kind, which gets the most rows that any asks for.
    memory: int = 0
    #: The strengths that are in the unit of their sensor or actuator.
    dimensional: tuple[str, ...] = ()

    def slot(self, strength: str) -> str:
        """Where an anomaly keeps a strength. Sensors and actuators differ in number."""
        return strength if self.target == "sensors" else f"actuator_{strength}"


class Anomaly(struct.PyTreeNode):
    """A fault as data, so that a batch of different faults is one compilation.

    `kind` is a position in `kinds`, or -1 for no fault. Only what is in `kinds` is computed.
    """

    kind: Int[Array, ""]
    sensors: Selection
    actuators: Selection
    onset: Onset
    #: Each is one number, or one for every sensor or actuator.
    strengths: dict[str, Float[Array, "..."]]
    #: By the name of the field in `params`.
    changes: dict[str, Change]
    kinds: tuple[Kind, ...] = struct.field(pytree_node=False)
    #: Set by `one_of`: each episode draws a member of the stack with these chances.
    chances: Float[Array, " members"] | None = None
    #: Set by `incipient` and `intermittent`.
    course: Course | None = None

    def __repr__(self) -> str:
        names = ", ".join(kind.name for kind in self.kinds) or "nominal"
        if batch := getattr(self.kind, "shape", ()):
            return f"<Anomaly, a batch of {counted(batch, 'member')}: {names}>"
        amounts = [f"{name} {brief(value)}" for name, value in self.strengths.items()]
        if self.course is not None:
            amounts += [f"{name} {brief(x)}" for name, x in self.course._asdict().items()]
        onset = " to ".join(dict.fromkeys(map(brief, (self.onset.first, self.onset.last))))
        return f"<Anomaly: {', '.join([names, *amounts, *self.changes])}, after step {onset}>"

    def at(self, index: int | Array) -> Self:
        """One member of a stack. All members have one type, so they share a compilation."""
        return jax.tree.map(lambda leaf: leaf[index], self.replace(chances=None))

    def kinds_on(self, target: Target) -> dict[int, Kind]:
        """The kinds that act on this target, by their position in `kinds`."""
        return {at: kind for at, kind in enumerate(self.kinds) if kind.target == target}

    def memory_rows(self, target: Target) -> int:
        """The rows of memory that all kinds share, as an episode has only one kind."""
        return max((kind.memory for kind in self.kinds_on(target).values()), default=0)

    def corrupt(self, target: Target, now: Moment) -> tuple[Array, Array]:
        """What every sensor or actuator would give if it were hit, and the next memory."""
        value, memory, shape = now.clean, now.memory, now.clean.shape
        for position, kind in self.kinds_on(target).items():
            strengths = [self.strengths[kind.slot(name)] for name in kind.strengths]
            for name, strength in zip(kind.strengths, strengths, strict=True):
                if strength.shape not in ((), shape):
                    whose = "observation's" if target == "sensors" else "actuators'"
                    raise InputError(
                        f"{name} must be one number or have the {whose} shape {shape}, "
                        f"not {strength.shape}."
                    )
            faulty = kind.corrupt(now._replace(memory=now.memory[: kind.memory]), *strengths)
            if kind.memory:
                if not isinstance(faulty, tuple):
                    raise InputError(
                        f"{kind.name} has a memory, so it must return (value, memory)."
                    )
                faulty, rows = faulty
                updated = memory.at[: kind.memory].set(rows)
                memory = jnp.where(self.kind == position, updated, memory)
            value = jnp.where(self.kind == position, as_float(faulty), value)
        return value, memory

    def in_units_of(self, spread: ArrayLike) -> Self:
        """Scale a sensor fault's strengths by `spread`, each sensor's standard deviation."""
        _require_single([self], "in_units_of takes one anomaly; stack afterwards.")
        names = {name for kind in self.kinds_on("sensors").values() for name in kind.dimensional}
        scaled = {name: self.strengths[name] * as_float(spread) for name in names}
        return self.replace(strengths=self.strengths | scaled)


def nominal() -> Anomaly:
    """No fault: the control in a batch of faults."""
    nothing = Selection.parse([], "sensor"), Selection.parse([], "actuator")
    return Anomaly(jnp.int32(NOMINAL), *nothing, Onset.parse(0), {}, {}, kinds=())


def fault(
    kind: Kind,
    *,
    sensors: SelectionLike = None,
    actuators: SelectionLike = None,
    onset: OnsetLike = 0,
    **strengths: ArrayLike,
) -> Anomaly:
    """An anomaly of any `Kind`, such as your own, with a keyword for each of its strengths."""
    if not isinstance(kind, Kind):
        raise InputError(f"fault takes an anomalies.Kind, not {kind!r}. See also standard_fault.")
    if kind.target not in ("sensors", "actuators"):
        raise InputError(f'A kind\'s target is "sensors" or "actuators", not {kind.target!r}.')
    if (actuators if kind.target == "sensors" else sensors) is not None:
        raise InputError(f"{kind.name} acts on {kind.target} alone.")
    if set(strengths) != set(kind.strengths):
        raise InputError(f"{kind.name} takes the strengths {kind.strengths}, not {(*strengths,)}.")
    whole_number("A kind's memory", kind.memory, least=0, most=MAX_MEMORY)
    chosen = sensors if kind.target == "sensors" else actuators
    return nominal().replace(
        kind=jnp.int32(0),
        onset=Onset.parse(onset),
        strengths={kind.slot(name): checked(name, x) for name, x in strengths.items()},
        kinds=(kind,),
        **{kind.target: Selection.parse(chosen, kind.target.removesuffix("s"))},
    )


def _unchanged(now: Moment) -> Array:
    return now.clean


_CHANGE = Kind("change", _unchanged, target="params")


def change(
    name: str,
    *,
    factor: ArrayLike = 1.0,
    offset: ArrayLike = 0.0,
    value: ArrayLike | None = None,
    index: int | Sequence[int] | None = None,
    onset: OnsetLike = 0,
) -> Anomaly:
    """After the onset, `params.<name>` is `factor` times itself plus `offset`, or else `value`.

    `index` picks entries on the parameter's last axis, such as one generator.
    """
    if not isinstance(name, str):
        raise InputError(f"change takes the name of a field of params, not {name!r}.")
    if index is not None and np.asarray(index).dtype.kind not in "iu":
        raise InputError(f"index takes whole numbers, not {index!r}.")
    if value is not None:
        factor, offset = 0.0, checked("value", value)
    amounts = checked("factor", factor), checked("offset", offset)
    changes = {name: Change(*amounts, Selection.parse(index, "entry"))}
    return nominal().replace(
        kind=jnp.int32(0), onset=Onset.parse(onset), changes=changes, kinds=(_CHANGE,)
    )


def incipient(anomaly: Anomaly, steps: ArrayLike) -> Anomaly:
    """Make `anomaly` grow linearly, from zero at its onset to full strength `steps` later.

    Readings, efforts and parameters move from their nominal values towards their faulty ones, so
    this makes a slow change of a `change`. In an intermittent anomaly, the share of steps grows.
    """
    return _with_course(anomaly, growth=checked("steps", steps, 0))


def intermittent(anomaly: Anomaly, share: ArrayLike, burst: ArrayLike = 1) -> Anomaly:
    """Make `anomaly` act on a random `share` of the steps after its onset.

    They come in bursts of `burst` steps on average, or longer ones if the share needs that. At 1,
    each step is drawn by itself. All steps after the onset are labelled; `differs` marks these.
    """
    share, burst = checked("share", share, 0, 1), checked("burst", burst, 1)
    return _with_course(anomaly, share=share, burst=burst)


def _with_course(anomaly: Anomaly, **settings: Array) -> Anomaly:
    _require_single([anomaly], "This takes one anomaly, such as bias(0.1); stack afterwards.")
    for name in (name for name, value in settings.items() if value.ndim):
        raise InputError(f"{'steps' if name == 'growth' else name} must be one number.")
    return anomaly.replace(course=(anomaly.course or Course.abrupt())._replace(**settings))


def checked(name: str, value: ArrayLike, least: float = -np.inf, most: float = np.inf) -> Array:
    """A strength as an array. One that is traced cannot be checked."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
            raise InputError(f"{name} must be a finite number, not {value!r}.")
        if (numbers < least).any():
            raise InputError(f"{name} must be at least {least}, not {value!r}.")
        if (numbers > most).any():
            raise InputError(f"{name} must be at most {most}, not {value!r}.")
    return as_float(value)


def _require_single(faults: Sequence[Any], message: str) -> None:
    if not faults or not all(isinstance(f, Anomaly) and f.kind.ndim == 0 for f in faults):
        raise InputError(message)


def stack(faults: Sequence[Anomaly]) -> Anomaly:
    """Stack `faults` into one `Anomaly` with a leading axis, to map over with `jax.vmap`."""
    faults = list(faults)
    _require_single(faults, "stack takes a list of one or more single anomalies.")
    rows: dict[Kind, int] = {}
    for kind in (kind for fault in faults for kind in fault.kinds):
        rows[kind._replace(memory=0)] = max(rows.get(kind._replace(memory=0), 0), kind.memory)
    kinds = tuple(kind._replace(memory=most) for kind, most in rows.items())

    def renumbered(fault: Anomaly) -> Array:
        # NOMINAL indexes the last entry, which keeps it as it is.
        positions = [list(rows).index(kind._replace(memory=0)) for kind in fault.kinds]
        return jnp.array([*positions, NOMINAL], jnp.int32)[fault.kind]

    drawn = any(fault.onset.drawn for fault in faults)
    strengths = dict.fromkeys(name for fault in faults for name in fault.strengths)
    fields = dict.fromkeys(name for fault in faults for name in fault.changes)
    courses = [fault.course or Course.abrupt() for fault in faults]
    has_course = any(fault.course is not None for fault in faults)
    return Anomaly(
        course=Course(*map(jnp.stack, zip(*courses, strict=True))) if has_course else None,
        kind=jnp.stack([renumbered(fault) for fault in faults]),
        sensors=Selection.stack([fault.sensors for fault in faults]),
        actuators=Selection.stack([fault.actuators for fault in faults]),
        onset=jax.tree.map(
            lambda *steps: jnp.stack(steps), *(f.onset.replace(drawn=drawn) for f in faults)
        ),
        strengths={n: _stacked(n, [f.strengths.get(n, 0) for f in faults]) for n in strengths},
        changes={n: _stacked_changes(n, [f.changes.get(n) for f in faults]) for n in fields},
        kinds=kinds,
    )


def one_of(faults: Sequence[Anomaly], weights: Any = None) -> Anomaly:
    """An anomaly that is one of `faults`, drawn anew for each episode, as in training."""
    stacked = stack(faults)
    shares = checked("weights", np.ones(stacked.kind.shape) if weights is None else weights, 0)
    if shares.shape != stacked.kind.shape or not shares.sum() > 0:
        raise InputError(f"one_of takes a weight for each fault, not all 0, unlike {weights!r}.")
    return stacked.replace(chances=shares / shares.sum())


def _stacked(name: str, values: Sequence[ArrayLike]) -> Array:
    try:
        return jnp.stack(jnp.broadcast_arrays(*map(as_float, values)))
    except ValueError:
        shapes = sorted({np.shape(value) for value in values})
        raise InputError(f"The faults of a stack give {name} different shapes: {shapes}.") from None


def _stacked_changes(name: str, changes: Sequence[Change | None]) -> Change:
    unchanged = Change(as_float(1), as_float(0), Selection.parse([], "entry"))
    factors, offsets, entries = zip(*(change or unchanged for change in changes), strict=True)
    return Change(_stacked(name, factors), _stacked(name, offsets), Selection.stack(entries))
