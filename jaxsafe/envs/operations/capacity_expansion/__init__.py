"""Generation and transmission expansion, `Capacity-Expansion`."""

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.capacity_expansion.chart import panels
from jaxsafe.envs.operations.capacity_expansion.config import CapacityExpansionConfig
from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.capacity_expansion.generator import generate_instance
from jaxsafe.envs.operations.capacity_expansion.heuristic import build_at_home
from jaxsafe.envs.operations.capacity_expansion.optimum import plan


class CapacityExpansionProblem(CapacityExpansion):
    optimum, heuristic, chart = plan, build_at_home, panels


PROBLEMS = {
    "Capacity-Expansion": problem(
        "Build generators and lines to keep up with the growing demand of several regions.",
        CapacityExpansionConfig,
        CapacityExpansionProblem,
        generate_instance,
    ),
}
