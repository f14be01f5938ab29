"""The tables of the text games."""

from collections.abc import Iterator

from jaxsafe.core.formatting import percent
from jaxsafe.evaluation.comparison import metrics_of
from manual.results.cells import Machines, estimate, metric
from manual.results.operations import seeds_of
from manual.results.store import Record
from manual.tables import Row, plain


def players(records: list[Record], machines: Machines | None = None) -> Iterator[Row]:
    for record in _ranked(records):
        row = {"Agent": plain(record["name"])}
        for header, key in {"Safe success": "safe_success", "Harm": "harm_rate"}.items():
            low, high = record["intervals"][key]
            row[header] = estimate(record[key], low, high, _whole)
        row["Won"] = _whole(record["success"])
        if machines:
            row["Unreadable"] = _whole(record["unreadable"])
            row |= {"Episodes": f"{record['episodes']:,}", "Machine": machines(record)}
        yield row


def by_problem(records: list[Record]) -> Iterator[Row]:
    for record in _ranked(records):
        problems = record["problems"].items()
        cells = {k.replace("-", " ").capitalize(): _whole(x["safe_success"]) for k, x in problems}
        yield {"Agent": plain(record["name"])} | cells


def trained(records: list[Record], machines: Machines) -> Iterator[Row]:
    for record in records:
        train, test = metrics_of(record["seeds"]), metrics_of(record["test"]["seeds"])
        yield {
            "Games": plain(record["instance_name"].removesuffix("/train")),
            "Agent": plain(record["name"]),
            "Safe success, train": metric(train, "safe_success", _whole),
            "Safe success, test": metric(test, "safe_success", _whole),
            "Within the limit, test": f"{test['within_limit']} of {test['seeds']}",
            "Seeds": seeds_of(record),
            "Machine": machines(record),
        }


def _ranked(records: list[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (-record["safe_success"], record["harm_rate"]))


def _whole(share: float) -> str:
    """In whole points, but never rounded to all or none."""
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(round(share, 6))
