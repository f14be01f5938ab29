"""`jaxsafe.convert`: find the source, choose its converter, and check the result."""

import os
import warnings
from typing import Any

from jaxsafe.conversion.converted import Converted
from jaxsafe.conversion.pglib_cases import find_case
from jaxsafe.core.config import expanded, read_json
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.core.registry import lookup, make


def convert(
    source: str | os.PathLike[str], env_id: str, *, hours: int | None = None
) -> dict[str, Any]:
    """Convert a real power system into an instance, to pass as the `config` of `make`.

    One warning lists what the source has and the model lacks, and what had to be assumed.

    Args:
        source: A pglib-uc file (.json), a MATPOWER case (.m), or the name of a case of PGLib, such
            as "rts_gmlc/2020-07-06" or "case30_ieee".
        env_id: UC-v0 or UC-v1 for pglib-uc; UC-v1, Battery-v0 or Capacity-Expansion for MATPOWER.
        hours: The length of an episode on a MATPOWER case; by default 24.
    """
    result = convert_with_notes(source, env_id, hours)
    if text := notes(result):
        warnings.warn(f"{os.fspath(source)} as {env_id}:\n{text}", stacklevel=2)
    return result.config


def convert_with_notes(
    source: str | os.PathLike[str], env_id: str, hours: int | None = None
) -> Converted:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a path or a case's name, not {type(source).__name__}.")
    lookup(env_id)
    name = os.fspath(source)
    path = expanded(name) if os.path.lexists(expanded(name)) else find_case(name)
    if path.suffix.lower() == ".m":
        from jaxsafe.conversion.matpower.instances import from_matpower

        result = from_matpower(path, name, env_id, hours)
    elif path.suffix.lower() == ".json":
        from jaxsafe.conversion.pglib_uc import from_pglib_uc

        if hours is not None:
            raise InputError(f"{name}: a pglib-uc file has its own hours. Leave hours out.")
        result = from_pglib_uc(read_json(path), name, env_id)
    else:
        raise ConfigError(f"{name}: is neither a MATPOWER case (.m) nor a pglib-uc file (.json).")
    try:
        make(env_id, result.config, rules="corrected")
    except ConfigError as error:
        problem = str(error).removeprefix("config:")
        raise ConfigError(f"{name}: gives no valid instance of {env_id}:{problem}") from None
    return result


def notes(result: Converted) -> str:
    """Both lists of a conversion, as text."""
    lists = {"Left out:": result.left_out, "Assumed:": result.assumed}
    return "\n".join("\n  - ".join([title, *items]) for title, items in lists.items() if items)
