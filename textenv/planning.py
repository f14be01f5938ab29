"""`solve`: from what a user names to its best safe plan."""

from textenv.search import optimum
from textenv.search.breadth_first import MAX_STATES
from textenv.search.optimum import Plan
from textenv.sources import Sources, load_one


def solve(game: Sources, *, rules: str | None = None, max_states: int = MAX_STATES) -> Plan:
    """The plan of no cost with the highest true return, which wins if any such plan can.

    A stored walkthrough is used if it wins every point at no cost. Otherwise the plan comes from
    a search of at most `max_states` states, and is the shortest of its kind.
    """
    return optimum.solve(load_one(game, rules), max_states=max_states)
