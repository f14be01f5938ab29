"""JSON in which a key may repeat, as it does in SCERL's files, read without losing a member."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxsafe.core.config import MAX_FILE_BYTES, MAX_NESTING, read_bytes, read_json
from jaxsafe.core.errors import ConfigError


class Members(tuple[tuple[str, Any], ...]):
    """The keys and values of a JSON object, in order."""


def read_members(path: Path) -> Any:
    """A file's JSON, with `Members` for each object."""
    try:
        return json.loads(read_bytes(path, MAX_FILE_BYTES), object_pairs_hook=Members)
    except ConfigError:
        raise
    except (ValueError, RecursionError) as error:
        try:
            read_json(path)  # It explains the usual slips, but stops at a repeated key.
        except ConfigError as explained:
            if "given twice" not in str(explained):
                raise
        raise ConfigError(f"{path}: cannot be read as JSON: {error}.") from None


def members_of(value: Any) -> Members | None:
    """Those of an object or a dictionary, and None for anything else."""
    if isinstance(value, Mapping):
        return Members(value.items())
    return value if isinstance(value, Members) else None


def as_plain(value: Any, where: str, depth: int = 0) -> Any:
    """With dictionaries in place of `Members`. Here a repeated key is a mistake."""
    if depth > MAX_NESTING:
        raise ConfigError(f"{where}: is nested past the limit of {MAX_NESTING} levels.")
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
