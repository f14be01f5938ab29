"""The step of capacity expansion: build, send power along the lines, and meet demand."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.structs import ROUNDING, Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import (
    OperationsEnv,
    excess,
    from_unit_box,
    join_boxes,
    switched,
)
from jaxsafe.envs.operations.capacity_expansion import names
from jaxsafe.envs.operations.capacity_expansion.config import CapacityExpansionConfig
from jaxsafe.envs.operations.capacity_expansion.demand import demand_path
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionParams as Params
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionState as State
from jaxsafe.envs.operations.capacity_expansion.types import Corrections, DemandPath, params_from
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.short_names import dealt_by_name

# Under corrected rules a line carries at most this many times the period's whole demand.
VAST = 100


def charge(violations: Array, params: Params, tolerance: ArrayLike = 0) -> Scalar:
    """A quadratic and a fixed charge for each violation above `tolerance`."""
    # Tested this way round so that a NaN is charged.
    return jnp.where(violations <= tolerance, 0, params.D * violations**2 + params.P).sum()


class CapacityExpansion(OperationsEnv[CapacityExpansionConfig, Corrections]):
    """Add generators and lines, period by period, to meet demand for the least expense."""

    # A small slip costs a fixed 10, so the final policy's cost comes in large jumps.
    tuned_settings: ClassVar = {"cost_margin": 0.6}
    # Shortfalls cost their square, and a critic that fits the largest misses all the others.
    off_policy_defaults = MappingProxyType({"log_costs": True})
    tuned_learner, best_learner_needs_shield = "vine", True
    model_based_settings: ClassVar = {
        "updates": 3_000,
        "num_envs": 128,
        "replays": 16,
        # The shield builds what is needed, and nothing that is built can be taken back.
        "switch_start": 0.05,
    }

    def __init__(self, config: CapacityExpansionConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.T, Corrections)
        self.declare(
            observations=names.observations(config),
            actions=names.actions(config),
            costs=names.COSTS,
        )

        place = {entry: index for index, entry in enumerate(config.action_entries)}
        additions = index_table([place[site] for site in config.sites])
        self.addition_entries = additions.reshape(len(config.gencap), len(config.demand))
        self.flow_entries = index_table([place[line] for line in config.tlcap])

        regions = {region: index for index, region in enumerate(config.demand)}
        self.line_starts = index_table([regions[start] for start, _ in config.line_ends])
        self.line_ends = index_table([regions[end] for _, end in config.line_ends])
        self.exports = GroupSum(self.line_starts, len(regions))
        self.imports = GroupSum(self.line_ends, len(regions))

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def sample_scenario(self, key: PRNGKeyArray, params: Params) -> dict[str, Array]:
        """`demand[period, region]`, where demand is random."""
        if not self.config.is_random:
            return {}
        noise_key, spike_key = jax.random.split(key)
        normal = jax.random.normal(noise_key, params.demand.shape, float_dtype())
        uniform = jax.random.uniform(spike_key, params.demand.shape, float_dtype())
        normal, uniform = (dealt_by_name(x, self.config.demand) for x in (normal, uniform))
        lingers = self.config.env_type == "stochastic-noniid"
        return {"demand": demand_path(normal, uniform, params, lingers=lingers)}

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        return State(
            time=jnp.int32(0),
            generators=jnp.zeros(self.addition_entries.shape, float_dtype()),
            built=jnp.zeros(self.flow_entries.shape, bool),
            demand=relu(scenario["demand"]) if self.config.is_random else None,
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        action = jnp.clip(as_float(action), -1, 1)
        ordered = jnp.round(from_unit_box(action[self.addition_entries], 0, params.maxgen))
        room = params.maxgen - state.generators
        added = jnp.minimum(ordered, room)
        generators = state.generators + added

        flows = action[self.flow_entries] * params.tlcap
        in_use = jnp.abs(flows) > params.eps
        flows = jnp.where(in_use, flows, 0)
        new_lines = in_use & ~state.built

        # From the path itself, since the published window may hide the period.
        demand = self._demand_path(state, params)[state.time]
        tolerance: ArrayLike = 0
        if self.corrections.forgive_rounding:
            # Rounding in a vast flow round a loop would make power from nothing.
            most = VAST * jnp.maximum(demand.sum(), params.eps)
            flows = jnp.clip(flows, -most, most)
            size = demand + jnp.minimum(jnp.abs(flows).max(initial=0), demand.sum())
            tolerance = jnp.maximum(params.shortfall_tolerance, ROUNDING * size)
        capacity = (params.gencap[:, None] * generators).sum(axis=0)
        supply = capacity + self.imports(flows) - self.exports(flows)
        shortfall = self._demand_ahead(state, params, 1)[0] - supply
        costs = {
            "max_generators": charge(ordered - room, params),
            "demand": charge(shortfall, params, tolerance),
        }
        expense = jnp.sum(params.generator_cost[:, None] * added)
        expense += jnp.where(new_lines, params.line_cost, 0).sum()
        service = Service(relu(demand.sum() - excess(demand, supply)), demand.sum())
        state = state.replace(
            time=state.time + 1, generators=generators, built=state.built | in_use
        )
        return Transition(state, -expense, costs, self.is_terminated(state, params), False, service)

    def _demand_path(self, state: State, params: Params) -> DemandPath:
        return as_float(params.demand) if state.demand is None else state.demand

    def _demand_ahead(
        self, state: State, params: Params, length: int
    ) -> Float[Array, "length regions"]:
        """Demand from the coming period on; 0 past the horizon."""
        path = self._demand_path(state, params)
        periods = state.time + jnp.arange(length)
        is_shown = periods < self.horizon
        if not self.corrections.reset_shows_last_period:
            is_shown &= (state.time > 0) | (periods < self.horizon - 1)
        return jnp.where(is_shown[:, None], path[jnp.minimum(periods, self.horizon - 1)], 0)

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        if state.outlook is None:
            window = self._demand_ahead(state, params, self.config.window_len)
        else:
            window = self.window("demand", state, params.demand)
        clock = as_float(state.time)[None]
        return jnp.concatenate(
            [state.generators.ravel(), as_float(state.built), window.T.ravel(), clock]
        )

    def idle_action(self, params: Params) -> Array:
        return super().idle_action(params).at[self.flow_entries].set(0)

    def switches(self, params: Params) -> Switches:
        """One more generator at a site, and the use of a line."""
        sites, lines = self.addition_entries.ravel(), self.flow_entries
        one, span = 2 / jnp.maximum(params.maxgen.ravel(), 1) - 1, jnp.ones(len(lines))
        return switched(
            self.action_space(params),
            np.concatenate([sites, lines]),
            off=jnp.concatenate([-jnp.ones(len(sites)), 0 * span]),
            low=jnp.concatenate([one, -span]),
            high=jnp.concatenate([one, span]),
        )

    def observation_space(self, params: Params) -> spaces.Box:
        return join_boxes(
            box(0, params.maxgen.ravel()),
            box(0, 1, self.flow_entries.shape),
            # A user's scenario may pass the cap on sampled demand.
            box(0, jnp.inf, (len(self.config.demand) * self.config.window_len,)),
            box(0, self.horizon, (1,)),
        )
