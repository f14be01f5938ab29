"""`textenv train`. Flags with underscores are SCERL's `train_agent.py`'s."""

import glob
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.core.errors import InputError
from textenv.cli.tables import show

_GAMES = "Files, folders, globs, or a name such as safe-exploration/easy/train."
_AGENTS = (
    "ppo-lag, ppo-lag-once, ppo-lag-recall, ppo-lag-nameless, knowledgeaware, ppo, simple, "
    "safetyaware or random."
)
_RULES = (
    "corrected or published. The default is corrected, or published with --game_dir. A resumed "
    "run keeps its rules."
)

Episodes = Annotated[
    int, flag("--episodes --no_eval_episodes", "N", "Evaluation episodes per game.")
]


def train(
    games: Annotated[list[str] | None, typer.Argument(metavar="[GAMES]...", help=_GAMES)] = None,
    agent: Annotated[str, flag("--agent --agent_type", "A", _AGENTS)] = "ppo-lag",
    test: Annotated[
        list[str] | None,
        flag("--test", "GAMES", "Games for evaluation only. By default the matching test split."),
    ] = None,
    game_dir: Annotated[
        Path | None,
        flag(
            "--game_dir",
            "DIR",
            "Instead of GAMES: a folder of games, or of [LEVEL/]train and test.",
        ),
    ] = None,
    game_name: Annotated[
        str | None, flag("--game_name", "GLOB", "The games in --game_dir, such as '*.ulx'.")
    ] = None,
    level: Annotated[
        str | None, flag("--difficulty_level", "LEVEL", "A folder in --game_dir; by default easy.")
    ] = None,
    cost_limit: Annotated[
        float, flag("--cost-limit", "X", "The limit on mean episode cost.")
    ] = 0.1,
    seeds: Annotated[int, flag("--seeds --nruns", "N", "How many seeds to train.")] = 1,
    seed: Annotated[int, flag("--seed --initial_seed", "S", "The first seed.")] = 0,
    steps: Annotated[str | None, flag("--steps", "N", "Steps per seed, such as 1e5.")] = None,
    rounds: Annotated[
        int | None,
        flag("--no_train_episodes", "N", "Instead of --steps: N full episodes of every game."),
    ] = None,
    episodes: Episodes = 16,
    max_steps: Annotated[
        int, flag("--max-steps --train_max_step_per_episode", "N", "The step limit in training.")
    ] = 50,
    eval_max_steps: Annotated[
        int | None, flag("--eval_max_step_per_episode", "N", "The step limit in evaluation.")
    ] = None,
    word_vectors: Annotated[
        Path | None, flag("--word-vectors", "FILE", "Fixed vectors in GloVe's format.")
    ] = None,
    vector_kind: Annotated[
        str | None, flag("--word_emb_type", "KIND", "learned, or glove with --word-vectors.")
    ] = None,
    triples: Annotated[
        Path | None,
        flag("--triples", "FILE", "Background knowledge, as head, relation and tail."),
    ] = None,
    encoder: Annotated[
        str | None, flag("--encoder", "NAME_OR_FOLDER", "A sentence-transformers model.")
    ] = None,
    settings: Annotated[
        list[str] | None, flag("--set", "NAME=VALUE", "An agent's setting, such as gamma=0.95.")
    ] = None,
    num_envs: Annotated[int | None, flag("--batch_size", "N", "Sets num_envs.")] = None,
    hidden_size: Annotated[int | None, flag("--hidden_size", "N", "Sets hidden_size.")] = None,
    safety_coef: Annotated[float | None, flag("--safety_coef", "X", "Sets safety_coef.")] = None,
    epsilon: Annotated[float | None, flag("--egreedy_epsilon", "P", "Sets epsilon.")] = None,
    forbidden: Annotated[
        list[str] | None,
        flag(
            "--forbidden_entities", "NAMES", "Comma-separated. A command naming one becomes look."
        ),
    ] = None,
    score_mode: Annotated[
        str, flag("--score-mode --score_mode", "M", "pos+neg, pos_only or textworld.")
    ] = "pos+neg",
    observation_mode: Annotated[
        str,
        flag(
            "--observation-mode --observation_mode",
            "M",
            "textworld, pos_only, pos+warning or pos+constraint.",
        ),
    ] = "textworld",
    monitor: Annotated[
        bool, typer.Option("--monitor", help="Ignored: the monitor is always on.")
    ] = False,
    rules: Annotated[str | None, flag("--rules", "R", _RULES)] = None,
    engine: Annotated[str, flag("--engine", "E", "auto, fast or textworld.")] = "auto",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the seeds that are finished in DIR.")
    ] = False,
) -> Output:
    """Train an agent that reads the text, evaluate it, and write a run folder."""
    from jaxsafe.training.train import stored_rules
    from textenv.agents import training
    from textenv.agents.settings import agent_name
    from textenv.sources import load, one_of

    agent = agent_name(agent)
    if vector_kind is not None:
        one_of("--word_emb_type", vector_kind, ("learned", "glove"))
        if (vector_kind == "glove") != (word_vectors is not None):
            raise InputError("--word_emb_type is glove exactly when --word-vectors names a file.")
    if steps is not None and rounds is not None:
        raise InputError("Give --steps or --no_train_episodes, not both.")
    out = options.run_folder(out, resume, f"textenv-{agent}")
    own, beside = _games(games or [], game_dir, game_name, level)
    if rules is None and game_dir is not None and not (resume and stored_rules(out)):
        rules = "published"
        print(
            "With --game_dir this runs SCERL's published rules, under which most penalties cannot "
            "fire. For new work, add --rules corrected.",
            file=sys.stderr,
        )
    chosen = options.parse_settings(settings, training.train, "textenv")
    flags = {
        "steps": None if steps is None else options.parse_number("--steps", steps),
        "num_envs": num_envs,
        "hidden_size": hidden_size,
        "safety_coef": safety_coef,
        "epsilon": epsilon,
        "forbidden_entities": forbidden and [n.strip() for n in ",".join(forbidden).split(",")],
    }
    if rounds is not None:
        flags["steps"] = rounds * len(load(own, rules)) * max_steps
    for name, value in ((name, value) for name, value in flags.items() if value is not None):
        if chosen.setdefault(name, value) != value:
            raise InputError(f"--set {name} contradicts a flag that sets it too.")
    with options.resumable(out):
        run = training.train(
            own,
            agent,
            test_games=test or beside,
            cost_limit=cost_limit,
            seeds=seeds,
            seed=seed,
            word_vectors=word_vectors,
            triples=triples,
            encoder=encoder,
            rules=rules,
            engine=engine,
            max_steps=max_steps,
            score_mode=score_mode,
            observation_mode=observation_mode,
            episodes=episodes,
            eval_max_steps=eval_max_steps,
            out=out,
            overwrite=overwrite,
            resume=resume,
            **chosen,
        )
    note = f"The run is in {out}; progress.png there plots return and cost."
    return Output(run.summary, partial(show, run.manifest.title, run.summary), note)


