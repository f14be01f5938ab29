"""Grid-integrated energy storage, `Battery-v0`."""

from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.base import without_envelope
from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
from jaxsafe.envs.operations.grid_storage.env import GridStorage
from jaxsafe.envs.operations.grid_storage.generator import generate_instance

PROBLEMS = {
    "Battery-v0": Problem(
        summary="Dispatch the generators and batteries of a power network, hour by hour.",
        config_model=GridStorageConfig,
        build=GridStorage,
        select=without_envelope,
        bundled=Path(__file__).with_name("instance.json"),
        generator=generate_instance,
    )
}
