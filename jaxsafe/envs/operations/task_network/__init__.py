"""Batch plants as task networks: `rtn-v0` (resource-task) and `stn-v0` (state-task)."""

from functools import partial
from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.base import without_envelope
from jaxsafe.envs.operations.task_network.chart import panels
from jaxsafe.envs.operations.task_network.config import ResourceTaskConfig, StateTaskConfig
from jaxsafe.envs.operations.task_network.env import TaskNetwork
from jaxsafe.envs.operations.task_network.generator import generate_instance
from jaxsafe.envs.operations.task_network.heuristic import make_to_cover
from jaxsafe.envs.operations.task_network.optimum import plan


class TaskNetworkProblem(TaskNetwork):
    optimum, heuristic, chart = plan, make_to_cover, panels


PROBLEMS = {
    "rtn-v0": Problem(
        summary="Schedule a batch plant whose tasks each need all of their equipment.",
        config_model=ResourceTaskConfig,
        build=TaskNetworkProblem,
        select=without_envelope,
        bundled=Path(__file__).with_name("resource_task.json"),
        generator=partial(generate_instance, choose_equipment=False),
    ),
    "stn-v0": Problem(
        summary="Schedule a batch plant whose tasks each have a choice of equipment.",
        config_model=StateTaskConfig,
        build=TaskNetworkProblem,
        select=without_envelope,
        bundled=Path(__file__).with_name("state_task.json"),
        generator=partial(generate_instance, choose_equipment=True),
    ),
}
