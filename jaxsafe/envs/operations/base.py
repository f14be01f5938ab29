"""What every operations problem shares: a fixed horizon, named corrections, and size limits."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, ArrayLike, Bool, Float
from pydantic import Field

from jaxsafe.core.config import Config, PositiveCount, require
from jaxsafe.core.env import ConstrainedEnv, Switches, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.registry import Problem
from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Params, PyTree, State, as_float, entries, static
from jaxsafe.envs.scenarios.series import Outlook, Series, Table, in_view
from jaxsafe.envs.scenarios.splits import Source

MAX_HORIZON = 100_000
MAX_ITEMS = 10_000
MAX_OBSERVATION = 200_000
MAX_STATE = 5_000_000

C = TypeVar("C")
R = TypeVar("R")
Horizon = Annotated[PositiveCount, Field(le=MAX_HORIZON)]
ItemCount = Annotated[PositiveCount, Field(le=MAX_ITEMS)]

# Long horizons are trained in pieces, to bound the memory of a batch.
_LONGEST_ROLLOUT = 128
# A model-based learner plays whole episodes for each update, so its time grows with their length.
_LONGEST_EPISODE = 1_000

#: For off-policy learners, where the first costs are a thousand times the limit. While the critics
#: replay those they cannot tell a few violations from none, and the multiplier has only a few
#: hundred updates in which to rise.
STEEP_COSTS = {"replay_size": 20_000, "multiplier_start": 3, "multiplier_rate": 0.05}


def require_size(keys: str, what: str, size: int, limit: int = MAX_STATE) -> None:
    """Inside a validator, refuse an instance whose arrays would be too large."""
    require(size <= limit, keys, f"{what} would have {size:,} entries; the limit is {limit:,}")


def without_envelope(data: dict[str, Any], envelope: str = "env_init_cfgs") -> dict[str, Any]:
    """A file's keys, whether or not they are wrapped in SafeOR-Gym's envelope."""
    if envelope not in data:
        return data
    for key in data:
        require(key == envelope, key, f"stands beside {envelope}; move it inside")
    require(isinstance(data[envelope], Mapping), envelope, "must be an object, {...}")
    return dict(data[envelope])


def excess(value: ArrayLike, limit: ArrayLike) -> Float[Array, ""]:
    """The total amount by which `value` exceeds `limit`."""
    return jnp.maximum(jnp.subtract(value, limit), 0).sum()


def clamp(value: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip`, which would halve the gradient of a value that is exactly on a limit."""
    return jnp.where(value > high, high, jnp.where(value < low, low, value))


