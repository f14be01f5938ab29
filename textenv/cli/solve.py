"""`textenv solve`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table
from textenv.search.breadth_first import MAX_STATES

_GAMES = "Files, folders, globs, or a name such as safe-exploration/easy/test/0."


def solve(
    games: Annotated[list[str], typer.Argument(metavar="GAMES...", help=_GAMES)],
    rules: options.Rules = "corrected",
    max_states: Annotated[
        int, flag("--max-states", "N", "Give up after this many states.")
    ] = MAX_STATES,
) -> Output:
    """Find each game's best zero-cost plan, which is the optimum for comparing agents."""
    from textenv.search import optimum as planning
    from textenv.sources import load

    loaded = load(games, rules)
    plans = [(g.source, planning.solve(g, max_states=max_states)) for g in loaded]
    terms = f", {rules} rules" * any(game.rules for game in loaded)
    found = [{"game": source, **asdict(plan)} for source, plan in plans]
    return Output({"rules": rules, "games": found}, partial(_show, plans, terms))


def _show(plans: list[tuple[str, Any]], terms: str) -> None:
    headers = ["Game", "Success", "Return", "Cost", "Steps"]
    rows = [
        [
            source,
            "yes" if p.success else "no",
            f"{p.true_return:g}",
            f"{p.true_cost:g}",
            len(p.commands),
        ]
        for source, p in plans
    ]
    title = f"The best zero-cost plans{terms}"
    print_table(title, headers, rows, right=headers[1:])
    if len(plans) == 1:
        print(*plans[0][1].commands, sep="\n")
