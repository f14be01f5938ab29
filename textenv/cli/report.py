"""`textenv report`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.core.errors import InputError
from textenv.cli.evaluate import Overwrite
from textenv.cli.tables import show_comparison, show_results

_SOURCES = "Logs of inspect eval, and folders from textenv evaluate --agent."


def report(
    sources: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help=_SOURCES)],
    out: Annotated[
        Path | None, flag("--out", "DIR", "For one log: write its results and transcripts here.")
    ] = None,
    overwrite: Overwrite = False,
) -> Output:
    """Show an agent's results, or compare several agents' on the same games."""
    from textenv.judging import folders

    found = list(map(_read, sources))
    results, episodes = found[0]
    if out is not None:
        if len(found) > 1 or not episodes:
            raise InputError(
                "--out takes one of Inspect's logs. A results folder already has transcripts."
            )
        folders.require_free(out, overwrite)
        folders.write(out, results, episodes)
    if len(found) == 1:
        note = "" if out is None else f"The transcripts are in {out / folders.PAGE}."
        return Output(results, partial(show_results, results), note)
    for source, (own, _) in zip(sources, found, strict=True):
        if sorted(own["game_names"]) != sorted(results["game_names"]):
            raise InputError(f"{source} and {sources[0]} are of different games.")
        for key in ("max_steps", "rules"):
            if own.get(key) != results.get(key):
                raise InputError(f"{source} and {sources[0]} differ in {key}.")
    names = [own["agent"] for own, _ in found]
    every = [
        own | {"agent": f"{name} ({source})"} if names.count(name) > 1 else own
        for source, name, (own, _) in zip(sources, names, found, strict=True)
    ]
    return Output({"agents": every}, partial(show_comparison, every))


def _read(source: Path) -> tuple[dict[str, Any], Any]:
    from jaxsafe.core.config import expanded
    from textenv.judging import folders

    if not expanded(source).exists():
        raise InputError(f"{source}: there is no such file or folder.")
    if expanded(source).is_dir() or source.name == folders.RESULTS:
        return folders.read_results(source), ()
    if find_spec("inspect_ai") is None:
        raise InputError(f'{source}: reading a log needs Inspect: pip install "jaxsafe[inspect]"')
    from textenv.inspect_task import read_log

    return read_log(source)
