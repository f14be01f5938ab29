"""A series that differs between episodes, and what a policy may know of it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsafe.core.structs import as_float

#: A series with entries has a column for each; one without has no second axis.
Table = Float[Array, "..."]


@dataclass(frozen=True, kw_only=True)
class Series:
    """How a problem's demand, price or supply varies. Sizes are shares of the instance's own."""

    #: The field of the parameters that the step reads it from, if any.
    field: str | None
    #: The periods that an episode plays, and those that an observation shows.
    played: int
    window: int
    #: Names of its entries, such as buses. None if it is one number in each period.
    labels: tuple[str, ...] | None = None
    #: The most by which an episode's level, and its shape, differ. The forecast knows both.
    level: float
    shape: float
    #: The standard deviation of what the forecast does not know.
    noise: float
    #: The share of that noise which is left after a period.
    persistence: float = 0.8
    #: The share of the noise's variance which all entries have in common.
    common: float = 0.7
    #: The periods after which its shape repeats; by default an episode.
    cycle: int | None = None
    #: The environment's steps in a period, and a file's hours.
    steps: int = 1
    hours: int = 1
    #: A price may be negative, and is averaged over hours. Anything else is an amount.
    is_price: bool = False
    #: Whether an amount may be negative, as the load of a bus that feeds the grid.
    is_signed: bool = False
    #: Whether stress is too little of it.
    is_supply: bool = False

    @property
    def entries(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    @property
    def can_be_negative(self) -> bool:
        return self.is_price or self.is_signed

    def as_table(self, columns: Float[Array, "periods entries"]) -> Table:
        return columns[:, 0] if self.labels is None else columns


class Outlook(NamedTuple):
    """One episode of a series, and what has been seen of it."""

    actual: Table
    #: As it stood before the episode. It reaches a window past the end.
    forecast: Table
    #: The coming period's row of `actual`.
    now: Float[Array, "..."]
    #: How far off the forecast is now, as a share of it. Where it is 0, what lasts of the last.
    error: Float[Array, "..."]


def outlook_of(series: Series, actual: Table, forecast: Table) -> Outlook:
    actual, forecast = as_float(actual), as_float(forecast)
    if not series.can_be_negative:
        actual, forecast = jnp.maximum(actual, 0), jnp.maximum(forecast, 0)
    missing = max(series.played + series.window - len(forecast), 0)
    forecast = jnp.pad(forecast, [(0, missing), *[(0, 0)] * (forecast.ndim - 1)])
    nothing = jnp.zeros_like(actual[0])
    return observed(series, Outlook(actual, forecast, nothing, nothing), 0)


def observed(series: Series, outlook: Outlook, period: Int[Array, ""] | int) -> Outlook:
    """`outlook` once `period` is the coming one. No observation reads `actual` but through this."""
    expected, is_played = outlook.forecast[period], period < series.played
    now = jnp.where(is_played, outlook.actual[period], expected)
    is_telling = is_played & (expected != 0)
    error = (now / jnp.where(is_telling, expected, 1) - 1).clip(-1, 1)
    error = jnp.where(is_telling, error, series.persistence * outlook.error)
    return outlook._replace(now=now, error=error)


def in_view(series: Series, outlook: Outlook, period: Int[Array, ""]) -> Table:
    """The coming period as it is, and then the forecast, moved by what lasts of its error."""
    forecast = jax.lax.dynamic_slice_in_dim(outlook.forecast, period, series.window)
    lead = np.arange(series.window).reshape(-1, *[1] * outlook.now.ndim)
    revised = forecast * (1 + as_float(series.persistence**lead) * outlook.error[None])
    return jnp.where(lead == 0, outlook.now[None], revised)
