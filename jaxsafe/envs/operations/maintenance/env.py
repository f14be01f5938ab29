"""The step of the maintenance problem: settle the day's bill and costs, then age the plant."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.structs import ROUNDING, Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import STEEP_COSTS, OperationsEnv, join_boxes, switched
from jaxsafe.envs.operations.maintenance import names
from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig
from jaxsafe.envs.operations.maintenance.types import Corrections, Flags, params_from
from jaxsafe.envs.operations.maintenance.types import MaintenanceParams as Params
from jaxsafe.envs.operations.maintenance.types import MaintenanceState as State

# A service entry above this is a request.
REQUEST_THRESHOLD = 0.5


class Maintenance(OperationsEnv[MaintenanceConfig, Corrections]):
    """Load and service a plant's compressors, day by day, to meet demand at least expense."""

    step_name = "Day"
    tuned_settings: ClassVar = {
        "steps": 6_000_000,
        "gamma": 0.7,
        "learning_rate": 3e-4,
        # Demand must be met exactly, so any spread is a cost.
        "log_std_start": -1,
        "log_std_end": -7,
        # From a start of 1, the policy learns to produce nothing, and stays there.
        "multiplier_start": 2,
        "multiplier_rate": 0.002,
        "multiplier_max": 4,
    }
    off_policy_defaults = STEEP_COSTS | {"gamma": 0.1, "log_std_end": -5, "gradient_steps": 128}
    tuned_learner, best_learner_needs_shield = "vine", True
    model_based_settings: ClassVar = {"updates": 1_500, "num_envs": 64, "switch_start": 0.1}

    def __init__(
        self, config: MaintenanceConfig, rules: str = "corrected", *, hidden_deadlines: bool = False
    ) -> None:
        super().__init__(config, rules, config.T, Corrections)
        self.hidden_deadlines = hidden_deadlines
        self.declare(
            observations=names.observations(config),
            actions=names.actions(config),
            costs=names.costs(self.corrections),
        )

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def sample_scenario(self, key: PRNGKeyArray, params: Params) -> dict[str, Array]:
        """`mttf[compressor]`, the episode's deadlines, where they are hidden."""
        if not self.hidden_deadlines:
            return {}
        early = jax.random.randint(key, params.mttf.shape, 0, params.deadline_spread + 1, jnp.int32)
        return {"mttf": as_float(jnp.maximum(params.mttf - early, 1))}

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        deadline = scenario.get("mttf", params.mttf)
        return State(
            time=jnp.int32(0),
            days_left=params.TLCM,
            age=params.TSLM,
            may_service=params.CDM,
            # An unknown deadline is the earliest, so that it cannot look safe.
            deadline=jnp.where(jnp.isfinite(deadline), deadline.clip(1, 1e9), 1).astype(jnp.int32),
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        count = len(params.capacity)
        service, load, purchase = jnp.split(jnp.clip(as_float(action), 0, 1), [count, 2 * count])
        requested = service > REQUEST_THRESHOLD
        # A service under way goes on, one that is due is forced, and one too soon is dropped.
        is_due = state.age >= state.deadline
        in_service = (state.days_left > 0) | (state.may_service & (requested | is_due))

        asked = load * params.capacity
        possible = jnp.where(in_service, 0, asked)
        output = possible if self.corrections.service_stops_output else asked
        bought = purchase[0] * params.max_purchase
        energy = jnp.sum(params.specific_energy / params.energy_divisor * output)
        bill = params.electricity_prices[state.time] * energy + params.purchase_price * bought

        misplaced = jnp.where(requested, asked, 0).sum()
        demand = params.demand[state.time]
        mismatch = self._mismatch(output.sum() + bought, demand, params)
        costs = {
            **self._schedule_costs(state, requested, params),
            "production_in_maintenance": params.penalty_production_in_maintenance * misplaced,
            "demand_mismatch": params.penalty_demand_mismatch * mismatch,
        }
        state = self._next_day(state, in_service, params)
        served = Service(jnp.minimum(possible.sum() + bought, demand), demand)
        return Transition(state, -bill, costs, self.is_terminated(state, params), False, served)

    def _mismatch(self, supply: Scalar, demand: Scalar, params: Params) -> Scalar:
        """The whole gap between supply and demand, once it is past the tolerance."""
        tolerance = params.mismatch_tolerance
        if self.corrections.meet_demand_exactly:
            tolerance = jnp.maximum(tolerance, ROUNDING * demand)
        gap = jnp.abs(demand - supply)
        return jnp.where(gap <= tolerance, 0, gap)

    def _schedule_costs(self, state: State, requested: Flags, params: Params) -> dict[str, Scalar]:
        left, age = state.days_left, state.age
        broken_off = ~requested & (left > 0)
        prolonged = requested & ((left < 0) | ((left == 0) & (age == 0)))
        overdue = ~requested & (age >= state.deadline)
        too_soon = requested & ~state.may_service & (left == 0)
        earliness = jnp.maximum(params.mntr - age, 1) if self.corrections.charge_days_early else age

        def total(breached: Flags, size: Array) -> Scalar:
            return jnp.where(breached, as_float(size), 0).sum()

        duration = total(broken_off | prolonged, jnp.exp(as_float(jnp.abs(left))))
        lateness = total(overdue, jnp.maximum(age - state.deadline, 1))
        return {
            "maintenance_duration": params.penalty_maintenance_duration * duration,
            "overdue_maintenance": params.penalty_overdue_maintenance * lateness,
            "early_maintenance": params.penalty_early_maintenance * total(too_soon, earliness),
        }

    def _next_day(self, state: State, in_service: Flags, params: Params) -> State:
        begins = state.may_service
        if self.corrections.service_always_ends:
            begins &= state.days_left <= 0
        to_go = jnp.where(begins, params.mttr, state.days_left) - 1
        age = jnp.where(in_service, 0, state.age + 1)
        return state.replace(
            time=state.time + 1,
            days_left=jnp.where(in_service, to_go, state.days_left),
            age=age,
            may_service=age >= params.mntr,
        )

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        windows = [
            self.window("demand", state, params.demand),
            self.window("price", state, params.electricity_prices),
        ]
        plant = [state.days_left, state.age, state.may_service]
        return jnp.concatenate([*windows, *plant], dtype=float_dtype())

    def action_space(self, params: Params | None = None) -> spaces.Box:
        return box(0, 1, (len(self.action_names),))

    def switches(self, params: Params) -> Switches:
        """The services."""
        return switched(self.action_space(params), np.arange(len(params.capacity)), low=1)

    def observation_space(self, params: Params) -> spaces.Box:
        window, prices = (self.config.window,), params.electricity_prices
        return join_boxes(
            box(0, params.demand.max(), window),
            box(jnp.minimum(prices.min(), 0), prices.max(), window),
            box(jnp.minimum(params.TLCM, 0), jnp.maximum(params.mttr - 1, params.TLCM)),
            box(0, params.TSLM + self.horizon),
            box(0, 1, params.CDM.shape),
        )
