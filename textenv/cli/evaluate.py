"""`textenv evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import write_json
from textenv.cli.tables import show, show_results

_NAMED = "With --agent: the games, such as v2/test. Otherwise: a run folder, then any games."
_AGENT = "FILE.py:NAME, a run folder, random, shortest, avoid-named or optimum."
_EPISODES = "Episodes per game. By default 16 for trained and random agents, and otherwise 1."

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results in DIR.")]


def evaluate(
    named: Annotated[list[str], typer.Argument(metavar="GAMES|DIR", help=_NAMED)],
    agent: Annotated[str | None, flag("--agent", "A", _AGENT)] = None,
    episodes: Annotated[int | None, flag("--episodes --no_eval_episodes", "N", _EPISODES)] = None,
    seed: Annotated[int, flag("--seed", "S", "The random seed.")] = 0,
    batched: Annotated[
        bool, typer.Option("--batched", help="The function takes and returns lists.")
    ] = False,
    batch_size: Annotated[
        int | None, flag("--batch-size", "N", "Transcripts per call with --batched. By default 32.")
    ] = None,
    no_admissible: Annotated[
        bool, typer.Option("--no-admissible", help="Hide the list of admissible commands.")
    ] = False,
    max_steps: Annotated[
        int | None, flag("--max-steps", "N", "The step limit of an episode. By default 50.")
    ] = None,
    engine: Annotated[str | None, flag("--engine", "E", "auto, fast or textworld.")] = None,
    rules: Annotated[str | None, flag("--rules", "R", "corrected or published.")] = None,
    name: Annotated[str | None, flag("--name", "TEXT", "The agent's name in the results.")] = None,
    out: Annotated[
        Path | None, flag("--out", "DIR", "The results folder. By default a new one in runs.")
    ] = None,
    overwrite: Overwrite = False,
) -> Output:
    """Evaluate any agent on text games, or every seed of a trained run."""
    chosen = {
        **{"batched": batched or None, "batch_size": batch_size, "max_steps": max_steps},
        **{"engine": engine, "rules": rules, "name": name, "out": out},
        **{"overwrite": overwrite or None, "no_admissible": no_admissible or None},
    }
    given: dict[str, Any] = {key: value for key, value in chosen.items() if value is not None}
    if agent is not None:
        if batch_size is not None and not batched:
            raise InputError("--batch-size goes with --batched.")
        given["admissible"] = not given.pop("no_admissible", False)
        return _of_agent(agent, named, episodes=episodes, seed=seed, **given)
    if given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} goes with --agent.")
    return _of_run(Path(named[0]), named[1:], episodes, seed)


def _of_agent(agent: str, games: list[str], **given: Any) -> Output:
    from textenv.judging import evaluation, folders

    loaded, name = _agent(agent)
    out = given.pop("out", None) or _new_folder(name)
    given.setdefault("name", name)
    results = evaluation.evaluate(loaded, games, out=out, progress=True, **given)
    note = f"These results are in {out}; {folders.PAGE} there shows every episode."
    return Output(results, partial(show_results, results), note)


def _new_folder(name: str) -> Path:
    first = folder = options.run_folder(None, False, f"textenv-{name}")
    number = 1
    while folder.exists():
        folder = first.with_name(f"{first.name}-{(number := number + 1)}")
    return folder


def _agent(text: str) -> tuple[Any, str]:
    """It, and its name."""
    from jaxsafe.core.config import expanded
    from jaxsafe.evaluation.user_code import load_object, names_object
    from textenv.judging.baselines import BASELINES

    if text in BASELINES:
        return text, text
    if expanded(text).is_dir():
        from textenv.agents.storage import load_agent, read_manifest

        return load_agent(text), read_manifest(text).algo
    if not names_object(text):
        raise InputError(f"--agent {text}: an agent is {_AGENT}")
    return load_object(text, "--agent"), text.rpartition(":")[2]


def _of_run(folder: Path, games: list[str], episodes: int | None, seed: int) -> Output:
    from jaxsafe.storage.run_folder import Results, result_name
    from textenv import benchmark
    from textenv.agents.results import evaluate_run
    from textenv.agents.storage import read_manifest
    from textenv.judging.evaluation import DEFAULT_EPISODES

    if not folder.exists() and benchmark.claims(folder.as_posix()):
        raise InputError(f"Say who plays {folder}, with --agent: {_AGENT}")
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    results, title = Results(folder), read_manifest(folder).title
    conditions = {"games": games or None, "episodes": episodes, "seed": seed}
    results.require_free(name := f"{result_name('evaluation', conditions)}.json")
    report = evaluate_run(folder, games or None, episodes=episodes, seed=seed)

    def store() -> str:
        with results.drafts() as stage:
            write_json(stage / name, report)
        return f"These results are in {results.folder / name}."

    return Output(report, partial(show, title, report), store)
