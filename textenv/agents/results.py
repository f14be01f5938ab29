"""A run's results: each seed on each split of the games, beside random play and the optimum."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxsafe.storage.manifest import FORMAT_VERSION
from jaxsafe.storage.run_folder import Folder
from textenv.agents import storage
from textenv.agents.agent import Agent, Player
from textenv.agents.reading import Widths
from textenv.game.game import Game
from textenv.judging.episodes import About
from textenv.judging.evaluation import DEFAULT_EPISODES, LANES, readable
from textenv.judging.players import first_seed, play
from textenv.judging.scores import Tally, verdicts_of
from textenv.judging.verdicts import optimum_of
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
        abouts, rows = list(map(About.of, games)), []
        with readable(games, LANES, **options) as env:
            for agent in (Agent(), *agents.values()):
                player = Player(agent, env, first_seed(seed), widths)
                played = play(player, env, abouts, episodes, seed)
                rows.append(verdicts_of(list(map(Tally.of, played)), limit))
        (random, *learned), optimum = rows, optimum_of(abouts)
        seeds = [{"seed": n, **metrics} for n, metrics in zip(agents, learned, strict=True)]
        own = {"games": len(games), "seeds": seeds, "random": random, "optimum": optimum}
        results |= {split: own} if results else {"episodes": episodes, **own}
    return results


def evaluate_run(
    folder: Folder, games: Sources = None, *, episodes: int = DEFAULT_EPISODES, seed: int = 0
) -> dict[str, Any]:
    """Evaluate every seed of a run on `games`, by default on the games stored in its folder."""
    manifest = storage.read_manifest(folder)
    agents = {number: storage.load_agent(folder, number) for number in manifest.seeds}
    instance, rules = manifest.instance or {}, str(manifest.rules)
    splits: dict[str, list[Game]]
    if games is None:
        held = (split for split in ("train", "test") if split in instance)
        splits = {split: storage.load_games(folder, manifest, split) for split in held}
    else:
        splits = {"given": load(games, rules)}
    limit: Any = manifest.cost_limit
    results = judge(agents, splits, limit, episodes, seed, instance["evaluation"], Widths())
    given = {} if games is None else {"given": [game.name for game in splits["given"]]}
    subject = {"format_version": FORMAT_VERSION, **manifest.subject, "evaluation_seed": seed}
    return subject | given | results
