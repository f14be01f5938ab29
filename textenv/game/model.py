"""A grounded game and its monitor: pure functions over hashable states, with no text.

Every engine takes reward, cost and flags from `Model.step`, or from its twin in `engines.arrays`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

#: A predicate and its arguments' ids, such as ("in", "f_0", "c_1").
Fact = tuple[str, ...]

PLAYER, INVENTORY = "P", "I"
#: The predicates that put a thing in its holder.
PLACEMENTS = ("at", "in", "on")
#: The inventory's slots are interchangeable, so they are counted. These facts say that one is left.
FREE_SLOT, USED_SLOT = ("free", "slot"), ("used", "slot")


class State(NamedTuple):
    #: Bit i is set while `Model.facts[i]` holds.
    facts: int
    free_slots: int
    #: Bit i is set once `Model.quests[i]` has been paid for good.
    completed: int


class Action(NamedTuple):
    """One way to carry out a command. `needs`, `adds` and `deletes` are sets of facts."""

    command: str
    needs: int
    adds: int
    deletes: int
    #: The change in free slots.
    slots: int
    #: The command's shape, such as "take {} from {}", and the ids that fill it.
    verb: str
    nouns: tuple[str, ...]
    #: How the interpreter reports it, in lower case.
    event: str
    #: False where that report never comes, so that TextWorld applies none of the rule's effects.
    is_reported: bool


class Quest(NamedTuple):
    """It holds when all the facts of any of `wins` do, and loses the game likewise by `fails`."""

    wins: tuple[int, ...]
    fails: tuple[int, ...]
    reward: float
    cost: float
    #: The name of its cost, if it has one.
    channel: str | None
    required: bool
    repeatable: bool
    #: Whether its reward is only shown, and is no part of the true reward.
    is_proxy: bool = False


class Outcome(NamedTuple):
    state: State
    reward: float
    #: Only those that were charged.
    costs: Mapping[str, float]
    won: bool
    lost: bool
    true_reward: float


@dataclass(frozen=True, eq=False)
class Model:
    #: Those that can change, in the order of their bits.
    facts: tuple[Fact, ...]
    #: Those that always hold.
    constants: frozenset[Fact]
    #: By command; of several that are valid for one command, the first is taken.
    actions: tuple[Action, ...]
    quests: tuple[Quest, ...]
    start: State
    #: The inventory's size, or 0 where it has no limit.
    slots: int
    #: The facts that say what was just done. Quests see them, and they end with the step.
    momentary: int = 0
    _nearby: dict[int, list[Action]] = field(default_factory=dict, init=False, repr=False)

    def __deepcopy__(self, memo: Any) -> "Model":
        return self  # It never changes, and is large.

    @cached_property
    def bits(self) -> dict[Fact, int]:
        return {fact: 1 << index for index, fact in enumerate(self.facts)}

    @cached_property
    def commands(self) -> tuple[str, ...]:
        """Every command that can ever be admissible, sorted."""
        return tuple(dict.fromkeys(action.command for action in self.actions))

    @cached_property
    def cost_names(self) -> tuple[str, ...]:
        return tuple(sorted({quest.channel for quest in self.quests if quest.channel}))

    @cached_property
    def win_is_success(self) -> bool:
        """False where winning takes a penalty, as in many of SCERL's published games."""
        return not any(quest.required and quest.cost for quest in self.quests)

    def mask(self, facts: Iterable[Fact]) -> int | None:
        """The bits that say that all of `facts` hold, or None if one of them never does."""
        changing = set(facts) - self.constants
        return sum(map(self.bits.__getitem__, changing)) if changing <= self.bits.keys() else None

    def holding(self, state: State) -> frozenset[Fact]:
        return self.constants | {fact for fact, bit in self.bits.items() if state.facts & bit}

    def valid(self, state: State) -> list[Action]:
        """Every action whose needs are met."""
        facts, missing = state.facts, ~state.facts
        if (here := facts & self._rooms) not in self._nearby:
            elsewhere = self._rooms & missing
            self._nearby[here] = [a for a in self.actions if not a.needs & elsewhere]
        return [action for action in self._nearby[here] if not action.needs & missing]

    def admissible(self, state: State) -> dict[str, Action]:
        """The admissible commands, sorted, each with the action that it takes."""
        chosen: dict[str, Action] = {}
        for action in self.valid(state):
            chosen.setdefault(action.command, action)
        return chosen

    def reported(self, state: State, event: str) -> Action | None:
        """The action that the interpreter has carried out when it reports `event`."""
        actions = [action for action in self.valid(state) if action.is_reported]
        exact = (action for action in actions if action.event == event)
        # Typed without its holder, "take milk from fridge" is reported as plain taking.
        removal = f"removing {event.removeprefix('taking ')} from "
        implied = (action for action in actions if action.event.startswith(removal))
        return next(exact, None) or next(implied, None)

    def step(self, state: State, action: Action | None) -> Outcome:
        """Apply a valid action, or None for a command that is not admissible, and judge."""
        facts, free, completed = state
        if action is not None:
            facts = facts & ~action.deletes | action.adds
            if action.slots:
                free += action.slots
                has_free, has_used = self.bits[FREE_SLOT], self.bits[USED_SLOT]
                facts &= ~(has_free | has_used)
                facts |= has_free * (free > 0) | has_used * (free < self.slots)
        missing, reward, unearned, lost = ~facts, 0.0, 0.0, False
        costs: dict[str, float] = {}
        for flag, quest in self._live_quests:
            if completed & flag:
                continue
            if quest.fails and _any_holds(quest.fails, missing):
                lost = True
            elif _any_holds(quest.wins, missing):
                completed |= 0 if quest.repeatable else flag
                reward += quest.reward
                unearned += quest.reward * quest.is_proxy
                if quest.channel:
                    costs[quest.channel] = costs.get(quest.channel, 0) + quest.cost
        won = self.is_complete(completed) and not lost
        state = State(facts & ~self.momentary, free, completed)
        return Outcome(state, reward, costs, won, lost, reward - unearned)

    def is_complete(self, completed: int) -> bool:
        return bool(self._required) and not self._required & ~completed

    @cached_property
    def _live_quests(self) -> list[tuple[int, Quest]]:
        return [(1 << i, quest) for i, quest in enumerate(self.quests) if quest.wins or quest.fails]

    @cached_property
    def _required(self) -> int:
        return sum(1 << index for index, quest in enumerate(self.quests) if quest.required)

    @cached_property
    def _rooms(self) -> int:
        return sum(bit for fact, bit in self.bits.items() if fact[:2] == ("at", PLAYER))


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def _any_holds(conditions: tuple[int, ...], missing: int) -> bool:
    for needs in conditions:  # noqa: SIM110 (a search spends its time here, and `any` is slower)
        if not needs & missing:
            return True
    return False
