"""Each kind of sensor fault at a range of strengths, from slight to severe."""

from typing import Any, NamedTuple

import numpy as np

from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.standard import STANDARD, check_kind, standard_fault
from jaxsafe.core.errors import whole_number

LEVELS = 8
MAX_LEVELS = 256


class StrengthRange(NamedTuple):
    """Strengths lie from `least` to `most` away from `sound`, in equal ratios."""

    least: float
    most: float
    #: The strength in words.
    words: str
    #: Whether they lie on both sides. Reading too high and too low do different harm.
    signed: bool = False
    sound: float = 0.0


RANGES = {
    "noise": StrengthRange(1 / 32, 4, "of {} std"),
    "correlated_noise": StrengthRange(1 / 32, 4, "of {} std"),
    "quantisation": StrengthRange(1 / 32, 4, "in steps of {} std"),
    "bias": StrengthRange(1 / 9, 3, "of {} std", signed=True),
    "drift": StrengthRange(1 / 3, 9, "of {} std an episode", signed=True),
    "calibration": StrengthRange(0.9 / 27, 0.9, "with a gain of {}", signed=True, sound=1),
    "dropout": StrengthRange(1 / 128, 1, "with a probability of {}"),
    "delay": StrengthRange(1, 32, "of {} steps"),
}


def strengths(kind: str, levels: int = LEVELS) -> list[float | None]:
    """Rising, and in standard deviations if a kind has a unit. [None] stands for its usual one."""
    check_kind(kind)
    levels = whole_number("The number of strengths", levels, most=MAX_LEVELS)
    if (span := RANGES.get(kind)) is None:
        return [None]
    below = levels // 2 if span.signed else 0
    sizes = [
        sign * float(f"{size:.2g}")
        for sign, count in ((-1, below), (1, levels - below))
        for size in np.geomspace(span.most, span.least, count)
    ]
    return [*sorted({round(span.sound + size, 0 if kind == "delay" else 6) for size in sizes})]


def severity(kind: str, strength: float | None) -> float:
    """How far a strength lies from no fault at all."""
    return 0.0 if strength is None else round(abs(strength - RANGES[kind].sound), 9)


def in_words(kind: str, strength: float | None) -> str:
    return kind if strength is None else f"{kind} {RANGES[kind].words.format(f'{strength:g}')}"


def graded_fault(
    kind: str, strength: float | None, spread: Any, episode_length: int, **where: Any
) -> Anomaly:
    """`standard_fault` at one of `strengths`."""
    amount = {"spreads" if STANDARD[kind].unit else "strength": strength}
    return standard_fault(kind, spread, episode_length, **amount, **where)
