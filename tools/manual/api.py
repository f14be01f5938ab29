"""A module's API reference, for mkdocstrings to fill from the docstrings."""

import inspect
from importlib import import_module
from typing import Any

import griffe


def members(name: str, level: str = "2") -> str:
    """The names are exported lazily, so a reader of the source alone would not find them."""
    module = import_module(name)
    public = [x for x in module.__all__ if not inspect.ismodule(getattr(module, x))]
    public.sort(key=lambda member: (not member.islower(), member))
    return f"::: {name}\n    options: {{heading_level: {level}, members: [{', '.join(public)}]}}"


class DefaultValues(griffe.Extension):
    """Shows a default by its value, where the source names a constant."""

    def on_function_instance(self, *, func: griffe.Function, **kwargs: Any) -> None:
        for parameter in func.parameters:
            if isinstance(name := parameter.default, griffe.ExprName) and name.name.isupper():
                value = getattr(import_module(func.module.path), name.name, None)
                if isinstance(value, int | float | str | tuple):
                    parameter.default = repr(value)
