"""Multiperiod blending, `Blending-simple`."""

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.blending.chart import panels
from jaxsafe.envs.operations.blending.config import BlendingConfig, select_keys
from jaxsafe.envs.operations.blending.generator import generate_instance
from jaxsafe.envs.operations.blending.heuristic import fill_then_drain
from jaxsafe.envs.operations.blending.optimum import plan, replan
from jaxsafe.envs.operations.blending.scenarios import UncertainBlending
from jaxsafe.envs.operations.blending.shield import fit_flows


class BlendingProblem(UncertainBlending):
    version = 1
    optimum, replan, heuristic, chart = plan, replan, fill_then_drain, panels
    safe_action = fit_flows


PROBLEMS = {
    "Blending-simple": problem(
        "Buy raw streams, mix them in blenders, and sell products on specification.",
        BlendingConfig,
        BlendingProblem,
        generate_instance,
        select=select_keys,
    ),
}
