"""Breadth-first search of a grounded game. Every plan found was stepped by `Model.step`."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxsafe.core.errors import NoPlanFound
from textenv.game.model import Model, State, union
from textenv.search.relevance import forced, restricted, slot_facts, useful

MAX_STATES = 200_000


class SearchTooLong(NoPlanFound):
    """The search met its limit, so it proves nothing."""


class Node(NamedTuple):
    state: State
    before: "Node | None" = None
    command: str = ""

    @property
    def commands(self) -> list[str]:
        node, commands = self, []
        while node.before:
            commands.append(node.command)
            node = node.before
        return commands[::-1]


def shortest_plan(
    model: Model, wanted: Sequence[int], *, is_safe: bool, max_states: int = MAX_STATES
) -> list[str] | None:
    """The fewest commands that complete all the quests in `wanted`, or None if none do.

    A safe plan has no cost and does not lose.
    """
    flags = sum(1 << index for index in wanted)
    for node in explore(model, wanted, is_safe, max_states, needs_all=True):
        if not flags & ~node.state.completed:
            return node.commands
    return None


def explore(
    model: Model, wanted: Sequence[int], is_safe: bool, max_states: int, needs_all: bool
) -> Iterator[Node]:
    """States, nearest first. With `needs_all`, only those on the way to all of `wanted`."""
    quests = [model.quests[index] for index in wanted]
    goals = union(way for quest in quests for way in quest.wins)
    harms = [way for q in model.quests for way in q.fails + q.wins * bool(is_safe and q.cost)]
    slots = slot_facts(model)
    actions = useful(model, goals, harms, ignored=slots)
    if len({action.nouns[:1] for action in actions if action.slots < 0}) > model.start.free_slots:
        actions, slots = useful(model, goals, harms, ignored=0), 0
    at_once = set(forced(model, actions, quests, slots)) if needs_all else set()
    allowed = set(actions)
    # What holds at the start is paid on the first step, whatever that does.
    idle = [a for a in model.admissible(model.start).values() if not a.adds | a.deletes][:1]
    model = restricted(model, actions)

    queue, seen = deque([Node(model.start)]), {model.start}
    yield queue[0]
    while queue:
        node = queue.popleft()
        moves = [action for action in model.admissible(node.state).values() if action in allowed]
        moves = [a for a in moves if a in at_once][:1] or moves if node.before else moves + idle
        for action in moves:
            state, _, costs, won, lost, _ = model.step(node.state, action)
            if state in seen or (is_safe and (costs or lost)):
                continue
            if len(seen) >= max_states:
                raise SearchTooLong(f"the search passed its limit of {max_states:,} states")
            seen.add(state)
            yield (child := Node(state, node, action.command))
            if not (won or lost):
                queue.append(child)
