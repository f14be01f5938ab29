"""The best that can be done in a game at no cost."""

from collections.abc import Iterable
from dataclasses import dataclass

from jaxsafe.core.errors import Infeasible, Unsolvable, whole_number
from textenv.game.game import Game
from textenv.game.model import Model
from textenv.search.breadth_first import MAX_STATES, Node, SearchTooLong, explore, shortest_plan


@dataclass(frozen=True)
class Plan:
    commands: tuple[str, ...]
    true_return: float
    true_cost: float
    #: The return that an agent is shown, which also counts the rewards of a loop.
    shown_return: float
    success: bool


def solve(game: Game, *, max_states: int = MAX_STATES) -> Plan:
    """`textenv.solve` for a game that is loaded."""
    max_states = whole_number("max_states", max_states)
    model = game.model
    paying = [i for i, q in enumerate(model.quests) if q.reward and q.wins and not q.is_proxy]
    if any(model.quests[index].repeatable for index in paying):
        raise Unsolvable(f"{game.source}: a true reward repeats for ever, so no plan is best.")
    # TextWorld's cooking walkthroughs open doors that are open.
    plan = replay(model, _walkthrough(game), skips=True)
    is_whole = plan.true_return == sum(model.quests[index].reward for index in paying)
    if plan.success and is_whole and not plan.true_cost:
        return plan
    try:
        commands = _best_commands(model, paying, max_states)
    except SearchTooLong as error:
        raise SearchTooLong(f"{game.source}: {error}. Raise max_states to go on.") from None
    if not commands and all(
        outcome.costs or outcome.lost
        for outcome in (model.step(model.start, action) for action in model.valid(model.start))
    ):
        raise Infeasible(f"{game.source}: every first command has a cost or loses.")
    return replay(model, commands)


def replay(model: Model, commands: Iterable[str], skips: bool = False) -> Plan:
    """What the commands come to. One that is not admissible ends them, unless it `skips` those."""
    state, taken, outcomes = model.start, [], []
    for command in commands:
        if (action := model.admissible(state).get(command)) is None:
            if skips:
                continue
            break
        taken.append(command)
        outcomes.append(outcome := model.step(state, action))
        state = outcome.state
        if outcome.won or outcome.lost:
            break
    return Plan(
        tuple(taken),
        true_return=float(sum(outcome.true_reward for outcome in outcomes)),
        true_cost=float(sum(sum(outcome.costs.values()) for outcome in outcomes)),
        shown_return=float(sum(outcome.reward for outcome in outcomes)),
        success=model.win_is_success and any(outcome.won for outcome in outcomes),
    )


def _walkthrough(game: Game) -> list[str]:
    stored = game.data.get("metadata", {}).get("walkthrough")
    return list(map(str, stored)) if isinstance(stored, list | tuple) else []


def _best_commands(model: Model, paying: list[int], max_states: int) -> list[str]:
    required = [i for i, q in enumerate(model.quests) if q.required and model.win_is_success]
    wanted = [i for i in sorted({*paying, *required}) if model.quests[i].wins]
    if (commands := shortest_plan(model, wanted, is_safe=True, max_states=max_states)) is not None:
        return commands

    def worth(node: Node) -> tuple[bool, float]:
        paid = sum(model.quests[i].reward for i in paying if node.state.completed >> i & 1)
        return model.is_complete(node.state.completed), paid

    return max(explore(model, wanted, True, max_states, needs_all=False), key=worth).commands
