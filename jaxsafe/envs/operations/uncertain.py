"""What an operations problem gains from `scenarios=`, and what its controller needs of it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.core.env import Transition, box
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree, Scalar, as_float
from jaxsafe.envs.operations.base import MAX_STATE, OperationsEnv
from jaxsafe.envs.operations.planning import to_share
from jaxsafe.envs.scenarios import recorded, synthetic
from jaxsafe.envs.scenarios.columns import read_hours
from jaxsafe.envs.scenarios.series import Series, Table, observed, outlook_of
from jaxsafe.envs.scenarios.settings import read_settings
from jaxsafe.envs.scenarios.splits import SPLITS, Source, split_number
from jaxsafe.solver.job import Job

FORECAST = "{}_forecast"
# The controller plans at most this many steps, or action entries, unless it is shown more.
_MOST_STEPS, _MOST_DECISIONS = 48, 1_500
# Past the window, the instance's own series is scaled to what is in view, by at most this factor.
_MOST_RESCALING = 4


class Uncertain(OperationsEnv[Any, Any]):
    """Comes before a problem's environment among the bases of a class in its `scenarios.py`.

    That class writes `describe_series` and `read`, and those of the next methods that it needs.
    """

    #: Whether the problem's own `sample_scenario` draws something else than its series.
    keeps_own_draws: ClassVar[bool] = False
    #: With hourly data: by split, the hours with which its weeks begin.
    weeks_of: Mapping[str, np.ndarray] = {}
    _source: Source | None = None
    _spreads: Mapping[str, recorded.Spread] = {}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.series = {k: x for k, x in self.describe_series().items() if x.entries}

    def describe_series(self) -> dict[str, Series]:
        """Demand comes first."""
        raise NotImplementedError

    def own_series(self, params: Any) -> dict[str, Table]:
        """The mean episode, with any periods past its end that observations show."""
        return {name: getattr(params, str(one.field)) for name, one in self.series.items()}

    def ceilings(self, params: Any) -> dict[str, ArrayLike]:
        """By series, what some plan can still serve. Only stress, or a file, goes past it."""
        return {}

    def draw_start(self, key: PRNGKeyArray, params: Any, reach: Scalar) -> dict[str, Array]:
        """An episode's other draws, to a share `reach` of their usual ranges.

        Those that are named like a parameter replace it in `begin`.
        """
        return {}

    def read(self, belief: Any, obs: Array, params: Any) -> tuple[Any, dict[str, Table]]:
        """`belief` with all that `obs` shows of the state, and the windows of the series."""
        raise NotImplementedError

    def replan(self, job: Job) -> None:
        """As `optimum`, for a controller that plays only the first step."""
        self.optimum(job)

    def use_scenarios(self, scenarios: Any, split: str) -> dict[str, Any]:
        """For `make`. Returns settings that give the same scenarios without any file."""
        number, settings = split_number(split), read_settings(scenarios)
        if self.rules != "corrected":
            raise InputError(
                "Scenarios need the corrected rules. The published ones follow SafeOR-Gym, which "
                "has none, and hide from a policy some of what it needs to comply."
            )
        if hours := settings.period_hours:
            if self.step_name != OperationsEnv.step_name:
                unit = self.step_name.lower()
                raise InputError(f"scenarios: period_hours: this problem's step is one {unit}.")
            self.series = {k: dataclasses.replace(x, hours=hours) for k, x in self.series.items()}
        own = {k: np.asarray(x, float) for k, x in self._columns(self.default_params).items()}
        if (size := 2 * sum(x.size for x in own.values())) > MAX_STATE:
            raise InputError(f"A scenario would have {size:,} entries; the limit is {MAX_STATE:,}.")
        self._source = Source(number, as_float(settings.spread), {}, None)
        if not settings.has_data:
            return settings.stored()
        start, hourly, origins = read_hours(settings, self.series, own)
        found = recorded.tabulate(settings.file or "scenarios", start, hourly, self.series, own)
        self._spreads, self.weeks_of = found.spreads, dict(zip(SPLITS, found.firsts, strict=True))
        self._source = self._source.replace(tables=found.tables, weeks=found.weeks)
        windows = recorded.describe_windows(found.firsts, self._hours)
        return settings.stored(start, hourly, f"{'; '.join(origins)}. {windows}")

    @property
    def _hours(self) -> int:
        """Of a file, in an episode."""
        return max(one.played * one.hours for one in self.series.values())

    @property
    def default_params(self) -> Any:
        return super().default_params.replace(scenarios=self._source)

    def _columns(self, params: Any) -> dict[str, Array]:
        own = self.own_series(params)
        return {name: as_float(own[name]).reshape(-1, x.entries) for name, x in self.series.items()}

    def is_random(self, params: Any) -> bool:
        return params.scenarios is not None or super().is_random(params)

    def sample_scenario(self, key: PRNGKeyArray, params: Any) -> dict[str, Array]:
        if (source := params.scenarios) is None:
            return super().sample_scenario(key, params)
        if source.tables.keys() != self._spreads.keys():
            raise InputError("These params have other scenarios than make gave this environment.")
        # With the same key, each split still has episodes of its own.
        key = jax.random.fold_in(draws.side_key(key, 0), source.split)
        (own_key, start_key), (day_key, _), *keys = jax.random.split(key, (2 + len(self.series), 2))
        usual = super().sample_scenario(own_key, params) if self.keeps_own_draws else {}
        scenario = usual | self.draw_start(start_key, params, jnp.minimum(source.spread, 1))
        if source.tables:
            day = recorded.first_day(day_key, source, self._hours)
        ceilings = self.ceilings(params)
        for (name, own), two_keys in zip(self._columns(params).items(), keys, strict=True):
            series = self.series[name]
            most = jnp.maximum(own, ceilings.get(name, jnp.inf))
            pair = synthetic.vary(series, two_keys, source, own, most)
            if (spread := self._spreads.get(name)) is not None:
                table, is_given = source.tables[name], spread.column[None] >= 0
                real = recorded.window(series, two_keys[1], source, table, spread, day, own)
                mixed = jax.tree.map(lambda x, y, mask=is_given: jnp.where(mask, x, y), real, pair)
                pair = real if is_given.all() else mixed
            scenario[name], scenario[FORECAST.format(name)] = map(series.as_table, pair)
        return scenario

    def begin(self, scenario: Mapping[str, Array], params: Any) -> Any:
        if params.scenarios is None:
            return super().begin(scenario, params)
        starts = {k: x for k, x in scenario.items() if k in vars(params) and k not in self.series}
        outlook = {
            name: outlook_of(series, scenario[name], scenario[FORECAST.format(name)])
            for name, series in self.series.items()
        }
        state = super().begin(scenario, dataclasses.replace(params, **starts))
        return state.replace(outlook=outlook)

    def transition(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Transition:
        step = super().transition(key, state, action, self.realised(params, state))
        if state.outlook is None:
            return step
        outlook = {
            name: observed(series, state.outlook[name], step.state.time // series.steps)
            for name, series in self.series.items()
        }
        return step._replace(state=step.state.replace(outlook=outlook))

    def watched(self, obs: Array, state: Any) -> PyTree:
        return super().watched(obs, state.replace(outlook=None))

    def observation_space(self, params: Any) -> spaces.Box:
        """A series may pass the extremes of the instance's own."""
        space = super().observation_space(params)
        if params.scenarios is None:
            return space
        is_series, is_price = (
            np.array([name.startswith(prefixes) for name in self.observation_names])
            for prefixes in (tuple(f"{name}_" for name in self.series), "price_")
        )
        high = jnp.where(is_series & ((space.low >= 0) | is_price), jnp.inf, space.high)
        return box(jnp.where(is_price, -jnp.inf, space.low), high)

    @property
    def lookahead(self) -> int:
        """The steps that the controller plans by default."""
        shown = max(one.window * one.steps for one in self.series.values())
        return min(max(_MOST_DECISIONS // len(self.action_names), shown), _MOST_STEPS, self.horizon)

    def expected(
        self, params: Any, own: Mapping[str, Any], windows: Mapping[str, Any], time: int, steps: int
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """The parameters and scenario of the next `steps` from `time`, in NumPy.

        Each series is its window, and after that the instance's `own`, scaled to the window.
        """
        tables = {}
        for name, series in self.series.items():
            first, last = time // series.steps, (time + steps - 1) // series.steps
            usual = own[name][first : last + 1]
            seen = windows[name][: len(usual)] if name in windows else usual[:0]
            seen = seen if series.can_be_negative else np.maximum(seen, 0)
            before = usual[: len(seen)].sum(axis=0)
            ratio = np.where(before == 0, 1, to_share(seen.sum(axis=0), before))
            later = usual[len(seen) :] * ratio.clip(1 / _MOST_RESCALING, _MOST_RESCALING)
            tables[name] = np.concatenate([seen, later])
        fields = {str(x.field): tables[name] for name, x in self.series.items() if x.field}
        return dataclasses.replace(params, **fields), tables
