"""The parameters, state and rules of unit commitment."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.unit_commitment.config import UnitCommitmentConfig
from jaxsafe.envs.operations.units import angle_span, usable

PerUnit = Float[Array, " units"]
PerBus = Float[Array, " buses"]
PerLine = Float[Array, " lines"]

# Random demand is taken to stay within this many standard deviations.
_DEVIATIONS = 6


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    charge_each_breach_once: bool
    idle_units_burn_no_fuel: bool
    keep_requests_in_range: bool
    ramp_down_before_stopping: bool
    charge_cold_starts: bool
    charge_exports_from_nothing: bool
    forgive_rounding: bool
    narrow_unlimited_ranges: bool


class UnitCommitmentParams(OperationsParams):
    """Named as in the config file. A value that this instance does not use is None."""

    P_min: PerUnit
    P_max: PerUnit
    a: PerUnit
    b: PerUnit
    c: PerUnit
    #: Padded with copies of each unit's last point.
    fuel_points: Float[Array, "units points 2"] | None
    must_run: PerUnit | None
    RU: PerUnit
    RD: PerUnit
    SU: PerUnit
    SD: PerUnit
    hot_cost: PerUnit
    cold_cost: PerUnit | None
    cold_hrs: PerUnit | None
    #: Padded with steps at 0 hours, which stand for none.
    start_costs: Float[Array, "units steps 2"] | None
    C_SD: PerUnit
    C_LS: Scalar
    C_RP: Scalar
    R: Scalar
    reserve_share: Scalar | None
    reserves: Float[Array, " reserve_rows"] | None
    penalty_factor_UT: Scalar
    penalty_factor_DT: Scalar
    penalty_factor_RampUp: Scalar
    penalty_factor_RampDown: Scalar
    penalty_factor_fmin: Scalar
    penalty_factor_fmax: Scalar
    penalty_factor_export: Scalar
    penalty_factor_must_run: Scalar | None
    B: PerLine
    F_min: PerLine
    F_max: PerLine
    Pi_min: PerBus
    Pi_max: PerBus
    pi0: PerBus
    deterministic_demand: Float[Array, "rows buses"] | None
    renewables: Float[Array, "renewable_rows buses"] | None
    loc: PerBus | None
    scale: PerBus | None
    p0: PerUnit
    hours_off0: PerUnit | None
    #: The first block of the first observation, from `u0` or `u0_seq`.
    initial_history: Float[Array, " history"]


class UnitCommitmentState(OperationsState):
    #: Each unit's last max(UT, DT) + 1 commitments, newest first, one unit after another.
    history: Float[Array, " history"]
    commitment: PerUnit
    power: PerUnit
    angles: PerBus
    #: Present only where the price of a start depends on it.
    hours_off: PerUnit | None
    #: Present only under the published rules, which report costs as running totals.
    cost_totals: dict[str, Scalar] | None
    #: Every hour's demand window, present only where demand is drawn.
    forecast: Float[Array, "hours window buses"] | None


def params_from(config: UnitCommitmentConfig, corrections: Corrections) -> UnitCommitmentParams:
    """A config's values as arrays."""
    given: dict[str, Any] = {"initial_history": np.concatenate(config.initial_history)}
    unused = ["deterministic_demand"] if config.model_type == "normal" else ["loc", "scale"]
    if not corrections.charge_cold_starts:
        unused += ["cold_cost", "cold_hrs"]
    if not config.num_line:
        given |= {name: [] for name in ("B", "F_min", "F_max")}
    if not (config.networked and config.pi0):
        given |= {name: [0.0] * config.num_bus for name in ("Pi_min", "Pi_max", "pi0")}
    if config.must_run is not None and config.penalty_factor_must_run is None:
        given["penalty_factor_must_run"] = 1.0
    if config.fuel_points is not None:
        curves = [points or [(0.0, 0.0)] for points in config.fuel_points]
        width = max(2, *map(len, curves))
        given["fuel_points"] = [x + x[-1:] * (width - len(x)) for x in curves]
    if config.start_costs is not None:
        width = max(1, *map(len, config.start_costs))
        given["start_costs"] = [[(0, 0.0)] * (width - len(x)) + x for x in config.start_costs]
    if corrections.narrow_unlimited_ranges:
        given |= _usable_ranges(config)
    return from_config(UnitCommitmentParams, config, config.T, **given, **dict.fromkeys(unused))


def _usable_ranges(config: UnitCommitmentConfig) -> dict[str, np.ndarray]:
    """The ranges of outputs and angles, narrowed where they stand for "unlimited"."""
    if config.model_type == "normal":
        peak = np.abs(config.loc or 0).sum() + _DEVIATIONS * np.sum(config.scale or 0)
    else:
        peak = np.abs(config.deterministic_demand or 0).sum(axis=1).max()
    ranges = {}
    if config.scale_action:
        reserve = config.R + (config.reserve_share or 0) * peak + max(config.reserves or [0])
        ranges["P_max"] = usable(config.P_max, peak + reserve + np.maximum(config.P_min, config.p0))
    if config.B and config.Pi_min and config.Pi_max:
        span = angle_span(peak, np.array(config.B))
        ranges["Pi_min"] = -usable(np.negative(config.Pi_min), span - np.minimum(config.Pi_max, 0))
        ranges["Pi_max"] = usable(config.Pi_max, span + np.maximum(config.Pi_min, 0))
    return ranges
