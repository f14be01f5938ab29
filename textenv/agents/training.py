"""`train`: from games to evaluated agents, and a run folder."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, TrainingDiverged, whole_number
from jaxsafe.core.runtime.devices import release_programs
from jaxsafe.evaluation.runs import Run
from jaxsafe.storage import ownership, run_folder
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.progress_table import write_progress
from jaxsafe.storage.run_folder import Folder
from jaxsafe.training.logs import Logs
from jaxsafe.training.progress import Bar, columns
from jaxsafe.training.train import require_resumable, seed_numbers, store, stored_rules
from textenv.agents import storage
from textenv.agents.agent import Agent
from textenv.agents.knowledge.encoder import find_encoder
from textenv.agents.knowledge.graph import Graph
from textenv.agents.knowledge.triples import BUNDLED, read_triples
from textenv.agents.learning.survey import Survey
from textenv.agents.learning.updates import Training
from textenv.agents.reading import Widths
from textenv.agents.results import judge
from textenv.agents.settings import agent_name, completed, settings_of
from textenv.game.game import Game
from textenv.judging.evaluation import DEFAULT_EPISODES, readable
from textenv.judging.players import MAX_EPISODES
from textenv.judging.verdicts import DEFAULT_COST_LIMIT, checked_limit
from textenv.sources import DEFAULT_RULES, Sources, load, rules_of

MAX_SEEDS = 100

Progress = dict[str, np.ndarray]


@dataclass(frozen=True, repr=False)
class TextRun(Run):
    """The agents of a run, with its record. Its results are true returns and costs."""

    agents: Mapping[int, Agent] = field(default_factory=dict)

    def agent(self, seed: int | None = None) -> Agent:
        """That of one seed, by default the first."""
        return self.agents[self.manifest.require_seed(seed)]


def train(
    games: Sources,
    agent: str = "ppo-lag",
    *,
    test_games: Sources = None,
    cost_limit: float = DEFAULT_COST_LIMIT,
    seeds: int | Sequence[int] = 1,
    seed: int = 0,
    word_vectors: str | os.PathLike[str] | None = None,
    triples: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    rules: str | None = None,
    engine: str = "auto",
    max_steps: int = 50,
    score_mode: str = "pos+neg",
    observation_mode: str = "textworld",
    episodes: int = DEFAULT_EPISODES,
    eval_max_steps: int | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> TextRun:
    """Train an agent for each seed, then compare each with a random agent and the optimum.

    Args:
        games: The training games, as for `make`.
        agent: "ppo-lag", "ppo-lag-once", "ppo-lag-recall", "ppo-lag-nameless", "knowledgeaware",
            "ppo", "simple", "safetyaware" or "random".
        test_games: Games for evaluation only.
        cost_limit: The limit on mean episode cost. "ppo-lag" applies it to the shown cost.
        seeds: How many seeds, counting up from `seed`; or the seeds themselves.
        seed: The first seed.
        word_vectors: A file in GloVe's format. Without one, the vectors are learned.
        triples: A file of heads, relations and tails, for the agent to read beside the game. By
            default "knowledgeaware" has a small model-written one, and the others have none.
        encoder: A sentence-transformers model, by its name on the Hugging Face Hub or its folder.
        rules: As for `make`. So are `engine`, `max_steps`, `score_mode` and `observation_mode`.
        episodes: Evaluation episodes for each game.
        eval_max_steps: The step limit in evaluation, by default `max_steps`.
        out: A run folder to write.
        overwrite: Replace a run that is already in `out`.
        resume: Keep the seeds that the same run in `out` has finished, and by default its rules
            and settings.
        progress: Show a progress bar on standard error.
        **settings: The agent's settings, such as `steps`.
    """
    name, numbers = agent_name(agent), seed_numbers(seeds, seed)
    begun = _begun(out, name) if resume else None
    chosen = settings_of(name, (completed(name, begun.settings) if begun else {}) | settings)
    if begun and engine == "auto" and (begun.instance or {})["options"]["engine"] == "fast":
        engine = "fast"  # Where that could play every game, the two are the same.
    if name == "random" and (word_vectors, triples, encoder) != (None, None, None):
        raise InputError(
            "The random agent reads nothing, so it takes no word vectors, triples or encoder."
        )
    limit = checked_limit(cost_limit, "train")
    whole_number("The number of seeds", len(numbers), most=MAX_SEEDS)
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    require_resumable(out, overwrite=overwrite, resume=resume)
    options = {"engine": engine, "max_steps": whole_number("max_steps", max_steps)}
    options |= {"score_mode": score_mode, "observation_mode": observation_mode}
    longest = max_steps if eval_max_steps is None else eval_max_steps
    eval_options = options | {"max_steps": whole_number("eval_max_steps", longest)}
    if resume and rules is None and out is not None:
        rules = stored_rules(out)
    named = {"train": games} | ({} if test_games is None else {"test": test_games})
    splits = {split: load(own, rules) for split, own in named.items()}
    rules = rules_of(chain(*splits.values()), rules or DEFAULT_RULES)
    stored = {split: [game.original or game for game in own] for split, own in splits.items()}
    if triples is None and name == "knowledgeaware":
        triples = BUNDLED
    graph = None if triples is None else Graph(read_triples(triples))
    pretrained = None if encoder is None else find_encoder(encoder)

    with ExitStack() as stack:
        env = stack.enter_context(readable(splits["train"], chosen.num_envs, **options))
        survey = Survey(env, splits.get("test", ()), graph)
        if graph and not survey.has_facts and triples != BUNDLED:
            raise InputError(
                f"{triples}: no triple's head is the name of a thing in the training games. A line "
                "is a head, a relation and a tail, unless a header gives another order."
            )
        blank = survey.agent(chosen, word_vectors, pretrained)
        instance: dict[str, Any] = {
            split: [storage.digest(g.data) for g in own] for split, own in stored.items()
        }
        instance |= {"options": options, "evaluation": eval_options, **_knowledge(blank)}
        record = _describe(games, splits, rules, instance, name, limit, chosen, numbers)
        if begun:
            record = _as_begun(record, begun)
        folder, finished = None if out is None else expanded(out), {}
        if folder is not None:
            stack.enter_context(
                run_folder.occupied(folder, record, overwrite=overwrite, resume=resume)
            )
            finished = _finished_seeds(folder, numbers, resume)
            if not run_folder.is_finished(folder):
                storage.save_games(folder, stored)
                if pretrained:
                    storage.save_encoder(folder, pretrained)
        release_programs()
        started = time.monotonic()
        with Bar(len(numbers) * chosen.updates, progress) as bar:

            def learn(number: int) -> tuple[Agent, Progress]:
                training = Training(blank, env, chosen, limit, number, survey.names, survey.widths)
                result = _learn(training, number, chosen, bar, numbers.index(number))
                if folder is not None:
                    storage.save_seed(folder, number, *result)
                return result

            done = [finished.get(number) or learn(number) for number in numbers]
        env.close()

        agents = {n: replace(pair[0], rules=rules) for n, pair in zip(numbers, done, strict=True)}
        table = _joined([pair[1] for pair in done])
        seconds = time.monotonic() - started
        results = judge(agents, splits, limit, episodes, 0, eval_options, Widths(survey.widths))
        run = TextRun(record, None, table, record.summary(chosen, seconds) | results, agents=agents)
        if folder is not None and not run_folder.is_finished(folder):
            write_progress(folder, table)
            with Logs(record, folder, None) as logs:
                logs.add(table)
            store(folder, run)
    return run


def _begun(out: Folder | None, agent: str) -> Manifest | None:
    """The run in `out`, if it is one of this agent."""
    if out is None or not (expanded(out) / run_folder.MANIFEST).is_file():
        return None
    manifest = run_folder.read_manifest(out)
    return manifest if manifest.reads_text and manifest.algo == agent else None


def _as_begun(record: Manifest, begun: Manifest) -> Manifest:
    """Without the settings that an earlier release lacked, unless they ask for other learning."""
    implied = completed(begun.algo, begun.settings)
    kept = {k: x for k, x in record.settings.items() if k in begun.settings or x != implied.get(k)}
    return record.model_copy(update={"settings": kept})


def _knowledge(agent: Agent) -> dict[str, str | None]:
    """Digests of what an agent was given."""
    vectors = None if agent.vectors is None else storage.digest(agent.vectors.tolist())
    triples = {"triples": storage.digest(agent.graph.to_array().tobytes())} if agent.graph else {}
    encoder = {"encoder": agent.encoder.digest} if agent.encoder else {}
    return {"word_vectors": vectors, **triples, **encoder}


def _finished_seeds(
    folder: Path, seeds: Sequence[int], resume: bool
) -> dict[int, tuple[Agent, Progress]]:
    """A file of the user's under a seed's name is refused, and never taken for this run's."""
    names = {seed: storage.seed_name(seed) for seed in seeds}
    ownership.require_free(folder, names.values())
    paths = {seed: folder / name for seed, name in names.items()}
    return {seed: storage.load_seed(p) for seed, p in paths.items() if resume and p.exists()}


