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
    #: Whether stress is too little of it.
    is_supply: bool = False
    #: Whether it is 0 in most periods, which then say nothing of the forecast's error.
    is_sparse: bool = False

    @property
    def entries(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def as_table(self, columns: Float[Array, "periods entries"]) -> Table:
        return columns[:, 0] if self.labels is None else columns


class Outlook(NamedTuple):
    """One episode of a series."""

    actual: Table
    #: As it stood before the episode. It reaches a window past the end.
    forecast: Table
    #: Of a sparse series: in each period, what is left of the last error that was seen.
    error: Table | None


def _error(actual: Array, forecast: Array) -> Array:
    """How far off a forecast was, as a share of it."""
    is_known = forecast != 0
    return jnp.where(is_known, actual / jnp.where(is_known, forecast, 1) - 1, 0).clip(-1, 1)


def outlook_of(series: Series, actual: Table, forecast: Table) -> Outlook:
    actual, forecast, error = as_float(actual), as_float(forecast), None
    if not series.is_price:
        actual, forecast = jnp.maximum(actual, 0), jnp.maximum(forecast, 0)
    if series.is_sparse:
        issued, lag = forecast[: series.played], 1
        error, is_seen = _error(actual, issued), issued != 0
        while lag < series.played:
            error = jnp.where(is_seen, error, series.persistence**lag * delayed(error, lag))
            is_seen, lag = is_seen | delayed(is_seen, lag), 2 * lag
    missing = max(series.played + series.window - len(forecast), 0)
    return Outlook(actual, _padded(forecast, 0, missing), error)


def delayed(rows: Array, lag: int) -> Array:
    """Each period's row of `lag` periods before, and zeros before the start."""
    return _padded(rows[:-lag], lag, 0)


def _padded(rows: Array, before: int, after: int) -> Array:
    return jnp.pad(rows, [(before, after), *[(0, 0)] * (rows.ndim - 1)])


def in_view(series: Series, outlook: Outlook, period: Int[Array, ""]) -> Table:
    """The coming period as it is, and then the forecast, moved by what lasts of the present error.

    Of the actual series it reads nothing after `period`, so an observation cannot leak.
    """
    now = jnp.minimum(period, series.played - 1)
    actual, is_played = outlook.actual[now], period < series.played
    forecast = jax.lax.dynamic_slice_in_dim(outlook.forecast, period, series.window)
    error = _error(actual, outlook.forecast[now]) if outlook.error is None else outlook.error[now]
    lead = np.arange(series.window).reshape(-1, *[1] * actual.ndim)
    revised = forecast * (1 + as_float(series.persistence**lead) * error[None])
    return jnp.where((lead == 0) & is_played, actual[None], revised)
