"""Unit commitment: `UC-v0` on one bus, `UC-v1` on a DC network."""

from functools import partial
from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.unit_commitment.chart import panels
from jaxsafe.envs.operations.unit_commitment.config import (
    NetworkConfig,
    SingleBusConfig,
    select_sections,
)
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.operations.unit_commitment.generator import generate_instance
from jaxsafe.envs.operations.unit_commitment.heuristic import merit_order
from jaxsafe.envs.operations.unit_commitment.optimum import plan


class UnitCommitmentProblem(UnitCommitment):
    optimum, heuristic, chart = plan, merit_order, panels


PROBLEMS = {
    "UC-v0": Problem(
        summary="Switch and dispatch thermal generators to serve a load at least expense.",
        config_model=SingleBusConfig,
        build=UnitCommitmentProblem,
        select=partial(select_sections, "UC-v0"),
        bundled=Path(__file__).with_name("single_bus.json"),
        generator=partial(generate_instance, networked=False),
    ),
    "UC-v1": Problem(
        summary="Unit commitment on a DC network, with bus angles to set and line limits to keep.",
        config_model=NetworkConfig,
        build=UnitCommitmentProblem,
        select=partial(select_sections, "UC-v1"),
        bundled=Path(__file__).with_name("network.json"),
        generator=partial(generate_instance, networked=True),
    ),
}
