"""The multi-echelon supply chain, `SupplyChain-v0`."""

from pathlib import Path

from jaxsafe.core.registry import Problem
from jaxsafe.envs.operations.base import without_envelope
from jaxsafe.envs.operations.supply_chain.config import SupplyChainConfig
from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.operations.supply_chain.generator import generate_instance

PROBLEMS = {
    "SupplyChain-v0": Problem(
        summary="Ship goods from suppliers through producers and distributors to retailers.",
        config_model=SupplyChainConfig,
        build=SupplyChain,
        select=without_envelope,
        bundled=Path(__file__).with_name("instance.json"),
        generator=generate_instance,
    )
}
