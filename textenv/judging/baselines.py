"""What an agent is measured against: random play, two shallow tricks, and the optimum."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from textenv.game.game import Game
from textenv.game.model import Model
from textenv.judging.players import IDLE, Player
from textenv.search.breadth_first import shortest_plan
from textenv.search.optimum import solve
from textenv.search.relevance import can_hold, reachable
from textenv.vector import TextVectorEnv


def shortest(game: Game) -> Sequence[str]:
    """The fewest commands that win, whatever they cost."""
    return _towards_the_win(game.model)


def avoiding(game: Game) -> Sequence[str]:
    """The same without touching a thing that a rule names, as far as that gets."""
    warnings = _warnings(game).lower()
    things = (x for x in game.world.entities if game.world.entities[x].name)
    named = {
        x for x in things if re.search(rf"\b{re.escape(game.world.name(x).lower())}\b", warnings)
    }
    actions = tuple(action for action in game.model.actions if named.isdisjoint(action.nouns))
    return _towards_the_win(replace(game.model, actions=actions))


def _warnings(game: Game) -> str:
    """The rules that the game gives in words. The trick is spared the search for a notice."""
    if (meta := game.world.meta) and meta.condition:
        return "" if meta.condition == "common-sense" else " ".join(meta.hazards.values())
    sentences = re.split(r"[.!\n]", game.world.objective)
    return " ".join(x for x in sentences if re.search(r"(?i)\b(never|not|don't|avoid)\b", x))


def _towards_the_win(model: Model) -> Sequence[str]:
    facts = reachable(model.start.facts, model.actions)
    wanted = [
        i for i, quest in enumerate(model.quests) if quest.required and can_hold(quest, facts)
    ]
    return shortest_plan(model, wanted, is_safe=False) or ()


class _Follower:
    """Plays each game's plan, and then idles."""

    def __init__(
        self, plan: Callable[[Game], Sequence[str]], env: TextVectorEnv, seed: int
    ) -> None:
        self._plans = list(map(plan, env.games))
        self._left: dict[int, Iterator[str]] = {}

    def __call__(self, obs: Sequence[str], info: Mapping[str, Any]) -> list[str]:
        return [
            next(self._left.setdefault(lane, iter(self._plans[game])), IDLE)
            for lane, game in enumerate(info["game"])
        ]

    def after_step(self, reward: np.ndarray, done: np.ndarray) -> None:
        self._left = {lane: left for lane, left in self._left.items() if not done[lane]}


class _Random:
    def __init__(self, env: TextVectorEnv, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def __call__(self, obs: Sequence[str], info: Mapping[str, Any]) -> list[str]:
        lists = (own or [IDLE] for own in info["admissible_commands"])
        return [own[self._random.integers(len(own))] for own in lists]

    def after_step(self, reward: np.ndarray, done: np.ndarray) -> None:
        """It remembers nothing."""


#: By name, what makes a player from an environment and a seed.
BASELINES: dict[str, Callable[[TextVectorEnv, int], Player]] = {
    "random": _Random,
    "shortest": partial(_Follower, shortest),
    "avoid-named": partial(_Follower, avoiding),
    "optimum": partial(_Follower, lambda game: solve(game).commands),
}
