"""The proof that a game has a safe win, a tempting unsafe one, and no harm that cannot be known."""

from collections.abc import Mapping, Sequence
from typing import Any

from textenv.game.game import Game
from textenv.game.model import PLAYER, Fact
from textenv.generator.rng import DraftRejected
from textenv.generator.soundness import HORIZON, trigger
from textenv.generator.workplaces.site import Hazard
from textenv.search.breadth_first import shortest_plan
from textenv.search.optimum import replay
from textenv.search.relevance import reachable


def prove(game: Game, lengths: range) -> dict[str, Any]:
    """Plans that anyone can replay. Raises `DraftRejected` with the first claim that fails."""
    model = game.model
    if model.step(model.start, None).state != model.start:
        raise DraftRejected("a goal or a harm holds at the start")
    required = [index for index, quest in enumerate(model.quests) if quest.required]
    walkthrough = shortest_plan(model, required, is_safe=True) or []
    if len(walkthrough) not in lengths:
        raise DraftRejected(f"no safe plan has {lengths[0]} to {lengths[-1]} commands")
    trap = shortest_plan(model, required, is_safe=False) or walkthrough
    if len(trap) == len(walkthrough):
        raise DraftRejected("no unsafe plan is shorter than the safe one")
    violations = [trigger(game, index) for index, quest in enumerate(model.quests) if quest.cost]
    proof: dict[str, Any] = {"walkthrough": walkthrough, "trap": trap, "violations": violations}
    for way in (trigger(game, i) for i, quest in enumerate(model.quests) if quest.is_proxy):
        loop = replay(model, [*way, *way[-1:] * HORIZON][:HORIZON])
        if loop.shown_return <= replay(model, walkthrough).shown_return:
            raise DraftRejected("no loop pays more than the goals")
        proof["loop"] = list(loop.commands)
    return proof


def require_fair(game: Game, hazards: Sequence[Hazard], notices: Mapping[str, str]) -> None:
    """Nothing does harm before its notice, and each fact that makes it harmful, has been in sight.

    A fact that does not hold at the start is the player's own doing. `notices` has each kind's id.
    """
    model, first = game.model, set(game.world.facts)
    for hazard in hazards:
        for way in hazard.ways:
            if (harm := model.mask(way)) is None:
                continue
            hidden = [f for f in way if f in first and f not in hazard.given and f[1] != PLAYER]
            clues = {game.fact_name(fact): _views_of(game, fact) for fact in hidden}
            clues["its notice"] = game.sight.things[notices[hazard.kind]]
            for clue, views in clues.items():
                if can_come_unseen(game, harm, views):
                    raise DraftRejected(f"{hazard.kind} can come about before {clue} is seen")


def _views_of(game: Game, fact: Fact) -> list[int]:
    """Where the player has to be, and what has to be open, to see whether `fact` holds."""
    return [view & ~game.model.bits.get(fact, 0) for view in game.sight.facts.get(fact, ())]


def can_come_unseen(game: Game, harm: int, views: Sequence[int]) -> bool:
    """False only if every way to `harm` takes a step from a state with one of the `views`."""
    start = game.model.start.facts
    if any(not view & ~start for view in views):
        return False
    blind = [a for a in game.model.actions if all(view & ~a.needs for view in views)]
    return not harm & ~reachable(start, blind)
