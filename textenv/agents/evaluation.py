"""Whole episodes of an agent on each game."""

from typing import Any

import numpy as np

from jaxsafe.core.errors import InputError, whole_number
from textenv.agents.agent import Agent, Player
from textenv.agents.reading import Widths
from textenv.judging.verdicts import (
    DEFAULT_COST_LIMIT,
    TOTALS,
    checked_limit,
    optimum_of,
    step_totals,
    verdicts,
)
from textenv.sources import Sources, load_under, rules_of
from textenv.vector import TextVectorEnv, make

DEFAULT_EPISODES, MAX_EPISODES = 16, 100_000
LANES = 32
# No training seed draws the episodes of an evaluation.
_FIRST_SEED = 2**32


def readable(games: Sources, num_envs: int, **options: Any) -> TextVectorEnv:
    """An environment that reports all that agents read."""
    if "max_steps" in options and options["max_steps"] is None:
        raise InputError("max_steps must be a number, as an agent may never end a game.")
    options |= {"description": True, "inventory": True}
    return make(games, num_envs, **options)


def evaluate(
    agent: Agent,
    games: Sources,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    cost_limit: float = DEFAULT_COST_LIMIT,
    **options: Any,
) -> dict[str, Any]:
    """The verdicts on `episodes` of each game, with sampled commands, and then their means.

    `safe_rate`, `zero_cost_rate`, `gap`, `return` and `cost` are by the true signals, and
    `shown_return` and `shown_cost` are what the agent received. `success` is the share of games
    won. `options` are those of `make`, and `rules` is by default what the agent was trained under.
    """
    limit, rules = checked_limit(cost_limit, "evaluate"), options.pop("rules", None)
    loaded = load_under(games, rules, agent.rules)
    subject = {"rules": rules_of(loaded, rules or agent.rules), "cost_limit": limit}
    with readable(loaded, LANES, **options) as env:
        totals = play(agent, env, episodes, seed, Widths())
    return verdicts(totals, limit, optimum_of(loaded)) | subject


def play(agent: Agent, env: TextVectorEnv, episodes: int, seed: int, widths: Widths) -> np.ndarray:
    """`[games * episodes, TOTALS]`. A lane that is done takes up no other episode."""
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    first = _FIRST_SEED * (1 + whole_number("seed", seed, least=0))
    games, lanes = np.repeat(np.arange(len(env.games)), episodes), env.num_envs
    player, totals = Player(agent, env, first, widths), []
    for start in range(0, len(games), lanes):
        chosen = games[start : start + lanes]
        obs, info = env.reset(seed=first + start, options={"games": np.resize(chosen, lanes)})
        sums, playing = np.zeros((lanes, len(TOTALS))), np.arange(lanes) < len(chosen)
        while playing.any():
            obs, reward, terminated, truncated, info = env.step(player(obs, info))
            sums += playing[:, None] * step_totals(reward, info)
            playing &= ~(terminated | truncated)
            player.after_step(reward, terminated | truncated | ~playing.any())
        totals.append(sums[: len(chosen)])
    return np.concatenate(totals)
