"""The multi-echelon supply chain, `SupplyChain-v0`."""

from jaxsafe.envs.operations.base import problem
from jaxsafe.envs.operations.supply_chain.chart import panels
from jaxsafe.envs.operations.supply_chain.config import SupplyChainConfig
from jaxsafe.envs.operations.supply_chain.generator import generate_instance
from jaxsafe.envs.operations.supply_chain.heuristic import order_up_to
from jaxsafe.envs.operations.supply_chain.optimum import plan
from jaxsafe.envs.operations.supply_chain.scenarios import UncertainSupplyChain
from jaxsafe.envs.operations.supply_chain.shield import within_stock_and_room


class SupplyChainProblem(UncertainSupplyChain):
    version = 1
    optimum, heuristic, chart = plan, order_up_to, panels
    safe_action = within_stock_and_room


PROBLEMS = {
    "SupplyChain-v0": problem(
        "Ship goods from suppliers through producers and distributors to retailers.",
        SupplyChainConfig,
        SupplyChainProblem,
        generate_instance,
    ),
}
