"""`evaluate`: any agent on any games."""

import os
from collections.abc import Iterator
from typing import Any

from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.storage.machine import processor, versions
from textenv.judging import folders
from textenv.judging.baselines import BASELINES
from textenv.judging.episodes import About, Episode
from textenv.judging.players import MAX_EPISODES, Speaker, first_seed, play
from textenv.judging.scores import Tally, results_of
from textenv.judging.verdicts import DEFAULT_COST_LIMIT, checked_limit
from textenv.options import one_of
from textenv.sources import DEFAULT_RULES, Sources, distinct, load_under, rules_of
from textenv.vector import MAX_LANES, TextVectorEnv, make

DEFAULT_EPISODES, DEFAULT_STEPS = 16, 50
LANES = 32


def readable(games: Sources, num_envs: int, **options: Any) -> TextVectorEnv:
    """An environment that reports all that agents read."""
    options = _bounded(options) | {"description": True, "inventory": True}
    return make(games, num_envs, **options)


def _bounded(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("max_steps", DEFAULT_STEPS) is None:
        raise InputError("max_steps must be a number, as an agent may never end a game.")
    return {"max_steps": DEFAULT_STEPS} | options


def evaluate(
    agent: Any,
    games: Sources,
    *,
    episodes: int | None = None,
    seed: int = 0,
    cost_limit: float = DEFAULT_COST_LIMIT,
    batched: bool = False,
    batch_size: int = LANES,
    admissible: bool = True,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    name: str | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Play the games, and score each episode by its true reward and cost.

    The result leads with `safe_success`, the share of episodes won with no harm, and then has
    `harm_rate`, `harm` by kind, `safe_gap` and their `intervals`. `problems` and `conditions` have
    the same for each.

    Args:
        agent: A function from a `Transcript`, and if it has a second parameter the admissible
            commands, to a reply. Or an `Agent`, or "random", "shortest", "avoid-named" or
            "optimum".
        games: As for `make`, such as "v2/test".
        episodes: Of each game; by default 16 for an `Agent` or "random", and otherwise 1.
        seed: Draws other episodes.
        cost_limit: For `safe_rate`, `within_limit` and `gap`. Safe success allows no cost.
        batched: Whether the function takes and returns lists. If not, it plays one game at a time.
        batch_size: The most transcripts that a batched function gets.
        admissible: Whether a function is shown the admissible commands.
        out: A folder for the results, the episodes and a page of their transcripts.
        overwrite: Replace results that are already in `out`.
        name: What the results call the agent.
        progress: Show a progress bar on standard error.
        **options: Those of `make`. `rules` is by default what an `Agent` was trained under.
    """
    limit, rules = checked_limit(cost_limit, "evaluate"), options.pop("rules", None)
    is_trained, options = hasattr(agent, "player"), _bounded(options)
    speaker = None if is_trained else _speaker(agent, batched, admissible)
    if not speaker and (batched or not admissible):
        raise InputError("Only a function can be batched, or go without the admissible commands.")
    if episodes is None:
        episodes = DEFAULT_EPISODES if is_trained or agent == "random" else 1
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    batch_size = whole_number("batch_size", batch_size, most=MAX_LANES)
    first, own_rules = first_seed(seed), agent.rules if is_trained else DEFAULT_RULES
    loaded = distinct(load_under(games, rules, own_rules))
    subject = {
        "agent": name or (agent if isinstance(agent, str) else _name_of(agent)),
        "games": folders.games_in_words(games, loaded),
        "game_names": [game.name for game in loaded],
        **{"rules": rules_of(loaded, rules or own_rules), "cost_limit": limit, "seed": seed},
        **{"max_steps": options["max_steps"], "admissible": admissible},
        **{"versions": versions(), "host": processor()},
    }
    if out is not None:
        folders.require_free(out, overwrite)

    def played() -> Iterator[Episode]:
        if speaker:
            env = make(loaded, min(batch_size, len(loaded) * episodes) if batched else 1, **options)
        else:
            env = (readable if is_trained else make)(loaded, LANES, **options)
        with env:
            abouts = list(map(About.of, loaded))
            if speaker:
                yield from speaker.play(env, abouts, episodes, seed)
            else:
                player = (agent.player if is_trained else BASELINES[agent])(env, first)
                yield from play(player, env, abouts, episodes, seed)

    tallies, kept = [], []
    try:
        for episode in _tracked(played(), len(loaded) * episodes) if progress else played():
            tallies.append(Tally.of(episode))
            kept += [episode] * (out is not None)
    except BaseException:
        if out is not None and kept:
            folders.write_unfinished(out, kept)
        raise
    results = results_of(tallies, limit) | subject
    if out is not None:
        folders.write(out, results, kept)
    return results


def _speaker(agent: Any, batched: bool, admissible: bool) -> Speaker | None:
    if isinstance(agent, str):
        one_of("An agent's name", agent, BASELINES)
        return None
    if not callable(agent):
        raise InputError(
            "An agent is a function from a transcript to a reply, an Agent or a baseline's name, "
            f"not a {type(agent).__name__}."
        )
    return Speaker(agent, batched, admissible)


def _name_of(agent: Any) -> str:
    return str(getattr(agent, "__name__", type(agent).__name__))


def _tracked(episodes: Iterator[Episode], total: int) -> Iterator[Episode]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    options: dict[str, Any] = {"transient": True, "disable": not console.is_terminal}
    yield from track(episodes, "Evaluating", total, console=console, **options)
