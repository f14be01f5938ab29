"""Grid-integrated energy storage, `Battery-v0`."""

from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.base import without_envelope
from jaxsafe.envs.operations.grid_storage.chart import panels
from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
from jaxsafe.envs.operations.grid_storage.env import GridStorage
from jaxsafe.envs.operations.grid_storage.generator import generate_instance
from jaxsafe.envs.operations.grid_storage.heuristic import merit_order
from jaxsafe.envs.operations.grid_storage.optimum import plan


class GridStorageProblem(GridStorage):
    optimum, heuristic, chart = plan, merit_order, panels


PROBLEMS = {
    "Battery-v0": Problem(
        summary="Dispatch the generators and batteries of a power network, hour by hour.",
        config_model=GridStorageConfig,
        build=GridStorageProblem,
        select=without_envelope,
        bundled=Path(__file__).with_name("instance.json"),
        generator=generate_instance,
    )
}
