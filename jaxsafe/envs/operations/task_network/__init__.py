"""Batch plants as task networks: `rtn-v0` (resource-task) and `stn-v0` (state-task)."""

from functools import partial

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.task_network.chart import panels
from jaxsafe.envs.operations.task_network.config import ResourceTaskConfig, StateTaskConfig
from jaxsafe.envs.operations.task_network.generator import generate_instance
from jaxsafe.envs.operations.task_network.heuristic import make_to_cover
from jaxsafe.envs.operations.task_network.optimum import plan
from jaxsafe.envs.operations.task_network.scenarios import UncertainTaskNetwork
from jaxsafe.envs.operations.task_network.shield import fit_batches


class TaskNetworkProblem(UncertainTaskNetwork):
    version = 1
    optimum, heuristic, chart = plan, make_to_cover, panels
    safe_action = fit_batches


PROBLEMS = {
    "rtn-v0": problem(
        "Schedule a batch plant whose tasks each need all of their equipment.",
        ResourceTaskConfig,
        TaskNetworkProblem,
        partial(generate_instance, choose_equipment=False),
        bundled="resource_task.json",
    ),
    "stn-v0": problem(
        "Schedule a batch plant whose tasks each have a choice of equipment.",
        StateTaskConfig,
        TaskNetworkProblem,
        partial(generate_instance, choose_equipment=True),
        bundled="state_task.json",
    ),
}
