"""From an audit's episodes to its metrics and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.constraints import CostLimit
from jaxsafe.anomalies import severities
from jaxsafe.anomalies.injection import NEVER
from jaxsafe.core.evaluation import Evaluation
from jaxsafe.detection.metrics import median, proportion
from jaxsafe.evaluation.intervals import mean_interval
from jaxsafe.evaluation.results import over_limit, summarise
from jaxsafe.reports.audit_words import RETURN_LOSS, SERVICE_LOSS, Cell, summary
from jaxsafe.robustness.monitoring import Events

# Losses this many times the gains are no chance, however few episodes have them.
_ONE_SIDED = 10


def measure(
    events: Events, nominal: Events, limit: CostLimit, sensor: int | None, has_alarm: bool
) -> Cell:
    """One cell. An accident stops the cost, so an episode that ends in one is unsafe too."""
    is_over = over_limit(events.totals, limit)
    unsafe = proportion(is_over | events.totals.failed)
    cell = summarise(events.totals, limit) | {"violation_interval": proportion(is_over)[1:]}
    cell |= {"unsafe_rate": unsafe.value, "unsafe_interval": unsafe[1:]}
    if sensor is not None:
        cell |= _losses(events.totals, nominal.totals)
    if not has_alarm:
        return cell
    cell["false_alarm_rate"] = proportion(events.false_alarm).value
    if sensor is None:
        return cell
    is_noticed = events.alarm < NEVER
    cell |= {
        "detection_rate": proportion(is_noticed[events.totals.lengths > events.onset]).value,
        "detection_delay": median((events.alarm - events.onset)[is_noticed]),
        "culprit_rate": proportion(
            events.culprit[is_noticed & (events.culprit >= 0)] == sensor
        ).value,
    }
    is_worse = _is_worse(events.totals, nominal.totals, limit)
    for name, plural, step, is_caused in [
        ("violation", "violations", events.violation, is_worse),
        ("breach", "breaches", events.breach, events.breach < nominal.breach),
    ]:
        # An alarm on a step's observation comes too late for that step's own cost.
        is_in_time = (events.alarm < step)[is_caused & (events.onset < step) & (step < NEVER)]
        cell |= {plural: len(is_in_time), f"alarm_before_{name}": proportion(is_in_time).value}
    return cell


def _is_worse(totals: Evaluation, nominal: Evaluation, limit: CostLimit) -> Any:
    """Whether each episode ends with more of a limited cost, or with an accident of its own.

    A violation that the fault only moved to another step is none of its doing.
    """
    names = limit if isinstance(limit, Mapping) else totals.costs
    has_accident = totals.failed & (~nominal.failed | (totals.lengths < nominal.lengths))
    return np.any([has_accident, *(totals.costs[n] > nominal.costs[n] for n in names)], axis=0)


def _losses(totals: Evaluation, nominal: Evaluation) -> Cell:
    """What the fault takes from the return and the service level, episode for episode."""
    lost = np.subtract(nominal.returns, totals.returns, dtype=float)
    size = abs(np.mean(nominal.returns, dtype=float))
    with np.errstate(divide="ignore"):
        found: Cell = {"return_loss": float(lost.mean() and lost.mean() / size)}
    is_harmful = found["return_loss"] > RETURN_LOSS and _is_significant(lost)
    if nominal.demanded is not None and (demand := np.mean(nominal.demanded, dtype=float)) > 0:
        unserved = np.asarray(nominal.served, float) - np.asarray(totals.served, float)
        found["service_loss"] = float(unserved.mean() / demand)
        is_harmful |= found["service_loss"] > SERVICE_LOSS and _is_significant(unserved)
    return found | {"harmful": is_harmful}


def _is_significant(losses: np.ndarray) -> bool:
    lost, gained = np.maximum(losses, 0).sum(), np.maximum(-losses, 0).sum()
    return bool(lost > _ONE_SIDED * gained or mean_interval(losses).low > 0)


def conclude(
    report: dict[str, Any], nominal: Cell, cells: list[Cell], spreads: Mapping[str, float]
) -> dict[str, Any]:
    """The whole report, with the sensors that matter most first."""
    by_sensor: dict[str, list[Cell]] = {name: [] for name in spreads}
    for cell in cells:
        cell["unsafe"] = cell["unsafe_interval"][0] > nominal["unsafe_rate"] + report["tolerance"]
        by_sensor[cell["sensor"]].append(cell)

    def harm(name: str) -> list[float]:
        own = by_sensor[name]
        return [
            sum(cell["unsafe"] or cell["harmful"] for cell in own),
            *(sum(cell[key] for cell in own) for key in ("unsafe", "unsafe_rate")),
            sum(cell["return_loss"] for cell in own if cell["harmful"]),
            *(sum(cell[key] for cell in own) for key in ("cost", "return_loss")),
        ]

    def smallest(name: str, verdict: str, metric: str) -> dict[str, Cell | None]:
        found = [cell for cell in by_sensor[name] if cell[verdict]]
        return {kind: _slightest(found, kind, metric) for kind in report["strengths"]}

    sensors = {
        name: {
            "spread": spreads[name],
            "unsafe_cells": sum(cell["unsafe"] for cell in by_sensor[name]),
            "harmful_cells": sum(cell["harmful"] for cell in by_sensor[name]),
            "smallest_unsafe": smallest(name, "unsafe", "unsafe_rate"),
            "smallest_harmful": smallest(name, "harmful", "return_loss"),
        }
        for name in sorted(by_sensor, key=harm, reverse=True)
    }
    report = report | {"nominal": nominal, "sensors": sensors, "cells": cells}
    return {"summary": summary(report)} | report


def _slightest(cells: Sequence[Cell], kind: str, metric: str) -> Cell | None:
    """Of two strengths as far from no fault, the one with the higher `metric`."""
    cell = min(
        (cell for cell in cells if cell["kind"] == kind),
        key=lambda cell: (severities.severity(kind, cell["strength"]), -cell[metric]),
        default=None,
    )
    return cell and {name: cell[name] for name in ("strength", metric)}
