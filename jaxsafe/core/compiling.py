"""`jit` for programs that hold a user's code, which may read other values at each call."""

import functools
import inspect
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any

import jax

from jaxsafe.core.closures import snapshot
from jaxsafe.core.devices import release_programs
from jaxsafe.core.forks import refuse_fork

#: The arguments that can hold a user's code.
_WATCHED = frozenset({"self", "env", "params", "policy", "alarm", "detector", "learner"})
# A snapshot that is forgotten only costs a compilation.
_MOST_SNAPSHOTS = 1024

_revisions: OrderedDict[Hashable, int] = OrderedDict()
_numbers, _lock = itertools.count(), threading.Lock()


def revision_of(code: Any, known: int | None = None) -> int:
    """A number that changes whenever anything that `code` reads does. `known` sets it."""
    now = snapshot(code)
    with _lock:
        number = _revisions.pop(now, None)
        is_new = number is None and known is None
        number = known if known is not None else next(_numbers) if number is None else number
        _revisions[now] = number
        if len(_revisions) > _MOST_SNAPSHOTS:
            _revisions.popitem(last=False)
    if is_new and number % 16 == 15:  # A loop over many values compiles as many programs.
        release_programs()
    return number


class Program:
    """`jax.jit`, which also compiles anew when what a user's code reads has changed.

    JAX knows a function or a static object by its identity alone, so it would go on using the
    weights or the limit that it met first.
    """

    def __init__(
        self, function: Callable[..., Any], static_argnames: Sequence[str] = (), **options: Any
    ) -> None:
        functools.update_wrapper(self, function)
        signature = inspect.signature(function)
        self._static = static_argnames
        self._watched = [(at, x) for at, x in enumerate(signature.parameters) if x in _WATCHED]
        self._traces = 0

        @functools.wraps(function)
        def traced(*args: Any, revisions: tuple[int, ...], **kwargs: Any) -> Any:
            self._traces += 1
            return function(*args, **kwargs)

        extra = inspect.Parameter("revisions", inspect.Parameter.KEYWORD_ONLY)
        vars(traced)["__signature__"] = signature.replace(
            parameters=[*signature.parameters.values(), extra]
        )
        self._jitted = jax.jit(traced, static_argnames=(*self._static, "revisions"), **options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._jitted, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._jitted, name)
        takes_arguments = name in ("eval_shape", "lower", "trace")
        return functools.partial(self._run, found) if takes_arguments else found

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _run(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        refuse_fork()
        given = [(x, args[at] if at < len(args) else kwargs.get(x)) for at, x in self._watched]
        code = [x if name in self._static else jax.tree.structure(x) for name, x in given]
        revisions, traces = tuple(map(revision_of, code)), self._traces
        result = call(*args, revisions=revisions, **kwargs)
        if self._traces != traces:
            # What the code changed by running, such as a cached property, is no new value.
            for part, revision in zip(code, revisions, strict=True):
                revision_of(part, revision)
        return result


def program(*static_argnames: str, **options: Any) -> Callable[[Callable[..., Any]], Program]:
    """`Program` as a decorator."""
    return functools.partial(Program, static_argnames=static_argnames, **options)
