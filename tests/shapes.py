"""Checks jaxtyping's shapes and dtypes at every call of our functions. `conftest` installs it.

Only annotations that name a shape are checked: mypy holds the rest, and bad input of other kinds
must reach the product's own messages. NumPy arrays and numbers pass for JAX's, as they do in JAX.
Dataclasses are left out, since their fields describe one lane and their instances are also batches.
"""

import functools
import inspect
import re
from typing import Any, get_args, get_origin

import jaxtyping
import numpy as np

_jaxtyped = jaxtyping.jaxtyped


class ShapeError(BaseException):
    """No `Exception`, so that the product cannot catch it."""


def install(packages):
    """The hook puts `jaxtyping.jaxtyped(typechecker=...)` on every definition that it imports."""
    jaxtyping.install_import_hook(packages, None)
    jaxtyping.jaxtyped = lambda *args, **options: _jaxtyped(*args, **options) if args else checked


def checked(fn):
    if not inspect.isfunction(fn):
        return fn
    shapes = {name: x for name, hint in fn.__annotations__.items() if (x := _shapes_in(hint))}
    if not shapes:
        return fn
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        given = signature.bind(*args, **kwargs).arguments
        with _jaxtyped("context"):
            for name in (name for name in given if name in shapes):
                _check(fn, name, given[name], shapes[name])
            result = fn(*args, **kwargs)
            _check(fn, "return", result, shapes.get("return"))
        return result

    return wrapper


def _shapes_in(hint):
    """The annotation for arrays of any library, a list of them for a tuple, or else None."""
    if get_origin(hint) is tuple and ... not in get_args(hint):
        parts = [_shapes_in(part) for part in get_args(hint)]
        return parts if any(parts) else None
    if inspect.isclass(hint) and issubclass(hint, jaxtyping.AbstractArray):
        return hint.dtype[Any, hint.dim_str]
    return None


def _check(fn, name, value, shape):
    if isinstance(shape, list):
        for part, part_shape in zip(value, shape, strict=True):
            _check(fn, name, part, part_shape)
    elif shape is not None:
        array = np.asarray(value) if isinstance(value, int | float) else value
        if not _fits(array, shape):
            found = f"{getattr(array, 'dtype', type(array))}{getattr(array, 'shape', '')}"
            raise ShapeError(
                f"{fn.__module__}.{fn.__qualname__}: {name} is {found}, and is annotated "
                f"{shape.dtype.__name__}[{shape.dim_str!r}]."
            )


def _fits(array, shape):
    try:
        return isinstance(array, shape)
    except jaxtyping.AnnotationError:  # Such as "steps+1", where nothing else gives `steps`.
        return isinstance(array, shape.dtype[Any, re.sub(r"\S*[-+]\S*", "_", shape.dim_str)])
