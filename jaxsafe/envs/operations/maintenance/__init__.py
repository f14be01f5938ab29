"""Compressor scheduling and maintenance: `GASU-v0`, and `GASU-v1` with hidden deadlines."""

from functools import partial

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.maintenance.chart import panels
from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig
from jaxsafe.envs.operations.maintenance.generator import generate_instance
from jaxsafe.envs.operations.maintenance.heuristic import service_when_due
from jaxsafe.envs.operations.maintenance.optimum import plan
from jaxsafe.envs.operations.maintenance.scenarios import UncertainMaintenance
from jaxsafe.envs.operations.maintenance.shield import keep_to_calendar


class MaintenanceProblem(UncertainMaintenance):
    version = 1
    optimum, heuristic, chart = plan, service_when_due, panels
    safe_action = keep_to_calendar


PROBLEMS = {
    "GASU-v0": problem(
        "Load and service a gas plant's compressors to meet demand at least expense.",
        MaintenanceConfig,
        partial(MaintenanceProblem, hidden_deadlines=False),
        generate_instance,
    ),
    "GASU-v1": problem(
        "The same gas plant, with service deadlines that come early without notice.",
        MaintenanceConfig,
        partial(MaintenanceProblem, hidden_deadlines=True),
        generate_instance,
    ),
}
