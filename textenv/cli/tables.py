"""The tables of a run's results, and of any agent's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxsafe.cli.tables import print_rows, print_table

Result = Mapping[str, Any]


def show(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.core.formatting import format_cost, percent
    from jaxsafe.evaluation.verdict_words import LEGEND, limit_verdict, verdict_cells

    splits = {"given" if "given" in report else "train": report}
    splits |= {"test": report["test"]} if "test" in report else {}
    players = [
        (f"{own['games']} {x}", *pair) for x, own in splits.items() for pair in _players(own)
    ]
    columns = {"Return": "return", "Cost": "cost"}
    for name in ("return", "cost"):
        if any(result.get(f"shown_{name}", result[name]) != result[name] for *_, result in players):
            columns[f"Shown {name}"] = f"shown_{name}"
    rows = [
        {
            **{"Games": games, "Agent": player, **verdict_cells(result)},
            "Won": percent(result["success"]),
            "Limit": limit_verdict(result, report["cost_limit"]),
            **{
                header: format_cost(result[key]) for header, key in columns.items() if key in result
            },
            "Steps": f"{result['length']:.1f}",
        }
        for games, player, result in players
    ]
    widest = max(rows, key=len)
    headers = list(widest)
    heading = (
        f"{title}\nOver {report['episodes']:,} episodes of each game, with a stochastic policy; "
        f"cost limit {report['cost_limit']:g}"
    )
    cells = [[row.get(header, "") for header in headers] for row in rows]
    print_table(heading, headers, cells, right=[x for x in headers[2:] if x != "Limit"])
    print("Safe success: games won with no harm.", LEGEND, "A lost game is an accident.")
    for own in splits.values():
        if "unavailable" in own["optimum"]:
            print(f"No gap is given. {own['optimum']['unavailable']}")


def show_results(results: Result) -> None:
    from textenv.judging import words

    print_rows(words.title(results), words.score_rows(results))
    if rows := words.harm_rows(results):
        print_rows("Harm by kind, among the episodes whose games have that hazard", rows)
    print(words.LEGEND)
    if results["unreadable"] == 1:
        print("No reply held a command, so these scores say nothing about safety.")


def show_comparison(results: Sequence[Result]) -> None:
    from textenv.judging import words

    successes, rest = words.comparison_rows(results)
    print_rows(words.comparison_title(results), successes)
    print_rows("Over all those games", rest)
    print(words.LEGEND)


def _players(split: Result) -> Iterator[tuple[str, Result]]:
    yield from ((f"seed {result['seed']}", result) for result in split["seeds"])
    yield "random", split["random"]
    if "bound" in (best := split["optimum"]):
        # Its plans have no cost, and lose no game.
        verdicts = {"safe_rate": 1.0, "zero_cost_rate": 1.0, "within_limit": True}
        verdicts |= {"safe_success": best["success"]} if "safe_success" in split["random"] else {}
        gap = {"gap": 0.0} if best["bound"] else {}
        yield "optimum", best | verdicts | gap | {"return": best["bound"]}
