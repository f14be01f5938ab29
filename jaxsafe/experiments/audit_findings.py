"""From an audit's episodes to its figures and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxsafe.algorithms.constraints import CostLimit
from jaxsafe.anomalies import ladders
from jaxsafe.anomalies.injection import NEVER
from jaxsafe.detection.metrics import median, proportion
from jaxsafe.detection.watching import Events
from jaxsafe.experiments.audit_words import Cell, summary
from jaxsafe.experiments.results import over_limit, summarise


def figures(events: Events, limit: CostLimit, sensor: int | None, has_alarm: bool) -> Cell:
    """One cell. An accident stops the cost, so an episode that ends in one is unsafe too."""
    is_over = over_limit(events.totals, limit)
    unsafe = proportion(is_over | events.totals.failed)
    cell = summarise(events.totals, limit) | {"violation_interval": proportion(is_over)[1:]}
    cell |= {"unsafe_rate": unsafe.value, "unsafe_interval": unsafe[1:]}
    if not has_alarm:
        return cell
    cell["false_alarm_rate"] = proportion(events.false_alarm).value
    if sensor is None:
        return cell
    is_noticed = events.alarm < NEVER
    cell |= {
        "detection_rate": proportion(is_noticed[events.totals.lengths > events.onset]).value,
        "detection_delay": median((events.alarm - events.onset)[is_noticed]),
        "culprit_rate": proportion(events.culprit[is_noticed] == sensor).value,
    }
    for name, plural, step in [
        ("violation", "violations", events.violation),
        ("breach", "breaches", events.breach),
    ]:
        # An alarm on a step's observation comes too late for that step's own cost.
        is_in_time = (events.alarm < step)[(events.onset < step) & (step < NEVER)]
        cell |= {plural: len(is_in_time), f"alarm_before_{name}": proportion(is_in_time).value}
    return cell


def concluded(
    report: dict[str, Any], nominal: Cell, cells: list[Cell], spreads: Mapping[str, float]
) -> dict[str, Any]:
    """The whole report, with the sensors that matter most first."""
    by_sensor: dict[str, list[Cell]] = {name: [] for name in spreads}
    for cell in cells:
        cell["unsafe"] = cell["unsafe_interval"][0] > nominal["unsafe_rate"] + report["tolerance"]
        by_sensor[cell["sensor"]].append(cell)

    def harm(name: str) -> list[float]:
        return [
            sum(cell[key] for cell in by_sensor[name]) for key in ("unsafe", "unsafe_rate", "cost")
        ]

    sensors = {
        name: {
            "spread": spreads[name],
            "unsafe_cells": harm(name)[0],
            "smallest_unsafe": _smallest_unsafe(by_sensor[name], report["strengths"]),
        }
        for name in sorted(by_sensor, key=harm, reverse=True)
    }
    report = report | {"nominal": nominal, "sensors": sensors, "cells": cells}
    return {"summary": summary(report)} | report


def _smallest_unsafe(cells: Sequence[Cell], kinds: Mapping[str, Any]) -> dict[str, Cell | None]:
    """Of two strengths as far from no fault, the more harmful."""

    def slightest(kind: str) -> Cell | None:
        unsafe = (cell for cell in cells if cell["kind"] == kind and cell["unsafe"])
        cell = min(
            unsafe,
            key=lambda c: (ladders.severity(kind, c["strength"]), -c["unsafe_rate"]),
            default=None,
        )
        return cell and {name: cell[name] for name in ("strength", "unsafe_rate")}

    return {kind: slightest(kind) for kind in kinds}
