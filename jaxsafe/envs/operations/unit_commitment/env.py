"""The step of unit commitment: judge the request, repair it, then pay for the result."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.structs import ROUNDING, Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import OperationsEnv, excess, from_unit_box, join_boxes, switched
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.unit_commitment import names
from jaxsafe.envs.operations.unit_commitment.config import UnitCommitmentConfig
from jaxsafe.envs.operations.unit_commitment.prices import curve_expense, start_price
from jaxsafe.envs.operations.unit_commitment.types import (
    Corrections,
    PerBus,
    PerLine,
    PerUnit,
    params_from,
)
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentState as State
from jaxsafe.envs.operations.units import breach


class Request(NamedTuple):
    """An action in physical units. Published rules let `on` be any real number."""

    on: PerUnit
    power: PerUnit
    angles: PerBus


def ramp_limits(was_on: PerUnit, on: PerUnit, params: Params) -> tuple[PerUnit, PerUnit]:
    """How far each unit's output may rise and fall in this hour."""
    rise = params.RU * was_on + params.SU * relu(on - was_on)
    fall = params.RD * on + params.SD * relu(was_on - on)
    return rise, fall


def required_reserve(demand: Array, hour: Array, params: Params) -> Array:
    """The reserve that goes with each total `demand` and its `hour`."""
    reserve = params.R
    if params.reserve_share is not None:
        reserve += params.reserve_share * relu(demand)
    if params.reserves is not None:
        reserve += as_float(params.reserves)[hour % len(params.reserves)]
    return reserve


