"""What an update reports, and how a user's dictionary of metrics becomes that."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsafe.algorithms.components.constraints import Limits, PerLimit
from jaxsafe.algorithms.components.experience import Episodes
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import as_float

Metrics = dict[str, Any]


class Report(NamedTuple):
    """What one update saw and did."""

    episodes: Episodes
    #: None for a user's learner, which lists any among its `losses`.
    multipliers: PerLimit | None
    losses: dict[str, Float[Array, ""]]
    finite_experience: Bool[Array, ""]
    finite_weights: Bool[Array, ""]


def episode_metrics(episodes: Episodes, limits: Limits) -> Metrics:
    """By the names of their columns in `progress.csv`."""
    means = {"return": episodes.returns, "cost": episodes.cost, "length": episodes.length}
    costs = {f"cost/{n}": episodes.limited_costs[..., i] for i, n in enumerate(limits.names or ())}
    return {"episodes": episodes.ended, **means, **costs}


def as_report(metrics: Any, limits: Limits, finite_weights: Array, source: str) -> Report:
    """A user's metrics, checked. `source` names the method that gave them."""
    costs = [f"cost/{name}" for name in limits.names or ()]
    if not isinstance(metrics, Mapping):
        raise InputError(f"{source} must give its metrics as a dict, not {type(metrics).__name__}.")
    if missing := [name for name in ("episodes", "return", "cost", *costs) if name not in metrics]:
        raise InputError(
            f"The metrics of {source} lack {', '.join(map(repr, missing))}: the number of episodes "
            "that ended in the update, and their means. self.collect gives them."
        )
    others = {name: _scalar(name, value, source) for name, value in metrics.items()}
    ended = jnp.nan_to_num(others.pop("episodes"))
    means = jnp.stack([others.pop(name) for name in ("return", "cost", *costs)])
    means, length = jnp.where(ended > 0, means, 0), others.pop("length", as_float(jnp.nan))
    episodes = Episodes(ended, length, means[0], means[1], means[2:] if costs else means[1:])
    return Report(episodes, None, others, jnp.isfinite(means).all(), finite_weights)


def _scalar(name: Any, value: Any, source: str) -> Float[Array, ""]:
    # A name heads a column, where a spreadsheet must not take it for a formula.
    if not isinstance(name, str) or not re.match(r"\w", name) or name in ("seed", "steps"):
        raise InputError(
            f"{source} cannot name a metric {name!r}. A name begins with a letter or a digit, "
            "and is not 'seed' or 'steps'."
        )
    is_array = isinstance(value, Array | np.ndarray | np.generic | int | float)
    if not is_array or np.ndim(value):
        found = f"has shape {np.shape(value)}" if is_array else f"is a {type(value).__name__}"
        raise InputError(f"The metric {name!r} of {source} must be one number, but {found}.")
    return as_float(value)
