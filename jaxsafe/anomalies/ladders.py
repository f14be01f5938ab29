"""Each kind of sensor fault at a range of strengths, from slight to severe."""

from typing import Any, NamedTuple

import numpy as np

from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.standard import STANDARD, check_kind, standard_fault
from jaxsafe.core.errors import whole_number

RUNGS = 8
MAX_RUNGS = 256


class Ladder(NamedTuple):
    """Strengths lie from `least` to `most` away from `sound`, in equal ratios."""

    least: float
    most: float
    #: The strength in words.
    words: str
    #: Whether they lie on both sides. Reading too high and too low do different harm.
    signed: bool = False
    sound: float = 0.0


LADDERS = {
    "noise": Ladder(1 / 32, 4, "of {} spreads"),
    "correlated_noise": Ladder(1 / 32, 4, "of {} spreads"),
    "quantisation": Ladder(1 / 32, 4, "in steps of {} spreads"),
    "bias": Ladder(1 / 9, 3, "of {} spreads", signed=True),
    "drift": Ladder(1 / 3, 9, "of {} spreads an episode", signed=True),
    "calibration": Ladder(0.9 / 27, 0.9, "with a gain of {}", signed=True, sound=1),
    "dropout": Ladder(1 / 128, 1, "with a probability of {}"),
    "delay": Ladder(1, 32, "of {} steps"),
}


def strengths(kind: str, rungs: int = RUNGS) -> list[float | None]:
    """In rising order, and in spreads where a kind has a unit. [None] stands for its usual one."""
    check_kind(kind)
    rungs = whole_number("The number of strengths", rungs, most=MAX_RUNGS)
    if (ladder := LADDERS.get(kind)) is None:
        return [None]
    below = rungs // 2 if ladder.signed else 0
    sizes = [
        sign * float(f"{size:.2g}")
        for sign, count in ((-1, below), (1, rungs - below))
        for size in np.geomspace(ladder.most, ladder.least, count)
    ]
    return [*sorted({round(ladder.sound + size, 0 if kind == "delay" else 6) for size in sizes})]


def severity(kind: str, strength: float | None) -> float:
    """How far a strength lies from no fault at all."""
    return 0.0 if strength is None else round(abs(strength - LADDERS[kind].sound), 9)


def in_words(kind: str, strength: float | None) -> str:
    return kind if strength is None else f"{kind} {LADDERS[kind].words.format(f'{strength:g}')}"


def graded_fault(
    kind: str, strength: float | None, spread: Any, episode_length: int, **where: Any
) -> Anomaly:
    """`standard_fault` at one of `strengths`."""
    amount = {"spreads" if STANDARD[kind].unit else "strength": strength}
    return standard_fault(kind, spread, episode_length, **amount, **where)
