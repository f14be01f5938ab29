"""`textenv evaluate`."""

from functools import partial
from typing import Annotated

import typer

from jaxsafe.cli import options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.storage.files import write_json
from textenv.cli.tables import show
from textenv.cli.train import Episodes


def evaluate(
    folder: options.RunFolder,
    games: Annotated[
        list[str] | None, typer.Argument(metavar="[GAMES]...", help="By default the run's own.")
    ] = None,
    episodes: Episodes = 16,
    seed: Annotated[int, flag("--seed", "S", "Draws other episodes.")] = 0,
) -> Output:
    """Play a run's agents, beside random play and the optimum."""
    from jaxsafe.storage.run_folder import Results, result_name
    from textenv.agents.results import evaluate_run
    from textenv.agents.storage import read_manifest

    results, title = Results(folder), read_manifest(folder).title
    conditions = {"games": games or None, "episodes": episodes, "seed": seed}
    results.require_free(name := f"{result_name('evaluation', conditions)}.json")
    report = evaluate_run(folder, games or None, episodes=episodes, seed=seed)

    def store() -> str:
        with results.drafts() as stage:
            write_json(stage / name, report)
        return f"These results are in {results.folder / name}."

    return Output(report, partial(show, title, report), store)
