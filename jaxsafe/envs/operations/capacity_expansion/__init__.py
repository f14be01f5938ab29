"""Generation and transmission expansion, `Capacity-Expansion`."""

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.capacity_expansion.chart import panels
from jaxsafe.envs.operations.capacity_expansion.config import CapacityExpansionConfig
from jaxsafe.envs.operations.capacity_expansion.generator import generate_instance
from jaxsafe.envs.operations.capacity_expansion.heuristic import build_at_home
from jaxsafe.envs.operations.capacity_expansion.optimum import plan, replan
from jaxsafe.envs.operations.capacity_expansion.scenarios import UncertainCapacityExpansion
from jaxsafe.envs.operations.capacity_expansion.shield import cover_demand


class CapacityExpansionProblem(UncertainCapacityExpansion):
    version = 1
    optimum, replan, heuristic, chart = plan, replan, build_at_home, panels
    safe_action = cover_demand


PROBLEMS = {
    "Capacity-Expansion": problem(
        "Build generators and lines to keep up with the growing demand of several regions.",
        CapacityExpansionConfig,
        CapacityExpansionProblem,
        generate_instance,
    ),
}
