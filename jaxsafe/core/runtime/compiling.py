"""`jit` for programs that hold a user's code, which may read other values at each call."""

import functools
import inspect
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import MethodType
from typing import Any

import jax

from jaxsafe.core.runtime.callbacks import original_errors
from jaxsafe.core.runtime.closures import CALLS_HOST, Same, snapshot, users_code
from jaxsafe.core.runtime.devices import release_programs
from jaxsafe.core.runtime.forks import refuse_fork

#: The arguments that can hold a user's code.
_WATCHED = frozenset({"self", "env", "params", "policy", "alarm", "detector", "learner"})
# A snapshot that is forgotten only costs a compilation.
_MOST_SNAPSHOTS = 1024
# Of the user's functions and objects in one program. With more, tracing anew is the quicker way.
_MOST_PARTS = 200

_revisions: OrderedDict[Hashable, int] = OrderedDict()
# The digest of what each of the user's functions and objects read when it was last traced.
_traced_with: OrderedDict[Same, int] = OrderedDict()
_is_tracing = ContextVar("is_tracing", default=False)
_numbers, _lock = itertools.count(1), threading.Lock()


def revision_of(code: Any, known: int | None = None) -> int:
    """A number that changes whenever anything that `code` reads does. `known` sets it.

    It is negative for code that calls a host function.
    """
    now = snapshot(code)
    with _lock:
        number = _revisions.pop(now, None)
        if known is not None:
            number = known
        is_new = number is None
        if number is None:
            number = next(_numbers) * (-1 if (str, CALLS_HOST) in now else 1)
        _revisions[now] = number
        if len(_revisions) > _MOST_SNAPSHOTS:
            _revisions.popitem(last=False)
    if is_new and number % 16 == 15:  # A loop over many values compiles as many programs.
        release_programs()
    return number


@contextmanager
def tracing_afresh(*code: Any) -> Iterator[None]:
    """Inside, a user's helper that reads new values is traced anew.

    JAX keeps the trace of any function that was given to `cond`, `scan` or `jit`.
    """
    if _is_tracing.get():
        yield
        return
    parts = users_code(code)
    if len(parts) > _MOST_PARTS or _note(parts):
        # Unlike `jax.clear_caches`, this spares the compiled programs that the user is calling.
        import_module("jax._src.util").clear_all_caches()
    outer = _is_tracing.set(True)
    try:
        yield
    finally:
        _is_tracing.reset(outer)
        _note(parts[:_MOST_PARTS])


def _note(parts: list[Any]) -> bool:
    """Record what each part reads now. True if any read something else before."""
    found = {Same(part): hash(snapshot(part)) for part in parts}
    with _lock:
        changes = [_traced_with.pop(part, now) != now for part, now in found.items()]
        _traced_with.update(found)
        while len(_traced_with) > 16 * _MOST_SNAPSHOTS:
            _traced_with.popitem(last=False)
    return any(changes)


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
            with tracing_afresh(*self._code(args, kwargs)):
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

    def _code(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The parts of the watched arguments that are compiled in."""
        given = [(x, args[at] if at < len(args) else kwargs.get(x)) for at, x in self._watched]
        return [x if name in self._static else jax.tree.structure(x) for name, x in given]

    def _run(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        refuse_fork()
        code = self._code(args, kwargs)
        revisions, traces = tuple(map(revision_of, code)), self._traces
        if min(revisions, default=0) < 0:
            # The user's Python must have run by the time that the user's next line does.
            with original_errors():
                result = jax.block_until_ready(call(*args, revisions=revisions, **kwargs))
        else:
            result = call(*args, revisions=revisions, **kwargs)
        if self._traces != traces:
            # What the code changed by running, such as a cached property, is no new value.
            for part, revision in zip(code, revisions, strict=True):
                revision_of(part, revision)
        return result


def program(*static_argnames: str, **options: Any) -> Callable[[Callable[..., Any]], Program]:
    """`Program` as a decorator."""
    return functools.partial(Program, static_argnames=static_argnames, **options)
