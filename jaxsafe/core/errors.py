"""The errors that jaxsafe raises on purpose, and helpers for wording them."""

import difflib
import operator
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A caller's mistake. The command line prints it and exits with status 2."""


class ConfigError(InputError):
    """A file or dictionary of settings that cannot be used; names the source, key and cause."""


class Unsolvable(InputError):
    """An environment that `solve` does not take. Results then go without an optimum."""


class NoPlanFound(RuntimeError):
    """`solve` ended without a plan of zero cost."""


class Infeasible(NoPlanFound):
    """It is proven that no plan of an instance has zero cost."""


class TrainingDiverged(FloatingPointError):
    """Training met a NaN or an infinity."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the closest known name, or listing the names when none is close."""
    names = list(known)
    if not names:
        return "There are none."
    typed = name.lower()
    close = difflib.get_close_matches(typed, {n.lower() for n in names}, n=1) or [
        n.lower() for n in names if typed and n.lower().startswith(typed)
    ]
    if close:
        return f"Did you mean {' or '.join(repr(n) for n in names if n.lower() == close[0])}?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """`value` as an int, if it is a whole number in the range; `2e6` counts as one."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else value
        number = operator.index(number)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not least <= number <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return number
