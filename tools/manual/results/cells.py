"""Estimates and machines, as a table's cells."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from jaxsafe.core.formatting import percent
from manual.tables import plain, table

#: An interval stays on one line of a narrow column.
_TO = "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}"


def gap(share: float) -> str:
    return f"{share:.1%}".replace("-0.0%", "0.0%")


def estimate(mean: float, low: float, high: float, form: Callable[[float], str] = percent) -> str:
    """The mean with its interval, if it has one."""
    if math.isnan(low):
        return form(mean)
    ends = (form(end).removesuffix("%") for end in (low, high))
    return f"{form(mean)} ({_TO.join(ends)})"


def metric(metrics: Mapping[str, Any], name: str, form: Callable[[float], str] = percent) -> str:
    """One of those that `metrics_of` gives."""
    return estimate(metrics[name], metrics[f"{name}_low"], metrics[f"{name}_high"], form)


class Machines:
    """Gives each combination of hardware and versions a letter."""

    def __init__(self) -> None:
        self._known: list[dict[str, str]] = []

    def __call__(self, record: Mapping[str, Any]) -> str:
        device, versions = record.get("device", "cpu"), record.get("versions", {})
        hardware = record["host"] if device == "cpu" else f"{device}, with {record['host']}"
        row = {"Hardware": plain(hardware)}
        for name in ("jaxsafe", "jax"):
            row[name] = plain(versions.get(name, "not recorded"))
        if row not in self._known:
            self._known.append(row)
        return _letter(self._known.index(row))

    def table(self) -> str:
        return table({"Machine": _letter(n)} | row for n, row in enumerate(self._known))


def _letter(number: int) -> str:
    return chr(ord("A") + number % 26) * (1 + number // 26)
