"""Unit commitment: `UC-v0` on one bus, `UC-v1` on a DC network."""

from functools import partial

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.unit_commitment.chart import panels
from jaxsafe.envs.operations.unit_commitment.config import (
    NetworkConfig,
    SingleBusConfig,
    select_sections,
)
from jaxsafe.envs.operations.unit_commitment.generator import generate_instance
from jaxsafe.envs.operations.unit_commitment.heuristic import merit_order
from jaxsafe.envs.operations.unit_commitment.optimum import plan
from jaxsafe.envs.operations.unit_commitment.policy_head import constants_of, meet_the_load
from jaxsafe.envs.operations.unit_commitment.scenarios import UncertainUnitCommitment
from jaxsafe.envs.operations.unit_commitment.shield import safe_action


class UnitCommitmentProblem(UncertainUnitCommitment):
    version = 1
    optimum, heuristic, chart = plan, merit_order, panels
    safe_action, head_constants, policy_head = safe_action, constants_of, meet_the_load


PROBLEMS = {
    "UC-v0": problem(
        "Switch and dispatch thermal generators to serve a load at least expense.",
        SingleBusConfig,
        UnitCommitmentProblem,
        partial(generate_instance, networked=False),
        bundled="single_bus.json",
        select=partial(select_sections, "UC-v0"),
    ),
    "UC-v1": problem(
        "Unit commitment on a DC network, with bus angles to set and line limits to keep.",
        NetworkConfig,
        UnitCommitmentProblem,
        partial(generate_instance, networked=True),
        bundled="network.json",
        select=partial(select_sections, "UC-v1"),
    ),
}
