"""Production scheduling in an air separation unit, `ASU1`."""

from jaxsafe.envs.operations.air_separation.chart import panels
from jaxsafe.envs.operations.air_separation.config import AirSeparationConfig
from jaxsafe.envs.operations.air_separation.features import hours_and_ranks
from jaxsafe.envs.operations.air_separation.generator import generate_instance
from jaxsafe.envs.operations.air_separation.heuristic import cheapest_hours
from jaxsafe.envs.operations.air_separation.optimum import plan
from jaxsafe.envs.operations.air_separation.scenarios import UncertainAirSeparation
from jaxsafe.envs.operations.air_separation.shield import keep_a_backup
from jaxsafe.envs.operations.base import problem


class AirSeparationProblem(UncertainAirSeparation):
    version = 1
    optimum, heuristic, chart = plan, cheapest_hours, panels
    safe_action, policy_features = keep_a_backup, hours_and_ranks


PROBLEMS = {
    "ASU1": problem(
        "Run an air separation plant in cheap hours, and fill each day's orders.",
        AirSeparationConfig,
        AirSeparationProblem,
        generate_instance,
    ),
}
