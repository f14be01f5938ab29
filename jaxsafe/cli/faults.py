"""The options that describe faults and their detection."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any

import typer

from jaxsafe.cli.options import flag, given, parse_pairs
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
    typer.Option(metavar="X", help="The fault's size, in standard deviations of each sensor."),
]
FalseAlarmRate = Annotated[
    float | None,
    typer.Option(metavar="P", help="The share of nominal episodes with an alarm; by default 0.05."),
]
SensorNoise = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="Background noise on all sensors, in standard deviations. By default 0.01 where all "
        "nominal episodes are the same, and else 0.",
    ),
]
DETECTORS = (
    "innovations, riqn, gaussian, window, knn, linear, step_change, one that --import registers, "
    "or FILE.py:NAME"
)
Level = Annotated[
    str | None,
    flag("--level", "L", "easy, medium or hard: the benchmark's graded anomalies, on its tasks."),
]


@dataclass(frozen=True)
class Detectors:
    detectors: Annotated[
        list[str] | None,
        flag("--detector", "NAME", f"{DETECTORS}. By default all. May be repeated."),
    ] = None
    settings: Annotated[
        list[str] | None,
        flag("--set", "DETECTOR.NAME=VALUE", "A setting, such as riqn.horizon=10."),
    ] = None

    def parse(self, usual: Iterable[str] = ()) -> dict[str, dict[str, Any]] | None:
        """The settings by detector, or None if no option was given."""
        from jaxsafe import detection

        names = detector_names(self.detectors or [])
        chosen: dict[str, Any] = {name: {} for name in names or usual or detection.DETECTORS}
        for path, value in parse_pairs("--set", self.settings or []).items():
            name, dot, setting = path.partition(".")
            if not dot or name not in chosen:
                raise InputError(f"--set {path}: begin with one of {', '.join(chosen)} and a dot.")
            chosen[name][setting] = value
        return chosen if names or self.settings else None


@dataclass(frozen=True)
class Fault:
    sensors: Sensors = None
    onset: Onset = None
    strength: Strength = None
    spreads: Spreads = None

    def parse(self) -> dict[str, Any]:
        """The options that were given, as keywords of `anomalies.standard_fault`."""
        parsers: dict[str, Any] = {"sensors": _parse_sensors, "onset": _parse_onset}
        return {name: parsers.get(name, float)(x) for name, x in given(**vars(self)).items()}

    def parse_for(self, kinds: object) -> dict[str, Any]:
        """For a command that has no fault by default."""
        if (fault := self.parse()) and not kinds:
            option = next(iter(fault))
            raise InputError(f"--{option} describes a fault. Name its kind with --anomaly.")
        return fault


def detector_names(texts: list[str]) -> list[str]:
    """FILE.py:NAME is loaded and registered as NAME, or as NAME-2 and so on if that is taken."""
    from jaxsafe import detection
    from jaxsafe.evaluation.user_code import load_object, names_object

    names = {text: text for text in texts}
    for text in filter(names_object, names):
        kind, name = load_object(text, "--detector"), text.rpartition(":")[2]
        taken = {x.lower() for x in (*detection.DETECTORS, "none")}
        choices = (f"{name}-{number}" if number > 1 else name for number in count(1))
        names[text] = next(choice for choice in choices if choice.lower() not in taken)
        is_kind = isinstance(kind, type) and issubclass(kind, detection.Detector)
        detection.register(names[text], kind if is_kind else detection.host_detector(kind))
    return list(names.values())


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
