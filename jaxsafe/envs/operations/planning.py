"""What the programs of the operations problems share."""

from typing import Any

import numpy as np

from jaxsafe.core.errors import Unsolvable
from jaxsafe.envs.operations.base import OperationsEnv
from jaxsafe.solver import Job

#: Building a program takes about a minute and a gigabyte at this many steps times actions.
MAX_DECISIONS = 200_000
#: Published rules charge for rounding. Where an instance leaves no room for a margin, a plan may
#: cost this much.
ROUNDING_COST = 0.1


def prepare(env: OperationsEnv, job: Job, *weights: str) -> None:
    """Refuse too large an instance, or one whose cost `weights` leave a constraint free.

    Afterwards `job.params` holds the episode's own series.
    """
    if (decisions := job.horizon * len(env.action_names)) > MAX_DECISIONS:
        raise Unsolvable(
            f"A plan of this {env.name} instance has {decisions:,} entries; "
            f"solve takes up to {MAX_DECISIONS:,}."
        )
    for weight in weights:
        if not any(getattr(job.params, name) for name in weight.split(" or ")):
            raise Unsolvable(
                f"solve needs {weight} to be above 0: otherwise a constraint is free to break. "
                "Any positive weight gives the same optimum."
            )
    job.params = env.realised(job.params, job.state)
    # Some programs are relaxations, and an extreme instance can mislead the solver.
    job.strict = False
    job.rounding_cost = ROUNDING_COST * (env.rules == "published")


def to_share(value: Any, whole: Any) -> np.ndarray:
    """`value / whole`, and 0 where there is no whole."""
    return value / np.where(whole == 0, np.inf, whole)


def to_unit_box(value: Any, low: Any, high: Any) -> np.ndarray:
    """The action that `from_unit_box` maps to `value`; -1 where the range is a single point."""
    return 2 * to_share(value - low, np.subtract(high, low)) - 1
