"""Checking an option that has a fixed set of values."""

from collections.abc import Iterable
from typing import Any

from jaxsafe.core.errors import InputError, suggestion


def one_of(option: str, value: Any, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise InputError(f"{option} cannot be {value!r}. {suggestion(str(value), known)}")
