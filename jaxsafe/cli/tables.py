"""Tables for the terminal. Users' text goes in as text, never as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# A pipe or a file has no width, so there a row stays on one line.
_UNBOUNDED_WIDTH = 10_000


def print_table(
    title: str, headers: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[str] = ()
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        justify: Any = "right" if header in right else "left"
        table.add_column(Text(header), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNBOUNDED_WIDTH
    console.print(Text(title, style="bold"))
    console.print(table)
    console.print()


def print_results(title: str, report: dict[str, Any]) -> None:
    """A row for each seed, nominal and under each fault."""
    from jaxsafe.core.formatting import percent
    from jaxsafe.evaluation.verdict_words import LEGEND, SERVED, limit_verdict, verdict_cells

    conditions = {"nominal": report["seeds"], **report.get("anomalies", {})}
    results = [(name, result) for name, seeds in conditions.items() for result in seeds]
    results = [pair for pair in results if "diverged" not in pair[1]]
    limit = report["cost_limit"]
    named = limit if isinstance(limit, dict) else {}
    can_fail = any(result["failure_rate"] for _, result in results)

    def row(condition: str, result: dict[str, Any]) -> dict[str, Any]:
        colour = "green" if result["within_limit"] else "red"
        return {
            "Condition": condition,
            "Seed": result["seed"],
            **verdict_cells(result),
            "Limit": Text(limit_verdict(result, limit), colour),
            "Return": f"{result['return']:,.1f}",
            "Cost": f"{result['cost']:,.2f}",
            **{f"Cost: {name}": f"{result['costs'][name]:,.2f}" for name in named},
            **({"Accidents": percent(result["failure_rate"])} if can_fail else {}),
        }

    rows = [row(*pair) for pair in results]
    limits = ", ".join(f"{name} {most:g}" for name, most in named.items()) or f"{limit:g}"
    play = " of deterministic play" * ("algo" in report)
    print_table(
        f"{title}\nMeans over {report['episodes']:,} episodes{play}; cost limit {limits}",
        list(rows[0]),
        [list(cells.values()) for cells in rows],
        right=[header for header in rows[0] if header not in ("Condition", "Limit")],
    )
    print(LEGEND + f" {SERVED}" * ("Served" in rows[0]))
    for seed in (result["seed"] for result in report["seeds"] if "diverged" in result):
        print(f"Seed {seed} diverged, and has no policy.")
