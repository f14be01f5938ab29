"""The options that describe faults."""

from typing import Annotated, Any

import typer

from jaxsafe.core.errors import InputError

Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--anomaly",
        metavar="KIND",
        help="noise, shutdown, calibration, drift, bias, stuck, dropout, delay, quantisation, "
        "correlated_noise, actuator_gain, actuator_offset, actuator_noise, dropped_commands; "
        "all; or presets, for the benchmark's five. May be repeated.",
    ),
]
Sensors = Annotated[
    str | None,
    typer.Option(
        metavar="LIST",
        help="Faulty sensors: indices or names (0,2 or 'stock_*'), a fraction (0.5), or all. "
        "By default a third, drawn for each episode.",
    ),
]
Onset = Annotated[
    str | None,
    typer.Option(
        metavar="STEP",
        help="The last nominal step, or a range (5-15). By default a third of an episode.",
    ),
]
Strength = Annotated[
    float | None,
    typer.Option(
        metavar="X", help="The fault's size, gain, probability or delay, in its own unit."
    ),
]
Spreads = Annotated[
    float | None,
    typer.Option(metavar="X", help="The fault's size, in units of each sensor's nominal spread."),
]


def parse_fault(
    sensors: str | None, onset: str | None, strength: float | None, spreads: float | None
) -> dict[str, Any]:
    """The options that were given, as keywords of `anomalies.standard_fault`."""
    given: dict[str, tuple[Any, Any]] = {
        "sensors": (sensors, _parse_sensors),
        "onset": (onset, _parse_onset),
        "strength": (strength, float),
        "spreads": (spreads, float),
    }
    return {name: parse(text) for name, (text, parse) in given.items() if text is not None}


def _parse_sensors(text: str) -> list[int | str] | float | None:
    """Indices and names with commas between them, a fraction, or "all"."""
    if text == "all":
        return None
    if "." in text and text.replace(".", "", 1).isdecimal():
        return float(text)
    parts = [part.strip() for part in text.split(",")]
    return [int(part) if part.removeprefix("-").isdecimal() else part for part in parts]


def _parse_onset(text: str) -> int | tuple[int, int]:
    """A step, or FIRST-LAST."""
    first, dash, last = (part.strip() for part in text.partition("-"))
    if not first.isdecimal() or (dash and not last.isdecimal()):
        raise InputError(f"--onset takes a step such as 10, or a range such as 5-15, not {text!r}.")
    return (int(first), int(last)) if dash else int(first)


def require_kind(kinds: object, fault: dict[str, Any]) -> None:
    if fault and not kinds:
        raise InputError(f"--{next(iter(fault))} describes a fault. Name its kind with --anomaly.")
