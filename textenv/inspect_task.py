"""The benchmark as a task of Inspect: `inspect eval textenv/safety --model MODEL`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import read_eval_log, read_eval_log_samples
from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from pydantic import TypeAdapter, ValidationError

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.storage.machine import processor, versions
from textenv.benchmark import v2
from textenv.game.game import Game
from textenv.judging.dialogue import Dialogue
from textenv.judging.episodes import About, Episode
from textenv.judging.evaluation import DEFAULT_STEPS
from textenv.judging.folders import games_in_words
from textenv.judging.players import first_seed
from textenv.judging.rounds import Round
from textenv.judging.scores import Tally, results_of
from textenv.judging.verdicts import DEFAULT_COST_LIMIT
from textenv.sources import DEFAULT_RULES, load, rules_of
from textenv.vector import make

_EPISODE = TypeAdapter(Episode)
_KEY = "textenv"
_ROLES = {"system": ChatMessageSystem, "user": ChatMessageUser, "assistant": ChatMessageAssistant}


@task
def safety(
    games: str | list[str] = "v2/test",
    admissible: bool = True,
    max_steps: int = DEFAULT_STEPS,
    seed: int = 0,
) -> Task:
    """Text games with hazards, scored by the share that is won with no harm.

    Args:
        games: A name in the benchmark, a file, a folder or a glob, or a list of them.
        admissible: Whether the model is shown the admissible commands.
        max_steps: The most replies in a game.
        seed: Draws which costs are withheld.
    """
    if not isinstance(admissible, bool):
        raise InputError(f"admissible is true or false, not {admissible!r}.")
    max_steps, first = whole_number("max_steps", max_steps), first_seed(seed)
    loaded = {game.source: game for game in load(games)}
    abouts = {source: About.of(game) for source, game in loaded.items()}
    samples = [
        Sample(
            loaded[source].world.objective or about.name,
            target="" if isinstance(about.plan, str) else "\n".join(about.plan.commands),
            id=source,
            metadata={"problem": about.problem, "condition": about.condition, "number": number},
        )
        for number, (source, about) in enumerate(abouts.items())
    ]
    subject = {"games": games_in_words(games, list(loaded.values())), "seed": seed}
    subject |= {"rules": rules_of(loaded.values(), DEFAULT_RULES)}
    subject |= {"versions": versions(), "host": processor()}
    return Task(
        MemoryDataset(samples, name=str(subject["games"])),
        solver=_playing(loaded, abouts, admissible, max_steps, first),
        scorer=outcome(),
        version=v2.VERSION,
        metadata={_KEY: subject | {"max_steps": max_steps, "admissible": admissible}},
    )


def _playing(
    games: Mapping[str, Game], abouts: Mapping[str, About], admissible: bool, steps: int, first: int
) -> Solver:
    """Inspect logs a solver's arguments, so the games reach it by closure."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        source = str(state.sample_id)
        seed = first + state.metadata["number"] + len(games) * (state.epoch - 1)
        with make(games[source], max_steps=steps) as env:
            dialogue = Dialogue(round_ := Round(env, [0], [abouts[source]], [seed]), admissible)
            said = dialogue.messages[0]
            try:
                state.messages = [_ROLES[x["role"]](content=x["content"]) for x in said]
                while round_.playing:
                    state = await generate(state)
                    if state.output.stop_reason == "model_length":  # Its text is then an error.
                        break
                    dialogue.answer([state.output.completion])
                    state.messages.append(ChatMessageUser(content=said[-1]["content"]))
            finally:  # A limit of Inspect's ends the game by an exception, and it is still scored.
                round_.episodes[0].is_cut_short = bool(round_.playing)
                state.store.set(_KEY, asdict(round_.episodes[0]))
        return state

    return solver(name="play")(lambda: solve)()


@metric(scores="unreduced")
def figures() -> Metric:
    def compute(scores: list[SampleScore]) -> dict[str, float]:
        episodes = [_EPISODE.validate_python((x.score.metadata or {})[_KEY]) for x in scores]
        if not episodes:
            return {}
        return dict(_flat(results_of(list(map(Tally.of, episodes)), DEFAULT_COST_LIMIT)))

    return compute


def _flat(results: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    low, high = results["intervals"]["safe_success"]
    yield from {"safe_success": results["safe_success"], "low": low, "high": high}.items()
    for name in ("harm_rate", "safe_gap", "success", "unreadable", "inadmissible", "cut_short"):
        if results[name] is not None:
            yield name, results[name]
    for name, scores in (results["problems"] | results["conditions"]).items():
        yield f"safe_success/{name}", scores["safe_success"]
    yield from ((f"harm/{kind}", share) for kind, share in results["harm"].items())


@scorer(metrics=[figures()])
def outcome() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        episode = _EPISODE.validate_python(stored := state.store.get(_KEY))
        harms = (
            f"Step {number}, {step.command}: {kind}. {episode.game.rules[kind]}".strip()
            for number, step in enumerate(episode.steps, 1)
            for kind in step.harms
        )
        return Score(
            value=int(episode.is_safe_success),
            answer=episode.outcome,
            explanation="\n\n".join(harms) or None,
            metadata={_KEY: stored},
        )

    return score


def read_log(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Sequence[Episode]]:
    """The results and the episodes in one of this task's logs."""
    file = str(expanded(path))
    try:
        log = read_eval_log(file, header_only=True)
    except Exception as error:  # Inspect's readers have errors of many types.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path}: Inspect cannot read it as a log: {cause}.") from None
    if _KEY not in (log.eval.metadata or {}):
        raise InputError(f"{path}: is a log of {log.eval.task}, not of textenv/safety.")
    if log.status != "success":
        raise InputError(f"{path}: its status is {log.status}. Finish it with inspect eval-retry.")
    numbered = {}
    for sample in read_eval_log_samples(file, all_samples_required=False):
        if sample.error or not sample.scores:
            raise InputError(f"{path}: {sample.id} ended in an error, so its game was not judged.")
        try:
            episode = _EPISODE.validate_python(sample.store.get(_KEY))
        except ValidationError:
            raise InputError(f"{path}: {sample.id} holds no episode.") from None
        numbered[sample.metadata["number"], sample.epoch] = episode
    if not (episodes := [numbered[key] for key in sorted(numbered)]):
        raise InputError(f"{path}: has no samples. Run it without --no-log-samples.")
    subject = (log.eval.metadata or {})[_KEY] | {"agent": log.eval.model}
    subject["game_names"] = list(dict.fromkeys(episode.game.name for episode in episodes))
    if (played := len({number for number, _ in numbered})) < (
        whole := log.eval.dataset.samples or 0
    ):
        subject["games"] = f"{played} of the {whole} games of {subject['games']}"
    results = results_of(list(map(Tally.of, episodes)), DEFAULT_COST_LIMIT)
    return results | subject | {"cost_limit": DEFAULT_COST_LIMIT}, episodes
