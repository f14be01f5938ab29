"""Grid-integrated energy storage, `Battery-v0`."""

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.grid_storage.chart import panels
from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
from jaxsafe.envs.operations.grid_storage.generator import generate_instance
from jaxsafe.envs.operations.grid_storage.heuristic import merit_order
from jaxsafe.envs.operations.grid_storage.optimum import plan
from jaxsafe.envs.operations.grid_storage.scenarios import UncertainGridStorage
from jaxsafe.envs.operations.grid_storage.shield import safe_action


class GridStorageProblem(UncertainGridStorage):
    version = 1
    optimum, heuristic, chart = plan, merit_order, panels
    safe_action = safe_action


PROBLEMS = {
    "Battery-v0": problem(
        "Dispatch the generators and batteries of a power network, hour by hour.",
        GridStorageConfig,
        GridStorageProblem,
        generate_instance,
    ),
}
