"""A module's API reference, for mkdocstrings to fill from the docstrings."""

import inspect
from importlib import import_module


def members(name: str, level: str = "2") -> str:
    """The names are exported lazily, so a reader of the source alone would not find them."""
    module = import_module(name)
    public = [x for x in module.__all__ if not inspect.ismodule(getattr(module, x))]
    public.sort(key=lambda member: (not member.islower(), member))
    return f"::: {name}\n    options: {{heading_level: {level}, members: [{', '.join(public)}]}}"
