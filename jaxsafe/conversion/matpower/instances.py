"""From a MATPOWER file to the instance of an id."""

import os

from jaxsafe.conversion.converted import Converted
from jaxsafe.conversion.matpower.capacity_expansion import capacity_expansion
from jaxsafe.conversion.matpower.case_file import read_case_file
from jaxsafe.conversion.matpower.grid_storage import grid_storage
from jaxsafe.conversion.matpower.network import network_of
from jaxsafe.conversion.matpower.unit_commitment import unit_commitment
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.envs.operations.base import MAX_HORIZON

_HOURLY = {"UC-v1": (unit_commitment, 1), "Battery-v0": (grid_storage, 2)}
_IDS = (*_HOURLY, "Capacity-Expansion")
#: The most hours times buses.
_MOST_LOADS = 2_000_000


def from_matpower(
    path: str | os.PathLike[str], source: str, env_id: str, hours: int | None
) -> Converted:
    if env_id not in _IDS:
        raise InputError(f"{source}: a MATPOWER case is for {', '.join(_IDS)}, not {env_id}.")
    if env_id not in _HOURLY and hours is not None:
        raise InputError(f"{env_id} has periods of growth, not hours. Leave hours out.")
    network = network_of(read_case_file(path, source), source)
    if env_id not in _HOURLY:
        return capacity_expansion(network)
    converter, least = _HOURLY[env_id]
    most = min(MAX_HORIZON, _MOST_LOADS // len(network.buses))
    return converter(network, whole_number("hours", 24 if hours is None else hours, least, most))
