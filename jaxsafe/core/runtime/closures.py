"""What a function or an object would read if it ran now, as a value that can be compared."""

import dis
import gc
import hashlib
import io
import logging
import sys
import weakref
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np
from gymnax.environments.environment import Environment

from jaxsafe.core.runtime.callbacks import HostFunction

#: Packages whose globals and classes are taken to be constant. Their objects are still read.
_CONSTANT = sys.stdlib_module_names | {
    *("jaxsafe", "textenv", "jax", "jaxlib", "flax", "optax", "chex", "gymnax", "brax", "mujoco"),
    *("numpy", "scipy", "pydantic", "jaxtyping", "torch", "pandas"),
}
#: Attributes of an environment that no step reads.
_LABELS = frozenset({"spec", "descriptions", "training_defaults"})
_ATOMS = frozenset({type(None), bool, int, str, bytes})
#: Objects that never change, or that lead away from the computation into the whole process.
_ENDS = (jax.Array, CodeType, ModuleType, np.dtype, logging.Logger, io.IOBase)

#: A snapshot holds `(str, CALLS_HOST)` if it has met a `HostFunction`.
CALLS_HOST = "<calls the host>"

Parts = tuple[Hashable, Iterable[Any]]

# What each 64-bit NumPy array held when it was last met, by its id.
_contents: dict[int, Hashable] = {}


class Same:
    """Equal for one and the same object, which it keeps alive only if it must."""

    __slots__ = ("_get", "_id")

    def __init__(self, thing: Any) -> None:
        self._id = id(thing)
        self._get = weakref.ref(thing) if type(thing).__weakrefoffset__ else lambda: thing

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self._get() is other._get() is not None


def snapshot(root: Any) -> tuple[Hashable, ...]:
    """Equal to an earlier one unless something that `root` can reach has changed since.

    It follows closures, the globals that code names, classes, attributes and containers, and reads
    the content of NumPy arrays. Of a `PyTreeDef` it takes the types and the static fields.
    """
    return _walk(root)[0]


def users_code(root: Any) -> list[Any]:
    """The user's own functions and objects among what `root` can reach."""

    def is_users(thing: Any) -> bool:
        if isinstance(thing, FunctionType):
            return not _is_constant(thing.__globals__.get("__name__"))
        return not _is_constant(type(thing).__module__)

    return list(filter(is_users, _walk(root)[1]))


def _walk(root: Any) -> tuple[tuple[Hashable, ...], Iterable[Any]]:
    tokens: list[Any] = []
    # It holds the objects too, so that no id is used twice.
    seen: dict[int, tuple[int, Any]] = {}
    waiting = [root]
    while waiting:
        thing = waiting.pop()
        kind = type(thing)
        if kind in _ATOMS:
            tokens.append((kind, thing))
        elif kind is float or kind is complex:
            tokens.append(repr(thing))
        elif kind is not tuple and id(thing) in seen:
            tokens.append(seen[id(thing)][0])
        else:
            seen[id(thing)] = len(tokens), thing
            token, parts = _opened(thing, kind)
            before = len(waiting)
            waiting.extend(parts)
            tokens.append((token, len(waiting) - before))
    return tuple(tokens), (thing for _, thing in seen.values())


def _opened(thing: Any, kind: type) -> Parts:
    """What tells `thing` from others, and the objects that it leads to."""
    if kind is tuple or kind is list:
        return kind, thing
    if kind is dict:
        return kind, [*thing, *thing.values()]
    if kind is jax.tree_util.PyTreeDef:
        return kind, _static_fields(thing)
    if kind is FunctionType:
        return _function(thing)
    if kind is HostFunction:
        return Same(thing), [CALLS_HOST]
    if issubclass(kind, type):
        return Same(thing), () if _is_constant(thing.__module__) else _members(thing)
    if issubclass(kind, _ENDS) or isinstance(thing, jax.Array):
        return Same(thing), ()
    if hasattr(kind, "__array__"):
        with suppress(Exception):  # Such as a tensor of a type that NumPy lacks.
            return _array(thing)
    return _instance(thing, kind)


