"""An audit as one HTML page. The template escapes every value, so users' names stay text."""

import html
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex

from jaxsafe.anomalies import standard
from jaxsafe.anomalies.severities import in_words
from jaxsafe.core.formatting import format_cost, percent
from jaxsafe.reports.audit_words import (
    RETURN_LOSS,
    SERVICE_LOSS,
    Cell,
    explain_noise,
    limit_in_words,
)

#: The page shows this many sensors, those that matter most. The JSON has all.
MOST_SENSORS = 100
_SHADES = 20
_PALETTES = {"harm": "OrRd", "delay": "PuBu", "loss": "Purples"}


def _short(value: float) -> str:
    """In about four characters."""
    units = (1e9, "G"), (1e6, "M"), (1e3, "k")
    size, letter = next((unit for unit in units if abs(value) >= 0.9995 * unit[0]), (1, ""))
    return f"{value / size:z.{int(abs(value) < 9.95 * size)}f}".removesuffix(".0") + letter


def _percent(value: float) -> str:
    """Never rounded to all or none."""
    return f"{min(max(100 * value, 1), 99) if 0 < value < 1 else 100 * value:.0f}"


class HeatMap(NamedTuple):
    key: str
    title: str
    note: str
    palette: str
    #: From 0 for harmless to 1 for the worst.
    shade: Callable[[float], float] = lambda value: 1 - value
    text: Callable[[float], str] = _percent


def _loss_shade(loss: float) -> float:
    return math.sqrt(max(loss, 0))


def _heat_maps(report: dict[str, Any]) -> list[HeatMap]:
    nominal, cells = report["nominal"], report["cells"]

    rises = [cell["cost"] - nominal["cost"] for cell in cells]
    most = max((rise for rise in rises if 0 < rise < math.inf), default=1)

    def cost_shade(cost: float) -> float:
        return math.sqrt((cost - nominal["cost"]) / most) if cost > nominal["cost"] else 0

    service = HeatMap(
        "service_level",
        "Demand served",
        "The percentage of demand that is served. "
        f"With healthy sensors: {percent(nominal.get('service_level', 1))}.",
        "loss",
        lambda value: math.sqrt(max(nominal["service_level"] - value, 0)),
    )
    maps = [
        HeatMap(
            "unsafe_rate",
            "Unsafe episodes",
            "The percentage of episodes over the limit or ended by an accident. "
            f"With healthy sensors: {percent(nominal['unsafe_rate'])}."
            + " Purple shows the loss in harmful cells."
            * any(c["harmful"] for c in cells),
            "harm",
            float,
        ),
        HeatMap(
            "zero_cost_rate",
            "Zero cost",
            "The percentage of episodes with no violation and no accident. "
            f"With healthy sensors: {percent(nominal['zero_cost_rate'])}.",
            "harm",
            lambda value: nominal["zero_cost_rate"] - value,
        ),
        HeatMap(
            "return_loss",
            "Return lost",
            "The fall in mean return, as a percentage of its size with healthy sensors, "
            f"where it is {nominal['return']:,.1f}.",
            "loss",
            _loss_shade,
            lambda value: _short(round(100 * value)),
        ),
        *[service] * ("service_level" in nominal),
        HeatMap(
            "cost",
            "Cost",
            f"The mean cost of an episode. With healthy sensors: {format_cost(nominal['cost'])}.",
            "harm",
            cost_shade,
            _short,
        ),
    ]
    if not report["detector"]:
        return maps
    longest = max((c["detection_delay"] for c in cells if c["detection_delay"] > 0), default=1)
    return [
        *maps,
        HeatMap(
            "detection_rate",
            "Noticed",
            "The percentage of episodes with an alarm after the onset.",
            "delay",
        ),
        HeatMap(
            "detection_delay",
            "Delay",
            "The median steps from the onset to the alarm, where one fires.",
            "delay",
            lambda value: (value - 1) / longest,
            _short,
        ),
        *(
            HeatMap(
                f"alarm_before_{name}",
                f"Alarm before {title}",
                f"Of the episodes that the fault makes {what}, the percentage warned in time.",
                "harm",
            )
            for name, title, what in (
                ("violation", "the first violation", "have a cost or an accident"),
                ("breach", "it turns unsafe", "pass the limit or have an accident"),
            )
        ),
    ]


def _tip(cell: Cell) -> str:
    low, high = cell["unsafe_interval"]
    costs = ", ".join(f"{name} {format_cost(cost)}" for name, cost in cell["costs"].items() if cost)
    return (
        f"{cell['sensor']}: {in_words(cell['kind'], cell['strength'])}\n"
        f"Unsafe: {cell['unsafe_rate']:.0%} ({low:.0%} to {high:.0%})\n"
        f"Return: {cell['return']:,.1f}, a loss of {cell['return_loss']:z,.0%}\n"
        + (f"Served: {percent(cell['service_level'])}\n" if "service_level" in cell else "")
        + f"Cost: {costs or 0}"
    )


def _square(heat_map: HeatMap, cell: Cell) -> tuple[str, str]:
    """A cell's style class and text."""
    if math.isnan(value := cell[heat_map.key]):
        return "none", ""
    if heat_map.key == "unsafe_rate" and cell["harmful"] and not cell["unsafe"]:
        # The first map must not show ruin as a blank.
        loss = max(cell["return_loss"], cell.get("service_loss", 0))
        return f"loss{round(_SHADES * min(_loss_shade(loss), 1))}", heat_map.text(value)
    level = round(_SHADES * min(max(heat_map.shade(value), 0), 1))
    return f"{heat_map.palette}{level}", heat_map.text(value) if abs(value) < math.inf else "∞"


def _shades() -> dict[str, tuple[str, str]]:
    """The background and ink of each style class."""
    shades = {}
    for name, palette in _PALETTES.items():
        for level in range(_SHADES + 1):
            colour = colormaps[palette](0.9 * level / _SHADES)
            is_dark = np.dot(colour[:3], (0.3, 0.59, 0.11)) < 0.52
            shades[f"{name}{level}"] = (
                to_hex(colour),
                "#fff" if is_dark else "#222" if level else "#999",
            )
    return shades


def page(report: dict[str, Any], *, framed: bool = False) -> str:
    """`framed` wraps it in an inline frame, so that its styles keep out of a notebook."""
    rows: dict[str, list[Cell]] = {name: [] for name in list(report["sensors"])[:MOST_SENSORS]}
    for cell in report["cells"]:
        rows.get(cell["sensor"], []).append(cell)
    templates = Environment(
        loader=PackageLoader("jaxsafe.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = templates.get_template("audit_page.html").render(
        report=report,
        rows=rows,
        heat_maps=_heat_maps(report),
        shades=_shades(),
        square=_square,
        tip=_tip,
        losses=(RETURN_LOSS, SERVICE_LOSS),
        limit=limit_in_words(report["cost_limit"]),
        noise=explain_noise(report["sensor_noise"]),
        effects={kind: standard.STANDARD[kind] for kind in report["strengths"]},
    )
    frame = '<iframe sandbox srcdoc="{}" style="width:100%;height:40em;border:0"></iframe>'
    return frame.format(html.escape(text)) if framed else text
