"""Compressor scheduling and maintenance: `GASU-v0`, and `GASU-v1` with hidden deadlines."""

from functools import partial
from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.base import without_envelope
from jaxsafe.envs.operations.maintenance.chart import panels
from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig
from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.operations.maintenance.generator import generate_instance
from jaxsafe.envs.operations.maintenance.heuristic import service_when_due
from jaxsafe.envs.operations.maintenance.optimum import plan


class MaintenanceProblem(Maintenance):
    optimum, heuristic, chart = plan, service_when_due, panels


_problem = partial(
    Problem,
    config_model=MaintenanceConfig,
    select=without_envelope,
    bundled=Path(__file__).with_name("instance.json"),
    generator=generate_instance,
)

PROBLEMS = {
    "GASU-v0": _problem(
        summary="Load and service a gas plant's compressors to meet demand at least expense.",
        build=partial(MaintenanceProblem, hidden_deadlines=False),
    ),
    "GASU-v1": _problem(
        summary="The same gas plant, with service deadlines that come early without notice.",
        build=partial(MaintenanceProblem, hidden_deadlines=True),
    ),
}
