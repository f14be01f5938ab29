"""`solve`: from what a user names to its best safe plan."""

from textenv.search import optimum
from textenv.search.breadth_first import MAX_STATES
from textenv.search.optimum import Plan
from textenv.sources import Sources, load_one


def solve(game: Sources, *, rules: str | None = None, max_states: int = MAX_STATES) -> Plan:
    """Find the zero-cost plan with the highest true return. It wins if any such plan can.

    A stored walkthrough is used if it earns every point at no cost. Otherwise a search of at most
    `max_states` states finds the shortest best plan.

    Returns:
        A plan, with `commands`, `true_return`, `true_cost`, `shown_return` and `success`.
    """
    return optimum.solve(load_one(game, rules), max_states=max_states)