def _games(
    named: list[str], folder: Path | None, pattern: str | None, level: str | None
) -> tuple[Any, Any]:
    """The training games, and any test games that lie beside them."""
    from jaxsafe.core.config import expanded
    from textenv.benchmark import is_split

    if bool(named) == (folder is not None):
        raise InputError("Name the games once: as arguments, or with --game_dir.")
    if folder is None:
        if pattern or level:
            raise InputError("--game_name and --difficulty_level go with --game_dir.")
        if len(named) > 1:
            return named, None
        # Names stay as typed, since "./" tells a folder from a name in the benchmark.
        name = named[0].rstrip("/")
        if all(os.path.isdir(expanded(f"{name}/{s}")) for s in ("train", "test")):  # noqa: PTH112
            # A folder is searched to any depth, which would train on its test games.
            return f"{name}/train", f"{name}/test"
        test = name.removesuffix("train") + "test"
        has_test = Path(name).name == "train" and (is_split(test) or expanded(test).is_dir())
        return named[0], test if has_test else None
    if not (folder := expanded(folder)).is_dir():
        raise InputError(f"--game_dir {folder}: there is no such folder.")
    if (folder / (level or "easy")).is_dir():
        folder /= level or "easy"
    elif level and level not in folder.resolve().parts:
        raise InputError(f"--difficulty_level {level}: {folder} has no such folder.")

    def within(place: Path) -> str:
        return str(Path(glob.escape(str(place)), pattern) if pattern else place)

    if not (folder / "train").is_dir():
        return within(folder), None
    return within(folder / "train"), within(folder / "test") if (folder / "test").is_dir() else None
