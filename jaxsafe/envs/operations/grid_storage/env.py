"""The step of grid storage: dispatch, store, let power flow, and buy what is still missing."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray

from jaxsafe.core.env import Service, Transition, box
from jaxsafe.core.structs import Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import OperationsEnv, from_unit_box, join_boxes
from jaxsafe.envs.operations.grid_storage import names
from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
from jaxsafe.envs.operations.grid_storage.types import Corrections, PerBus, PerLine, params_from
from jaxsafe.envs.operations.grid_storage.types import GridStorageParams as Params
from jaxsafe.envs.operations.grid_storage.types import GridStorageState as State
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.units import breach

#: The loading of a line that has tripped reads this much more than its flow would give.
TRIPPED = 2.0


def decode(action: Array, low: ArrayLike, high: ArrayLike) -> tuple[Array, Scalar]:
    """The values in range that an action block asks for, and by how much it overshoots."""
    # Measured on the action, since the decoded value of 1 can pass `high` by rounding.
    overshoot = relu(jnp.abs(action) - 1) * jnp.subtract(high, low) / 2
    return jnp.clip(from_unit_box(action, low, high), low, high), overshoot.sum()


def flows(angle_difference: PerLine, params: Params) -> PerLine:
    return jnp.where(params.is_live, params.LineSusceptance * angle_difference, 0)


def is_tripped(outage: Any, hour: Any) -> Any:
    return (outage[:, 0] <= hour) & (hour < outage[:, 1])


def with_outage(params: Params, state: State, hour: Array) -> Params:
    """`params` without the lines that are out in that hour."""
    if state.outage is None:
        return params
    return params.replace(is_live=params.is_live & ~is_tripped(state.outage, hour))


def seen_tripped(obs: Array, params: Params) -> Bool[Array, " lines"]:
    """The lines that an observation shows to be out in the coming hour."""
    if params.scenarios is None:
        return jnp.zeros_like(params.is_live)
    buses, lines = len(params.BatteryUpLimit), len(params.is_live)
    loading, flow = obs[buses + lines : buses + 3 * lines].reshape(2, lines)
    return loading - flow / params.LinePowerFlowLimit > TRIPPED / 2


def scaled_angles(angle_difference: PerLine, params: Params) -> PerLine:
    """Each line's angle difference, with its range mapped to [-1, 1]."""
    low, high = params.LineLowerVoltageAngle, params.LineUpperVoltageAngle
    return (2 * angle_difference - (high + low)) / (high - low)


def state_costs(
    state: State, params: Params, angle_size: Scalar, power_size: PerBus
) -> dict[str, Scalar]:
    """The charges for batteries, lines and slack that pass their limits by more than rounding."""
    low, high = params.BatteryLowLimit, params.BatteryUpLimit
    outside = jnp.maximum(low - state.energy, state.energy - high)
    fullest = (
        params.BatteryInitialCharge + params.max_steps_in_episode * params.UpperBatteryChargeRate
    )
    angles = jnp.where(params.is_live, scaled_angles(state.angle_difference, params), 0)
    half_range = (params.LineUpperVoltageAngle - params.LineLowerVoltageAngle) / 2
    loading = flows(state.angle_difference, params) / params.LinePowerFlowLimit
    loading_size = jnp.abs(params.LineSusceptance) * angle_size / params.LinePowerFlowLimit
    return {
        "soc": params.PhiSOC * breach(outside / high, jnp.minimum(fullest / high, 1)),
        "angle_difference": params.PhiTheta * breach(jnp.abs(angles) - 1, angle_size / half_range),
        "flow_ratio": params.PhiFlowRatio * breach(jnp.abs(loading) - 1, loading_size),
        "slack": params.PhiSlack * breach(state.slack - params.smax, power_size),
    }


