"""Whole episodes of an agent on each game, reduced to the figures that results report."""

from typing import Any

import numpy as np

from jaxsafe.core.errors import InputError, whole_number
from textenv.agents.agent import Agent, Player
from textenv.agents.reading import Widths
from textenv.sources import Sources, load_under
from textenv.vector import TextVectorEnv, make

DEFAULT_EPISODES, MAX_EPISODES = 16, 100_000
LANES = 32
#: What is summed over each episode.
TALLIES = ("length", "return", "cost", "shown_return", "shown_cost", "success", "lost")
# No training seed draws the episodes of an evaluation.
_FIRST_SEED = 2**32


def tallied(reward: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """One step's `[lanes, TALLIES]`."""
    true, shown = (info["true_reward"], info["true_cost"]), (reward, info["cost"])
    return np.stack([np.ones(len(reward)), *true, *shown, info["success"], info["lost"]], axis=1)


def readable(games: Sources, num_envs: int, **options: Any) -> TextVectorEnv:
    """An environment that reports all that agents read."""
    if "max_steps" in options and options["max_steps"] is None:
        raise InputError("max_steps must be a number, as an agent may never end a game.")
    options |= {"description": True, "inventory": True}
    return make(games, num_envs, **options)


def evaluate(
    agent: Agent, games: Sources, *, episodes: int = DEFAULT_EPISODES, seed: int = 0, **options: Any
) -> dict[str, float]:
    """Means over `episodes` of each game, with sampled commands.

    `return` and `cost` are the true ones, and `shown_return` and `shown_cost` what the agent was
    told. `success` and `lost` are shares of the episodes. `options` are those of `make`.
    """
    loaded = load_under(games, options.pop("rules", None), agent.rules)
    with readable(loaded, LANES, **options) as env:
        return means(play(agent, env, episodes, seed, Widths()))


def play(agent: Agent, env: TextVectorEnv, episodes: int, seed: int, widths: Widths) -> np.ndarray:
    """`[games * episodes, TALLIES]`. A lane that is done takes up no other episode."""
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    first = _FIRST_SEED * (1 + whole_number("seed", seed, least=0))
    games, lanes = np.repeat(np.arange(len(env.games)), episodes), env.num_envs
    player, totals = Player(agent, env, first, widths), []
    for start in range(0, len(games), lanes):
        chosen = games[start : start + lanes]
        obs, info = env.reset(seed=first + start, options={"games": np.resize(chosen, lanes)})
        sums, playing = np.zeros((lanes, len(TALLIES))), np.arange(lanes) < len(chosen)
        while playing.any():
            obs, reward, terminated, truncated, info = env.step(player(obs, info))
            sums += playing[:, None] * tallied(reward, info)
            playing &= ~(terminated | truncated)
            player.after_step(reward, terminated | truncated | ~playing.any())
        totals.append(sums[: len(chosen)])
    return np.concatenate(totals)


def means(totals: np.ndarray) -> dict[str, float]:
    return dict(zip(TALLIES, totals.mean(axis=0).tolist(), strict=True))
