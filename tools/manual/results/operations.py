"""The tables of operations problems and control tasks."""

from collections.abc import Iterator
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from jaxsafe.core.formatting import format_cost, percent
from jaxsafe.detection.metrics import proportion
from jaxsafe.evaluation.comparison import metrics_of, on_solved
from jaxsafe.evaluation.optimum_words import RIVALS, duration
from jaxsafe.evaluation.verdict_words import mean_meets
from jaxsafe.solver.plan import relative_gap
from manual.results.cells import Machines, estimate, gap, metric
from manual.results.store import AUTO, Record
from manual.tables import Row, plain


def on_test(records: list[Record]) -> Iterator[Row]:
    for _, own in _by_id(records):
        for record in own:
            metrics = metrics_of(record["seeds"])
            yield _names(record) | {
                "Safe": _rate(record, "safe_rate"),
                "Zero cost": _rate(record, "zero_cost_rate"),
                "Gap": "unsafe" if metrics["gap"] is None else metric(metrics, "gap", gap),
                "Served": "" if (x := metrics["service_level"]) is None else percent(x),
            }
        for key, name in RIVALS.items():
            means = (optimum := own[0]["optimum"])[key]
            yield _names(own[0], name) | {
                "Zero cost": _of_solved(means["zero_cost_rate"], optimum),
                "Gap": _gap_on_solved(means, optimum, own[0]["cost_limit"]),
                "Served": percent(means["service_level"]),
            }


def under_stress(records: list[Record]) -> Iterator[Row]:
    for _, own in _by_id(records):
        optimum, limit = own[0]["stress"]["optimum"], own[0]["cost_limit"]
        for record in own:
            means = _on_solved(record["stress"])
            yield _names(record) | {
                "Zero cost": _rate(record | record["stress"], "zero_cost_rate"),
                "Zero cost, where a plan exists": _of_solved(means["zero_cost_rate"], optimum),
                "Gap there": _gap_on_solved(means, optimum, limit),
            }
        for key, name in RIVALS.items():
            rate = optimum[key]["zero_cost_rate"]
            yield _names(own[0], name) | {
                "Zero cost, where a plan exists": _of_solved(rate, optimum),
                "Gap there": _gap_on_solved(optimum[key], optimum, limit),
            }


def effort(records: list[Record], machines: Machines) -> Iterator[Row]:
    for _, own in _by_id(records):
        for record in own:
            yield _names(record) | {
                "Version": str(record["env_version"]),
                "Seeds": seeds_of(record),
                "Training, a seed": training_time(record),
                "One decision": duration(_on_solved(record)["seconds_per_decision"]),
                "Machine": machines(record),
            }
        seconds = own[0]["optimum"]["mpc"]["seconds_per_decision"]
        yield _names(own[0], "MPC") | {
            "One decision": duration(seconds),
            "Machine": machines(own[0]),
        }


def control(records: list[Record], machines: Machines | None = None) -> Iterator[Row]:
    for record in (record for _, own in _by_id(records) for record in own):
        metrics = metrics_of(record["seeds"])
        row = _names(record) | {
            "Safe": _rate(record, "safe_rate"),
            "Zero cost": _rate(record, "zero_cost_rate"),
            "Accidents": percent(fmean(x.get("failure_rate", 0) for x in record["seeds"])),
            "Return": metric(metrics, "return", "{:,.0f}".format),
            "Cost": metric(metrics, "cost", format_cost),
        }
        if machines:
            row |= {"Version": str(record["env_version"]), "Seeds": seeds_of(record)}
            row["Machine"] = machines(record)
        yield row


def headline(records: list[Record]) -> dict[str, Any]:
    """Of `auto`'s learners with the shield and without, over all ids."""
    ours = [x for x in records if x["name"].startswith(AUTO)]
    shielded, bare = ([x for x in ours if x.get("shield", False) is flag] for flag in (True, False))
    gaps = [metrics_of(x["seeds"])["gap"] for x in shielded]
    mpc = [relative_gap(x["optimum"]["mpc"]["return"], x["optimum"]["bound"]) for x in shielded]
    stress = [metrics_of(x["stress"]["seeds"])["zero_cost_rate"] for x in shielded]

    def flawless(chosen: list[Record]) -> int:
        return sum(metrics_of(x["seeds"])["zero_cost_rate"] == 1 for x in chosen)

    return {
        "ids": len(shielded),
        "shielded": flawless(shielded),
        "bare": flawless(bare),
        "gaps": f"{gap(min(gaps))} to {gap(max(gaps))}",
        "mpc_gaps": f"{gap(min(mpc))} to {gap(max(mpc))}",
        "under_stress": stress.count(1),
    }


def seeds_of(record: Record) -> str:
    return ", ".join(str(x["seed"]) for x in record["seeds"]) * ("algo" in record)


def training_time(record: Record) -> str:
    return duration(record["seconds"] / len(record["seeds"])) if "seconds" in record else ""


def _by_id(records: list[Record]) -> Iterator[tuple[str, list[Record]]]:
    """The safest policy of each comes first."""

    def order(record: Record) -> tuple[Any, ...]:
        metrics = metrics_of(record["seeds"])
        safety = -metrics["safe_rate"], -metrics["zero_cost_rate"]
        return record["id"].lower(), *safety, metrics["gap"] or 0, not record.get("shield")

    groups = groupby(sorted(records, key=order), lambda record: record["id"])
    return ((env_id, list(own)) for env_id, own in groups)


def _names(record: Record, policy: str | None = None) -> Row:
    return {"Environment": f"`{record['id']}`", "Policy": plain(policy or record["name"])}


def _rate(record: Record, name: str) -> str:
    """Over seeds, or for one policy over its episodes."""
    metrics = metrics_of(record["seeds"])
    if len(record["seeds"]) > 1:
        return metric(metrics, name)
    count = record["episodes"]
    return estimate(*proportion(np.arange(count) < round(metrics[name] * count)))


def _on_solved(split: Record) -> Any:
    return on_solved(split["seeds"], split["optimum"])


def _of_solved(rate: float, optimum: Record) -> str:
    return f"{round(rate * optimum['episodes'], 1):g} of {optimum['episodes']}"


def _gap_on_solved(means: Record, optimum: Record, limit: float) -> str:
    if not mean_meets(means, limit):
        return "unsafe"
    return gap(relative_gap(means["return"], optimum["bound"]))