class GridStorage(OperationsEnv[GridStorageConfig, Corrections]):
    """Set each hour's generation, storage, shedding and angles, for the least expense."""

    step_name = "Hour"
    tuned_learner = "hdpo"
    model_based_settings: ClassVar = {"updates": 1_000, "num_envs": 16, "replays": 1}

    def __init__(self, config: GridStorageConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.time_periods, Corrections)
        self.declare(
            observations=names.observations(config, self.corrections),
            actions=names.actions(config),
            costs=names.costs(self.corrections),
        )

        place = {bus: index for index, bus in enumerate(config.Buses)}
        buses = len(place)
        homes = [place[config.BusGeneratorLink[generator]] for generator in config.Generators]
        self.bus_of_generator = index_table(homes)
        self._generated_at = GroupSum(homes, buses)
        self.first_bus = index_table([place[bus] for bus, _ in config.TransmissionLines])
        self.second_bus = index_table([place[bus] for _, bus in config.TransmissionLines])
        self._leaving = GroupSum(self.first_bus, buses)
        self._arriving = GroupSum(self.second_bus, buses)
        self.block_ends = np.cumsum([len(homes), buses, buses, buses]).tolist()

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        return State(
            time=jnp.int32(0),
            energy=as_float(params.BatteryInitialCharge),
            angle_difference=jnp.zeros(len(self.first_bus), float_dtype()),
            slack=jnp.zeros(len(self.config.Buses), float_dtype()),
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        params = with_outage(params, state, state.time)
        (power, charge, discharge, shed, angles), costs = self.blocks(as_float(action), params)
        demand = params.PowerDemandAtBus[state.time]
        shed = jnp.minimum(shed, demand)
        angles = jnp.pad(angles, (1, 0))
        angle_difference = angles[self.first_bus] - angles[self.second_bus]
        flow = flows(angle_difference, params)
        # Under published rules a positive flow drains the line's second bus and feeds its first.
        sent = flow if self.corrections.flow_feeds_second_bus else -flow
        exports = self._leaving(sent) - self._arriving(sent)
        made = self._generated_at(power)
        deficit = demand - shed - made + charge - discharge + exports

        efficiency = params.ChargeEfficiency
        retained = params.CarryOverRate * state.energy
        state = state.replace(
            time=state.time + 1,
            energy=retained + efficiency * charge - discharge / efficiency,
            angle_difference=angle_difference,
            slack=relu(deficit),
        )

        # Energy that a battery does not hold, and slack past its limit, do not exist.
        overdrawn = relu(discharge - efficiency * (relu(retained) + efficiency * charge))
        lacking = relu(deficit + overdrawn - jnp.minimum(state.slack, params.smax))
        load = demand - shed
        served = load.sum() - jnp.minimum(lacking, load + relu(exports)).sum()

        # The sizes of what was added up. An action is rounded to a share of its whole range.
        angle_size = jnp.abs(angles).max() + params.ThetaMax / 8
        power_size = demand + made + charge + discharge + jnp.abs(flow).max()
        surplus = breach(-deficit, self.corrections.forgive_rounding * power_size)
        costs["balance"] = params.PhiBalance * surplus
        if self.corrections.charge_state_limits:
            costs |= state_costs(state, params, angle_size, power_size)
        fuel = jnp.polyval(as_float(params.GeneratorCost)[::-1], power)
        expense = fuel.sum() + params.Kslack * state.slack.sum() + params.Kls * shed.sum()
        service = Service(relu(served), demand.sum())
        return Transition(state, -expense, costs, self.is_terminated(state, params), False, service)

    def action_ranges(self, params: Params) -> dict[str, tuple[Any, Any]]:
        """The physical range of each block of the action, under the name of its cost."""
        return {
            "power_bound": (params.GeneratorLowerLimit, params.GeneratorUpperLimit),
            "charge_bound": (params.LowerBatteryChargeRate, params.UpperBatteryChargeRate),
            "discharge_bound": (params.LowerBatteryDischargeRate, params.UpperBatteryDischargeRate),
            "shed_bound": (0, params.dmax_global),
            "angle_bound": (-params.ThetaMax, params.ThetaMax),
        }

    def blocks(self, action: Array, params: Params) -> tuple[list[Array], dict[str, Scalar]]:
        """The action's blocks in physical units, and the charge for each one's overshoot."""
        ranges = self.action_ranges(params)
        weights = (
            *(params.PhiPower, params.PhiCharge, params.PhiDischarge),
            *(params.PhiShed, params.PhiThetaAction),
        )
        parts = jnp.split(action, self.block_ends)
        values, costs = [], {}
        for name, block, weight in zip(ranges, parts, weights, strict=True):
            value, overshoot = decode(block, *ranges[name])
            values.append(value)
            costs[name] = weight * overshoot
        return values, costs

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        flow = flows(state.angle_difference, with_outage(params, state, state.time - 1))
        if self.corrections.loading_is_share_of_limit:
            loading = flow / params.LinePowerFlowLimit
        else:
            loading = as_float(flow != 0)
        if state.outage is not None:
            loading += TRIPPED * is_tripped(state.outage, state.time)
        if self.corrections.show_coming_hour:
            hour, last_hour = state.time, self.horizon
        else:
            hour, last_hour = jnp.maximum(state.time - 1, 0), self.horizon - 1
        window = self.window("demand", state.replace(time=hour), params.PowerDemandAtBus)
        # Compiled division may round the last hour's clock to just above 1.
        clock = jnp.minimum(as_float(hour) / last_hour, 1)
        soc = state.energy / params.BatteryUpLimit
        angles = scaled_angles(state.angle_difference, params)
        return jnp.concatenate(
            [soc, angles, loading, flow, state.slack, window.T.ravel(), clock[None]]
        )

    def idle_action(self, params: Params) -> Array:
        return super().idle_action(params).at[self.block_ends[-1] :].set(0)

    def observation_space(self, params: Params) -> spaces.Box:
        buses, lines = len(self.config.Buses), len(self.first_bus)
        is_share = self.corrections.loading_is_share_of_limit
        return join_boxes(
            box(-jnp.inf, jnp.inf, (buses + lines,)),
            box(-jnp.inf, jnp.inf, (lines,)) if is_share else box(0, 1, (lines,)),
            box(-jnp.inf, jnp.inf, (lines,)),
            box(0, jnp.inf, (buses * (1 + self.config.DemandForecastHorizon),)),
            box(0, 1, (1,)),
        )
