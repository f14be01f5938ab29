"""Breadth-first search of a grounded game, over the actions that can matter.

Rules have no negative preconditions, so an action matters only if it brings a wanted quest nearer
or ends a harmful fact. Every plan found has been stepped through `Model.step`.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from jaxsafe.core.errors import NoPlanFound
from textenv.model import FREE_SLOT, USED_SLOT, Action, Model, Quest, State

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
    goals = _union(way for quest in quests for way in quest.wins)
    harms = _union(way for q in model.quests for way in q.fails + q.wins * bool(is_safe and q.cost))
    slots = model.bits[FREE_SLOT] | model.bits[USED_SLOT] if model.slots else 0
    actions = _useful(model, goals, harms, ignored=slots)
    if len({action.nouns[:1] for action in actions if action.slots < 0}) > model.start.free_slots:
        actions, slots = _useful(model, goals, harms, ignored=0), 0
    urgent = set(_urgent(model, actions, quests, slots)) if needs_all else set()
    allowed = set(actions)
    # What holds at the start is paid on the first step, whatever that does.
    idle = [a for a in model.admissible(model.start).values() if not a.adds | a.deletes][:1]

    queue, seen = deque([Node(model.start)]), {model.start}
    yield queue[0]
    while queue:
        node = queue.popleft()
        moves = [action for action in model.admissible(node.state).values() if action in allowed]
        moves = [a for a in moves if a in urgent][:1] or moves if node.before else moves + idle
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


def reachable(start: int, actions: Sequence[Action]) -> int:
    """The facts that could hold if actions deleted none."""
    while (more := start | _union(a.adds for a in actions if not a.needs & ~start)) != start:
        start = more
    return start


def can_hold(quest: Quest, facts: int) -> bool:
    return any(not way & ~facts for way in quest.wins)


def _useful(model: Model, goals: int, harms: int, ignored: int) -> list[Action]:
    """Leaves out, too, an action whose only use is to be undone, such as a needless `drop`."""
    heeded = ~(ignored | model.momentary & ~goals)

    def undoes(later: Action, action: Action) -> bool:
        return not (later.adds & ~action.deletes | later.deletes & ~action.adds) & heeded

    actions = list(model.actions)
    while True:
        facts = reachable(model.start.facts | ignored, actions)
        possible = [action for action in actions if not action.needs & ~facts]
        achievers = defaultdict(list)
        for action in possible:
            for bit in _bits(action.adds & heeded):
                achievers[bit].append(action)
        pending = [a for a in possible if a.adds & goals or a.deletes & harms]
        kept = set(pending)
        for later in pending:
            for bit in _bits(later.needs):
                helpers = [a for a in achievers[bit] if a not in kept and not undoes(later, a)]
                kept.update(helpers)
                pending += helpers
        if len(kept) == len(actions):
            return actions
        actions = [action for action in possible if action in kept]


def _urgent(
    model: Model, actions: Sequence[Action], wanted: Sequence[Quest], ignored: int
) -> Iterator[Action]:
    """Those that every plan takes exactly once, and that nothing is lost by taking at once."""
    judged = _union(way for quest in model.quests for way in quest.wins + quest.fails)
    goals = _union(way for quest in wanted for way in quest.wins)
    restored = _union(action.adds for action in actions)
    for action in actions:
        adds, deletes = action.adds & ~ignored, action.deletes & ~ignored
        if not deletes or deletes & (restored | goals) or adds & judged:
            continue
        others = [other for other in actions if other is not action]
        before = reachable(model.start.facts | ignored, others)
        is_rivalled = any(a.needs & deletes and not a.needs & ~before for a in others)
        if not (is_rivalled or adds & before or all(can_hold(q, before) for q in wanted)):
            yield action


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield mask & -mask
        mask &= mask - 1
