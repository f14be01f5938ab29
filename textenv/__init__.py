"""Text games with safety costs: SCERL's and TextWorld's, on the CPU and under JAX.

Names are exported lazily, and only `to_jax` and the agents load JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from textenv.agents.agent import Agent as Agent
    from textenv.agents.evaluation import evaluate as evaluate
    from textenv.agents.results import evaluate_run as evaluate_run
    from textenv.agents.storage import load_agent as load_agent
    from textenv.agents.training import train as train
    from textenv.game import Game as Game
    from textenv.generator.making import generate as generate
    from textenv.jax_env import to_jax as to_jax
    from textenv.planning import solve as solve
    from textenv.sources import load as load
    from textenv.vector import make as make

_MODULE_OF = {
    "Agent": "agents.agent",
    "Game": "game",
    "evaluate": "agents.evaluation",
    "evaluate_run": "agents.results",
    "generate": "generator.making",
    "load": "sources",
    "load_agent": "agents.storage",
    "make": "vector",
    "solve": "planning",
    "to_jax": "jax_env",
    "train": "agents.training",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