class UnitCommitment(OperationsEnv[UnitCommitmentConfig, Corrections]):
    """Switch and dispatch thermal generators, hour by hour, to serve a load at least expense."""

    step_name = "Hour"
    tuned_learner = "hdpo"
    model_based_settings: ClassVar = {
        "updates": 2_500,
        "learning_rate": 1e-2,
        "gamma": 0.95,
        "noise_start": 0.1,
        "switch_start": 0.3,
    }

    def __init__(self, config: UnitCommitmentConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.T, Corrections)
        # A unit's share of the expense is smaller in a larger fleet.
        self.model_based_defaults["entropy_bonus"] = 0.1 / config.num_gen
        if config.cold_cost is None:
            self.corrections = self.corrections._replace(charge_cold_starts=False)
        self.declare(
            observations=names.observations(config),
            actions=names.actions(config),
            costs=names.costs(config, self.corrections),
        )

        if rules == "published" and not config.scale_action:
            self.bound_caveat = "It holds for whole commitments; these rules also allow fractions."

        # Tables over the entries of the history.
        lengths = np.array(config.history_lengths)
        self._unit = index_table(np.repeat(np.arange(config.num_gen), lengths))
        self._newest = index_table(np.cumsum(lengths) - lengths)
        self._lag = index_table(np.arange(lengths.sum()) - self._newest[self._unit])
        self._within_up_time, self._within_down_time = (
            GroupSum(
                np.where(self._lag < np.array(hours)[self._unit] - 1, self._unit, -1)[:-1],
                config.num_gen,
            )
            for hours in (config.UT, config.DT)
        )

        bus_of = {unit: bus for bus, units in config.bus_gen.items() for unit in units}
        self.bus_of_unit = index_table([bus_of[unit] for unit in range(config.num_gen)])
        self._at_bus = GroupSum(self.bus_of_unit, config.num_bus)
        ends = [(config.line_bus or {})[line] for line in range(config.num_line)]
        self.from_bus, self.to_bus = index_table(ends).reshape(-1, 2).T
        self._out_of_bus = GroupSum(self.from_bus, config.num_bus)
        self._into_bus = GroupSum(self.to_bus, config.num_bus)

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def sample_scenario(self, key: PRNGKeyArray, params: Params) -> dict[str, Array]:
        """Under "normal", `forecast[hour, ahead, bus]`, of which only `ahead` = 0 is served."""
        if self.config.model_type != "normal":
            return {}
        shape = (self.horizon, self.config.forecast_length, self.config.num_bus)
        noise = jax.random.normal(key, shape, float_dtype())
        return {"forecast": as_float(params.loc) + as_float(params.scale) * noise}

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        history = as_float(params.initial_history)
        hours_off = totals = None
        if params.hours_off0 is not None:
            hours_off = as_float(params.hours_off0)
        elif self.corrections.charge_cold_starts or params.start_costs is not None:
            hours_off = self.hours_off_in(history)
        if not self.corrections.charge_each_breach_once:
            totals = {name: as_float(0) for name in self.cost_names}
        return State(
            time=jnp.int32(0),
            history=history,
            commitment=self.commitment_in(history),
            power=as_float(params.p0),
            angles=as_float(params.pi0),
            hours_off=hours_off,
            cost_totals=totals,
            forecast=scenario.get("forecast"),
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        request = self._decode(as_float(action), params)
        early_stop, early_start = self.timing_breaches(state.history, request.on)
        flows = params.B * (request.angles[self.from_bus] - request.angles[self.to_bus])
        judged_power = request.on * jnp.clip(request.power, params.P_min, params.P_max)
        rise, fall = ramp_limits(state.commitment, request.on, params)
        change, forgives = judged_power - state.power, self.corrections.forgive_rounding
        power_size = forgives * (judged_power + state.power)
        flow_size = forgives * self._flow_size(request.angles, params)
        costs = {
            "min_up": params.penalty_factor_UT * excess(early_stop, 0),
            "min_down": params.penalty_factor_DT * excess(early_start, 0),
            "ramp_up": params.penalty_factor_RampUp * breach(change - rise, power_size),
            "ramp_down": params.penalty_factor_RampDown * breach(-change - fall, power_size),
            "flow_min": params.penalty_factor_fmin * breach(params.F_min - flows, flow_size),
            "flow_max": params.penalty_factor_fmax * breach(flows - params.F_max, flow_size),
        }

        on = jnp.where(early_start > 0, 0, jnp.where(early_stop > 0, 1, request.on))
        if params.must_run is not None and params.penalty_factor_must_run is not None:
            costs["must_run"] = params.penalty_factor_must_run * excess(params.must_run, request.on)
            on = jnp.maximum(on, params.must_run)
        on, power = self._repair_output(state, on, request.power, params)
        flows = jnp.clip(flows, params.F_min, params.F_max)
        inflow = self._into_bus(flows) - self._out_of_bus(flows)
        if (renewables := self.renewables_window(state, params)) is not None:
            inflow += renewables[0]
        supply = self._at_bus(power) + inflow
        demand = self.demand_window(state, params)[0]
        expense = self._running_expense(state, on, power, params)
        # A surplus is dumped free of charge. A deficit is shed, which takes a load to shed.
        expense += self._shortfall_expense(state, on, power, demand, supply, params)
        from_nothing = breach(jnp.minimum(demand, 0) - supply, 2 * jnp.abs(flows).max(initial=0))
        costs["empty_export"] = params.penalty_factor_export * from_nothing
        so_far = state.cost_totals or {}
        costs = {name: so_far.get(name, 0) + costs[name] for name in self.cost_names}

        state = state.replace(
            time=state.time + 1,
            history=jnp.where(self._lag == 0, on[self._unit], jnp.roll(state.history, 1)),
            commitment=on,
            power=power,
            angles=request.angles,
            hours_off=None if state.hours_off is None else (state.hours_off + 1) * (1 - on),
            cost_totals=None if state.cost_totals is None else costs,
        )
        service = self._service(demand, power, inflow, params)
        return Transition(state, -expense, costs, self.is_terminated(state, params), False, service)

    def _service(self, demand: PerBus, power: PerUnit, inflow: PerBus, params: Params) -> Service:
        """The load less what is shed. Power exported from nothing counts as shed."""
        supply = self._at_bus(jnp.minimum(power, params.P_max)) + inflow
        load = relu(demand).sum()
        return Service(relu(load - excess(demand, supply)), load)

    def _flow_size(self, angles: PerBus, params: Params) -> PerLine:
        """The size of the two terms whose difference is a line's flow."""
        return jnp.abs(params.B) * (jnp.abs(angles[self.from_bus]) + jnp.abs(angles[self.to_bus]))

    def _decode(self, action: Array, params: Params) -> Request:
        units = self.config.num_gen
        on, power, angles = jnp.split(action, [units, 2 * units])
        angles = jnp.pad(angles, (self.config.num_bus - len(angles), 0))
        if self.config.scale_action:
            on = as_float(on >= 0)
            power = from_unit_box(power, params.P_min, params.P_max)
            angles = from_unit_box(angles, params.Pi_min, params.Pi_max)
        if self.corrections.keep_requests_in_range:
            on = as_float(on >= 0.5)
            power = jnp.clip(power, params.P_min, params.P_max)
            angles = jnp.clip(angles, params.Pi_min, params.Pi_max)
        return Request(on, power, angles)

    def first_angle(self, params: Any) -> Any:
        """The angle of the first bus, whose action entry is always 0. NumPy stays NumPy."""
        low, high = params.Pi_min[0], params.Pi_max[0]
        if self.config.scale_action:
            return (low + high) / 2
        zero = low - low
        return zero.clip(low, high) if self.corrections.keep_requests_in_range else zero

    def commitment_in(self, history: Float[Array, " history"]) -> PerUnit:
        return history[self._newest]

    def hours_off_in(self, history: Float[Array, " history"]) -> PerUnit:
        """How long each unit has been off, as far as its history goes."""
        latest_on = jnp.where(history > 0, self._lag, len(history))
        hours = jax.ops.segment_min(latest_on, self._unit, self.config.num_gen)
        return as_float(jnp.minimum(hours, np.array(self.config.history_lengths)))

    def timing_breaches(
        self, history: Float[Array, " history"], on: PerUnit
    ) -> tuple[PerUnit, PerUnit]:
        """Positive for a unit asked to stop too soon after a start, and for the reverse."""
        was_on, change = self.commitment_in(history), history[:-1] - history[1:]
        starts = relu(on - was_on) + self._within_up_time(relu(change))
        stops = relu(was_on - on) + self._within_down_time(relu(-change))
        return starts - on, stops - (1 - on)

    def _repair_output(
        self, state: State, on: PerUnit, target: PerUnit, params: Params
    ) -> tuple[PerUnit, PerUnit]:
        """The commitment and output nearest to the request that the ramp limits allow."""
        if self.corrections.ramp_down_before_stopping:
            too_high_to_stop = (on < state.commitment) & (
                state.power - params.SD > ROUNDING * state.power
            )
            on = jnp.where(too_high_to_stop, 1, on)
            target = jnp.where(too_high_to_stop, params.P_min, target)
        rise, fall = ramp_limits(state.commitment, on, params)
        return on, on * jnp.minimum(jnp.maximum(target, state.power - fall), state.power + rise)

    def _running_expense(self, state: State, on: PerUnit, power: PerUnit, params: Params) -> Scalar:
        """Fuel, starts and stops."""
        no_load = params.c * on if self.corrections.idle_units_burn_no_fuel else params.c
        if params.fuel_points is not None:
            no_load += on * curve_expense(params.fuel_points, power)
        change, price = on - state.commitment, start_price(state.hours_off, self.config.DT, params)
        switching = price * relu(change) + params.C_SD * relu(-change)
        return jnp.sum(params.a * power**2 + params.b * power + no_load + switching)

    def _shortfall_expense(
        self,
        state: State,
        on: PerUnit,
        power: PerUnit,
        demand: PerBus,
        supply: PerBus,
        params: Params,
    ) -> Scalar:
        """Load shed and missing reserve."""
        rise, _ = ramp_limits(state.commitment, on, params)
        reserve = relu(jnp.minimum(params.P_max * on - power, rise + state.power - power))
        required = required_reserve(demand.sum(), state.time, params)
        return params.C_LS * excess(demand, supply) + params.C_RP * excess(required, reserve.sum())

    def demand_window(self, state: State, params: Params) -> Float[Array, "window buses"]:
        if state.forecast is not None:
            return state.forecast[jnp.minimum(state.time, self.horizon - 1)]
        return self._window(as_float(params.deterministic_demand), state)

    def renewables_window(
        self, state: State, params: Params
    ) -> Float[Array, "window buses"] | None:
        """None where the instance has no renewables."""
        if params.renewables is None:
            return None
        return self._window(as_float(params.renewables), state)

    def _window(self, table: Array, state: State) -> Float[Array, "window buses"]:
        hour = jnp.minimum(state.time, self.horizon - 1)
        return table[(hour + np.arange(self.config.forecast_length)) % len(table)]

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        blocks = [state.history, self.demand_window(state, params).ravel(), state.power]
        if self.config.networked:
            blocks.append(state.angles)
        if (renewables := self.renewables_window(state, params)) is not None:
            blocks.append(renewables.ravel())
        return jnp.concatenate(blocks)

    def idle_action(self, params: Params) -> Array:
        """All units off, and every angle that of the first bus."""
        level = 0 if self.config.scale_action else self.first_angle(params)
        return super().idle_action(params).at[2 * self.config.num_gen :].set(level)

    def action_space(self, params: Params | None = None) -> spaces.Box:
        if self.config.scale_action:
            return box(-1, 1, (len(self.action_names),))
        params = self.default_params if params is None else params
        free = slice(1, None) if self.config.networked else slice(0)
        off = jnp.zeros(self.config.num_gen)
        return box(
            jnp.concatenate([off, params.P_min, params.Pi_min[free]]),
            jnp.concatenate([off + 1, params.P_max, params.Pi_max[free]]),
        )

    def switches(self, params: Params) -> Switches:
        """The commitments."""
        return switched(self.action_space(params), np.arange(self.config.num_gen), low=1)

    def observation_space(self, params: Params) -> spaces.Box:
        """Demand is unbounded; so are power and angles, where requests are not kept in range."""
        config = self.config
        power = box(-jnp.inf, jnp.inf, (config.num_gen,))
        angles = box(-jnp.inf, jnp.inf, (config.num_bus,))
        if self.corrections.keep_requests_in_range:
            power = box(0, jnp.maximum(params.P_max, params.p0))
            first = params.pi0
            angles = box(jnp.minimum(params.Pi_min, first), jnp.maximum(params.Pi_max, first))
        window = (config.forecast_length * config.num_bus,)
        return join_boxes(
            box(0, 1, (len(self._lag),)),
            box(-jnp.inf, jnp.inf, window),
            power,
            *([angles] if config.networked else []),
            *([] if config.renewables is None else [box(0, jnp.inf, window)]),
        )