def _static_fields(tree: jax.tree_util.PyTreeDef) -> list[Any]:
    node = tree.node_data()
    return [] if node is None else [*node, *(x for x in tree.children() if x.node_data())]


def _is_constant(module: str | None) -> bool:
    return str(module).partition(".")[0] in _CONSTANT


def _array(thing: Any) -> Parts:
    array = np.asarray(thing.detach().cpu() if hasattr(thing, "detach") else thing)
    if array.dtype.hasobject:
        return array.shape, array.flat
    if array is thing and array.base is None and not array.flags.writeable:
        return Same(array), ()
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    content = array.shape, array.dtype, hashlib.sha256(data).digest()
    if array is thing and array.dtype.kind in "iufc" and array.itemsize >= 8:
        _notice_edit(array, content)
    return (Same(thing), content), ()


def _notice_edit(array: np.ndarray, content: Hashable) -> None:
    """JAX reuses its 32-bit copy of a 64-bit array for as long as any trace holds that copy."""
    if id(array) not in _contents:
        weakref.finalize(array, _contents.pop, id(array), None)
    elif _contents[id(array)] != content:
        jax.clear_caches()
        gc.collect()
    _contents[id(array)] = content


def _instance(thing: Any, kind: type) -> Parts:
    fields, is_constant = getattr(thing, "__dict__", {}), _is_constant(kind.__module__)
    if issubclass(kind, Environment):
        # A built-in environment's tables can be large, and are fixed when it is made.
        open_to_change = Environment, int, float
        names = tuple(
            name
            for name, value in fields.items()
            if name not in _LABELS
            and (not is_constant or callable(value) or isinstance(value, open_to_change))
        )
        return names, [kind, *(fields[name] for name in names)]
    if is_constant and "__wrapped__" in fields:  # Such as `jit`, whose caches change all the time.
        return Same(thing), [fields["__wrapped__"]]
    if kind is bytearray:
        return bytes(thing), ()
    parts = gc.get_referents(thing)
    is_opaque = all(part is kind for part in parts) or issubclass(kind, int | float | str)
    return Same(thing if is_opaque else kind), parts


def _members(kind: type) -> list[Any]:
    own = (x for name, x in vars(kind).items() if callable(x) or not name.startswith("__"))
    return [*own, *kind.__bases__]


def _function(fn: FunctionType) -> Parts:
    def read(values: dict[str, Any]) -> list[Any]:
        """A log that the code only appends to, as from a callback, is not read."""
        return [x for name, x in values.items() if name in loaded or type(x) not in (list, deque)]

    parts: list[Any] = [fn.__defaults__, fn.__kwdefaults__]
    cells = zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True)
    # An empty cell refers to nothing.
    enclosed = {name: value for name, cell in cells for value in gc.get_referents(cell)}
    if _is_constant(fn.__globals__.get("__name__")):
        parts += enclosed.values()
    else:
        used, attributes, imported, loaded = _names(fn.__code__)
        parts += [*read(enclosed), *read({name: fn.__globals__.get(name) for name in used})]
        parts += [fn.__dict__, *map(sys.modules.get, imported)]
        # Of a module, only what the code names is read, as in `settings.limits.speed`.
        modules = [part for part in parts if isinstance(part, ModuleType)]
        for module in modules:
            if not _is_constant(module.__name__):
                parts += (found := [vars(module).get(name) for name in attributes])
                modules += [x for x in found if isinstance(x, ModuleType) and x not in modules]
    return Same(fn.__code__), parts


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """The globals, attributes and modules that code names, in its inner functions too.

    Last come the variables that it loads for anything but `append`.
    """
    operations = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    steps = list(dis.get_instructions(code))
    own = [[x.argval for x in steps if x.opname in ops] for ops in (*operations, ("IMPORT_NAME",))]
    loads = (*operations[0], "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
    own.append(
        [x.argval for x, to in pairwise(steps) if x.opname in loads and to.argval != "append"]
    )
    inner = [_names(const) for const in code.co_consts if isinstance(const, CodeType)]
    return tuple(tuple(sorted(set().union(*names))) for names in zip(own, *inner, strict=True))
