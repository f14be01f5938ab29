"""The names and meanings of unit commitment's entries and constraints."""

from jaxsafe.envs.operations.unit_commitment.config import UnitCommitmentConfig
from jaxsafe.envs.operations.unit_commitment.types import Corrections

_UNIT_COSTS = {
    "min_up": "a unit is asked to stop within its minimum up time, per unit",
    "min_down": "a unit is asked to start within its minimum down time, per unit",
    "ramp_up": "output is asked to rise past the ramp or start-up limit, per MW",
    "ramp_down": "output is asked to fall past the ramp or shut-down limit, per MW",
}
_MUST_RUN_COST = {"must_run": "a unit that must run is asked to be off, per unit"}
_LINE_COSTS = {
    "flow_min": "the angles ask a line for less than F_min, per MW",
    "flow_max": "the angles ask a line for more than F_max, per MW",
}
_EXPORT_COST = {"empty_export": "a bus is asked to export more power than it has, per MW"}


def costs(config: UnitCommitmentConfig, corrections: Corrections) -> dict[str, str]:
    if not corrections.charge_exports_from_nothing:
        return _UNIT_COSTS | _LINE_COSTS  # SafeOR-Gym reports these even where there is no line.
    units = _UNIT_COSTS | ({} if config.must_run is None else _MUST_RUN_COST)
    return units | (_LINE_COSTS | _EXPORT_COST if config.num_line else {})


def observations(config: UnitCommitmentConfig) -> dict[str, str]:
    buses = range(config.num_bus)
    history = {
        f"on_{unit}_lag{lag}": f"1 if unit {unit} was on {lag} h before the last hour"
        if lag
        else f"1 if unit {unit} was on in the last hour"
        for unit, length in enumerate(config.history_lengths)
        for lag in range(length)
    }
    demand = {
        f"demand_{bus}_ahead{ahead}": f"forecast at bus {bus}, {ahead} h after the coming hour, MW"
        if ahead
        else f"demand at bus {bus} in the coming hour, MW"
        for ahead in range(config.forecast_length)
        for bus in buses
    }
    power = {f"power_{unit}": f"output of unit {unit}, MW" for unit in range(config.num_gen)}
    angles = {f"angle_{bus}": f"angle at bus {bus}, rad" for bus in buses if config.networked}
    renewables = {
        f"renewables_{bus}_ahead{ahead}": f"renewable power available at bus {bus}"
        + (f", {ahead} h after the coming hour, MW" if ahead else " in the coming hour, MW")
        for ahead in range(0 if config.renewables is None else config.forecast_length)
        for bus in buses
    }
    return history | demand | power | angles | renewables


def actions(config: UnitCommitmentConfig) -> dict[str, str]:
    units = range(config.num_gen)
    if config.scale_action:
        switch, power, angle = "on if 0 or more", "from P_min to P_max", "from Pi_min to Pi_max"
    else:
        switch, power, angle = "0 for off, 1 for on", "MW", "rad"
    buses = range(1, config.num_bus) if config.networked else ()
    return (
        {f"commit_{unit}": f"switch of unit {unit}: {switch}" for unit in units}
        | {f"set_power_{unit}": f"output asked of unit {unit}, {power}" for unit in units}
        | {f"set_angle_{bus}": f"angle at bus {bus}, {angle}" for bus in buses}
    )
