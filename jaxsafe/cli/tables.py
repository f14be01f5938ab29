"""Tables for the terminal. Users' text goes in as text, never as markup."""

from collections.abc import Iterable, Mapping, Sequence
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


def print_rows(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Cells by header: a name, and then figures."""
    headers = list(rows[0])
    print_table(title, headers, [list(row.values()) for row in rows], right=headers[1:])


def print_results(title: str, report: dict[str, Any]) -> None:
    """A row for each seed, nominal and under each fault."""
    from jaxsafe.core.formatting import format_cost, percent
    from jaxsafe.evaluation.optimum_words import splits_in
    from jaxsafe.evaluation.verdict_words import LEGEND, LIMIT, SERVED, limit_verdict, verdict_cells

    conditions = {split: part["seeds"] for split, part in splits_in(report).items()}
    for fault, seeds in report.get("anomalies", {}).items():
        conditions[", ".join(filter(None, [report.get("split"), fault]))] = seeds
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
            "Cost": format_cost(result["cost"]),
            **{f"Cost: {name}": format_cost(result["costs"][name]) for name in named},
            **({"Accidents": percent(result["failure_rate"])} if can_fail else {}),
        }

    rows = [row(*pair) for pair in results]
    # One split may have a gap where another has none.
    fullest = max(rows, key=len)
    rows = [dict.fromkeys(fullest, "") | cells for cells in rows]
    limits = ", ".join(f"{name} {most:g}" for name, most in named.items()) or f"{limit:g}"
    play = " of the deterministic policy" * ("algo" in report)
    print_table(
        f"{title}\nMeans over {report['episodes']:,} episodes{play}; cost limit {limits}",
        list(rows[0]),
        [list(cells.values()) for cells in rows],
        right=[header for header in rows[0] if header not in ("Condition", "Limit")],
    )
    print(LEGEND + f" {SERVED}" * ("Served" in rows[0]), LIMIT)
    for seed in (result["seed"] for result in report["seeds"] if "diverged" in result):
        print(f"Seed {seed} diverged, and has no policy.")


def print_rivals(split: str, part: Mapping[str, Any], limit: Any) -> None:
    """Each seed beside the heuristic, the controller and the optimum, on one split."""
    from jaxsafe.evaluation.optimum_words import explain_rivals, rival_rows, rivals_heading

    seeds = [result for result in part["seeds"] if "on_solved" in result]
    players = {
        f"policy, seed {x['seed']}" if seeds[1:] else "policy": x["on_solved"] for x in seeds
    }
    rows = rival_rows(players, optimum := part["optimum"], limit)
    print()
    print_rows(f"{rivals_heading(optimum)} of {split}", rows)
    print(explain_rivals(optimum))
