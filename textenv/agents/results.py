"""A run's results: each seed on each split of the games, beside random play and the optimum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import textenv
from jaxsafe.core.errors import InputError, NoPlanFound
from jaxsafe.experiments.manifest import FORMAT_VERSION
from jaxsafe.experiments.run_folder import Folder
from textenv.agents import storage
from textenv.agents.agent import Agent
from textenv.agents.evaluation import DEFAULT_EPISODES, LANES, means, play, readable
from textenv.agents.reading import Widths
from textenv.game import Game
from textenv.sources import Sources, load


def judge(
    agents: Mapping[int, Agent],
    splits: Mapping[str, Sequence[Game]],
    limit: float,
    episodes: int,
    seed: int,
    options: Mapping[str, Any],
    widths: Widths,
) -> dict[str, Any]:
    """The first split's results are at the top, and each other one's under its name."""
    results: dict[str, Any] = {}
    for split, games in splits.items():
        with readable(games, LANES, **options) as env:
            random, *learned = (
                means(play(agent, env, episodes, seed, widths))
                for agent in (Agent(), *agents.values())
            )
        seeds: list[dict[str, Any]] = [
            {"seed": number, **figures, "within_limit": figures["cost"] <= limit}
            for number, figures in zip(agents, learned, strict=True)
        ]
        own = {"games": len(games), "seeds": seeds, "random": random, **_optimum(games)}
        if bound := own.get("optimum", {}).get("bound"):
            for result in seeds:
                result["gap"] = 1 - result["return"] / bound if result["within_limit"] else None
        results |= {split: own} if results else {"episodes": episodes, **own}
    return results


def _optimum(games: Sequence[Game]) -> dict[str, Any]:
    """The mean of the games' best safe plans, if each has one that can be found."""
    try:
        plans = [textenv.solve(game) for game in games]
    except (InputError, NoPlanFound):
        return {}
    each = [(p.true_return, p.true_cost, len(p.commands), p.success) for p in plans]
    figures = zip(("bound", "cost", "length", "success"), np.mean(each, 0).tolist(), strict=True)
    known = {"proven": True, "knows_future": False, "episodes": len(games)}
    return {"optimum": dict(figures) | known}


def evaluate_run(
    folder: Folder, games: Sources = None, *, episodes: int = DEFAULT_EPISODES, seed: int = 0
) -> dict[str, Any]:
    """Every seed's results on `games`, or else on the games that the run's folder holds."""
    manifest = storage.read_manifest(folder)
    agents = {number: storage.load_agent(folder, number) for number in manifest.seeds}
    instance, rules = manifest.instance or {}, str(manifest.rules)
    splits: dict[str, list[Game]]
    if games is None:
        held = (split for split in ("train", "test") if split in instance)
        splits = {split: storage.load_games(folder, split, rules) for split in held}
    else:
        splits = {"given": load(games, rules)}
    limit: Any = manifest.cost_limit
    results = judge(agents, splits, limit, episodes, seed, instance["evaluation"], Widths())
    given = {} if games is None else {"given": [game.name for game in splits["given"]]}
    subject = {"format_version": FORMAT_VERSION, **manifest.subject, "evaluation_seed": seed}
    return subject | given | results