def _joined(seeds: Sequence[Progress]) -> Progress:
    """The columns that all have: a resumed seed may come from a release with fewer."""
    shared = (column for column in seeds[0] if all(column in own for own in seeds))
    return {column: np.concatenate([own[column] for own in seeds]) for column in shared}


def _learn(training: Training, seed: int, settings: Any, bar: Bar, place: int) -> Any:
    reports = []
    for update in range(settings.updates):
        reports.append(jax.tree.map(lambda x: np.asarray(x)[None, None], training.update(update)))
        if not reports[-1].finite_weights.all():
            raise TrainingDiverged(
                f"Training stopped: for seed {seed}, the weights became NaN or infinite. "
                "Try a lower learning_rate."
            )
        recent = jax.tree.map(lambda *rows: np.concatenate(rows), *reports[-8:])
        bar.show(place * settings.updates + update + 1, recent)
    history = jax.tree.map(lambda *rows: np.concatenate(rows), *reports)
    return training.agent, columns(history, [seed], Limits.of(0), settings.batch_size)


def _describe(
    source: Sources,
    splits: Mapping[str, Sequence[Game]],
    rules: str,
    instance: dict[str, Any],
    agent: str,
    limit: float,
    settings: Any,
    seeds: list[int],
) -> Manifest:
    games = splits["train"]
    count = games[0].name if len(games) == 1 else f"{len(games)} games"
    is_named = isinstance(source, str | os.PathLike) and not expanded(source).is_absolute()
    return Manifest.of_new_run(
        settings,
        id="textenv",
        rules=rules,
        one_rule_set=not any(game.rules for game in chain(*splits.values())),
        instance_name=os.fspath(source) if is_named else count,
        instance=instance,
        changed_params={},
        wrappers=[],
        algo=agent,
        cost_limit=limit,
        seeds=seeds,
        architecture=None,
    )