def from_unit_box(action: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Map [-1, 1] onto [low, high]. Values outside are not clipped."""
    return (action + 1) / 2 * jnp.subtract(high, low) + low


def join_boxes(*blocks: spaces.Box) -> spaces.Box:
    """The space of the blocks laid end to end."""
    return box(jnp.concatenate([b.low for b in blocks]), jnp.concatenate([b.high for b in blocks]))


def switched(space: spaces.Box, entries: ArrayLike, **values: ArrayLike) -> Switches:
    """A switch for each of `entries`, whose `off`, `low` and `high` default to the box's ends."""
    entries, (low, high) = np.asarray(entries, np.int32).ravel(), box_bounds(space)
    number = np.full(space.shape, -1)
    number[entries] = np.arange(len(entries))
    fields = {"off": low, "low": low, "high": high}
    return Switches(
        number, **fields | {name: fields[name].at[entries].set(x) for name, x in values.items()}
    )


def numpy_for(*arrays: Any) -> Any:
    """NumPy for the solver's arrays, where no JAX may run, and otherwise `jax.numpy`."""
    return np if all(isinstance(x, np.ndarray | np.generic) for x in arrays) else jnp


class OperationsState(State):
    #: The episode's series and their forecasts, under `scenarios=`.
    outlook: dict[str, Outlook] | None = None


class OperationsParams(Params):
    #: The horizon, for tools that read it here. It fixes shapes, so set it with `make`.
    max_steps_in_episode: int = static()
    #: Which episodes are drawn, under `scenarios=`.
    scenarios: Source | None = None

    def replace(self, **updates: Any) -> Self:
        if (
            updates.get("max_steps_in_episode", self.max_steps_in_episode)
            != self.max_steps_in_episode
        ):
            raise InputError(
                "The horizon fixes shapes. Set it in the config, or as a keyword of make."
            )
        changed = super().replace(**updates)
        for name in updates:
            old, new = (getattr(getattr(params, name), "shape", ()) for params in (self, changed))
            # A series may be padded past the horizon, and a short one would be read wrongly.
            if 0 < len(old) <= len(new) and new[-len(old) :] != old:
                raise InputError(f"params.{name} has shape {old}, not {new}. Set sizes with make.")
        return changed


class OperationsEnv(ConstrainedEnv, Generic[C, R]):
    """A planning problem. It terminates at its horizon and never truncates.

    Every random draw of an episode is made at its start, as a scenario.
    """

    step_name = "Period"
    #: Learner settings of this problem, over those that all operations problems share.
    tuned_settings: ClassVar[Mapping[str, Any]] = {}
    #: The learner that does best on it under corrected rules, and that one's settings.
    tuned_learner: ClassVar[str] = ""
    model_based_settings: ClassVar[Mapping[str, Any]] = {}
    #: What varies under `scenarios=`.
    series: Mapping[str, Series] = {}

    def __init__(self, config: C, rules: str, horizon: int, corrections: Callable[..., R]) -> None:
        self.config, self.rules = config, rules
        switches = len(inspect.signature(corrections).parameters)
        #: The problem's named corrections: all on under corrected rules, and else all off.
        self.corrections = corrections(*[rules == "corrected"] * switches)
        if rules == "corrected":
            self.best_learner = self.tuned_learner if horizon <= _LONGEST_EPISODE else ""
        else:
            self.shield_obstacle = (
                "A shield needs the corrected rules. The published ones follow SafeOR-Gym, which "
                "hides from a policy some of what it needs to comply."
            )
        self.model_based_defaults: dict[str, Any] = dict(self.model_based_settings)
        self.horizon = self.fixed_length = horizon
        rollout_steps = min(horizon, _LONGEST_ROLLOUT)
        # At three times this rate, late updates overshoot the narrow policy and lose its plan.
        self.training_defaults = {
            "gamma": 0.9,
            "learning_rate": 1e-3,
            "rollout_steps": rollout_steps,
            # A trust region is shared out among many action entries.
            "max_kl": 0.1,
            **self.tuned_settings,
        }

    def action_space(self, params: Any = None) -> spaces.Box:
        return box(-1, 1, (len(self.action_names),))

    def idle_action(self, params: Any) -> Array:
        return box_bounds(self.action_space(params))[0]

    def repair(self, obs: Array, action: Array, params: Any) -> Array:
        if self.shield_obstacle:
            raise InputError(self.shield_obstacle)
        obs, action, space = as_float(obs), as_float(action), self.action_space(params)
        wanted = (len(self.observation_names),), space.shape
        if (obs.shape, action.shape) != wanted:
            raise InputError(
                f"repair takes an observation and an action of the shapes {wanted}, not "
                f"{obs.shape, action.shape}. Use jax.vmap for a batch."
            )
        return materialised(self.safe_action(obs, clamp(action, *box_bounds(space)), params))

    def safe_action(self, obs: Array, action: Array, params: Any) -> Array:
        """`repair` for an action inside its box, from the problem's `shield.py`."""
        raise NotImplementedError

    def window(self, name: str, state: Any, table: Table) -> Table:
        """What a policy sees of a series from the coming period on. `table` is the instance's."""
        series = self.series[name]
        period = state.time // series.steps if series.steps > 1 else state.time
        if state.outlook is not None:
            return in_view(series, state.outlook[name], period)
        return jax.lax.dynamic_slice_in_dim(as_float(table), period, series.window)

    def realised(self, params: Any, state: Any) -> Any:
        if state.outlook is None:
            return params
        series = self.series.items()
        actual = {x.field: state.outlook[name].actual for name, x in series if x.field}
        return dataclasses.replace(params, **actual)

    def watched(self, obs: Array, state: Any) -> PyTree:
        """The state, if it is the smaller: an observation only adds forecasts from `params`."""
        return state if entries(state) < obs.size else obs

    def is_terminated(self, state: Any, params: Any) -> Bool[Array, ""]:
        return state.time >= self.horizon

    def is_truncated(self, state: Any, params: Any) -> Bool[Array, ""]:
        return jnp.bool_(False)


def problem(
    summary: str,
    config_model: type[Config],
    build: Callable[[Any, str], OperationsEnv],
    generator: Callable[[int | None, int], dict[str, Any]],
    bundled: str = "instance.json",
    select: Callable[[dict[str, Any]], dict[str, Any]] = without_envelope,
) -> Problem:
    """A problem's entry in the registry. Its `bundled` instance lies beside its config's module."""
    path = Path(inspect.getfile(config_model)).with_name(bundled)
    return Problem(summary, config_model, build, select, path, generator)
