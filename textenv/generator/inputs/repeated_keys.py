"""JSON in which a key may repeat, as it does in SCERL's files, read without losing a member."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxsafe.core.config import MAX_FILE_BYTES, MAX_NESTING, read_bytes, syntax_problem, too_deep
from jaxsafe.core.errors import ConfigError


class Members(tuple[tuple[str, Any], ...]):
    """The keys and values of a JSON object, in order."""


def read_members(path: Path) -> Any:
    """A file's JSON, with `Members` for each object."""
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        return json.loads(content, object_pairs_hook=Members)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}: {syntax_problem(error)}.") from None
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise ConfigError(f"{path}: cannot be read as JSON: {error}.") from None


def members_of(value: Any) -> Members | None:
    """Those of an object or a dictionary, and None for anything else."""
    if isinstance(value, Mapping):
        return Members(value.items())
    return value if isinstance(value, Members) else None


def as_plain(value: Any, where: str, depth: int = 0) -> Any:
    """With dictionaries in place of `Members`. Here a repeated key is a mistake."""
    if depth > MAX_NESTING:
        raise too_deep(where)
    if isinstance(value, list):
        return [as_plain(member, where, depth + 1) for member in value]
    if not isinstance(value, Members):
        return value
    found: dict[str, Any] = {}
    for key, member in value:
        if key in found:
            raise ConfigError(f"{where}: {key}: is given twice in one object.")
        found[key] = as_plain(member, where, depth + 1)
    return found
