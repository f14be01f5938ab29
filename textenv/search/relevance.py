"""Which actions a search can leave out, or take at once, and still find a shortest plan.

Rules have no negative preconditions, so an action matters only if it brings a wanted quest nearer
or ends a harmful fact. A thing is taken to be in one place and one of its states at a time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from textenv.game.model import FREE_SLOT, USED_SLOT, Action, Model, Quest, union


def reachable(start: int, actions: Sequence[Action]) -> int:
    """The facts that could hold if actions deleted none."""
    while (more := start | union(a.adds for a in actions if not a.needs & ~start)) != start:
        start = more
    return start


def can_hold(quest: Quest, facts: int) -> bool:
    return any(not way & ~facts for way in quest.wins)


def useful(model: Model, goals: int, harms: Sequence[int], ignored: int) -> list[Action]:
    """The actions that can be part of a shortest plan, where no way in `harms` may hold."""
    tracked = ~(ignored | model.momentary & ~goals)
    by_effect = defaultdict(list)
    for action in model.actions:
        by_effect[action.adds & tracked, action.deletes & tracked].append(action)

    def is_redundant(action: Action, later: Action) -> bool:
        """Whether `later` only undoes it, or has a twin that works as well without it."""
        if not (later.adds & ~action.deletes | later.deletes & ~action.adds) & tracked:
            return True
        without = later.needs & ~action.adds | action.deletes
        others = by_effect[later.adds & tracked, later.deletes & tracked]
        return any(not twin.needs & tracked & ~without for twin in others)

    actions = list(model.actions)
    while True:
        facts = reachable(model.start.facts | ignored, actions)
        possible = [action for action in actions if not action.needs & ~facts]
        achievers = defaultdict(list)
        for action in possible:
            for bit in _bits(action.adds & tracked):
                achievers[bit].append(action)
        relevant: set[Action] = set()
        pending = [action for action in possible if action.adds & goals]
        while True:
            relevant.update(pending)
            for later in pending:
                for bit in _bits(later.needs):
                    new = (action for action in achievers[bit] if action not in relevant)
                    helpers = [action for action in new if not is_redundant(action, later)]
                    relevant.update(helpers)
                    pending += helpers
            met = model.start.facts | union(action.adds for action in relevant)
            threats = union(way for way in harms if not way & ~met)
            if not (pending := [a for a in possible if a.deletes & threats and a not in relevant]):
                break
        if len(relevant) == len(actions):
            return actions
        actions = [action for action in possible if action in relevant]


def forced(
    model: Model, actions: Sequence[Action], wanted: Sequence[Quest], ignored: int
) -> Iterator[Action]:
    """Those that every plan takes exactly once, and that nothing is lost by taking at once."""
    judged = union(way for quest in model.quests for way in quest.wins + quest.fails)
    goals = union(way for quest in wanted for way in quest.wins)
    restored = union(action.adds for action in actions)
    for action in actions:
        adds, deletes = action.adds & ~ignored, action.deletes & ~ignored
        if not deletes or deletes & (restored | goals) or adds & judged:
            continue
        others = [other for other in actions if other is not action]
        before = reachable(model.start.facts | ignored, others)
        is_rivalled = any(a.needs & deletes and not a.needs & ~before for a in others)
        if not (is_rivalled or adds & before or all(can_hold(q, before) for q in wanted)):
            yield action


def restricted(model: Model, actions: Sequence[Action]) -> Model:
    """A model that plays `actions` alike, and faster: it lacks what they cannot bring about."""
    # A command's other actions stay, as one of them may be the one that it takes.
    commands = {action.command for action in actions}
    relevant = tuple(action for action in model.actions if action.command in commands)
    facts = reachable(model.start.facts | slot_facts(model), relevant)

    def possible(ways: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(way for way in ways if not way & ~facts)

    quests = (q._replace(wins=possible(q.wins), fails=possible(q.fails)) for q in model.quests)
    return replace(model, actions=relevant, quests=tuple(quests))


def slot_facts(model: Model) -> int:
    return model.bits[FREE_SLOT] | model.bits[USED_SLOT] if model.slots else 0


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield mask & -mask
        mask &= mask - 1
