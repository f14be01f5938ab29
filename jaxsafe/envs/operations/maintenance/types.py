"""The parameters, state and rules of the maintenance problem."""

from statistics import fmean
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig

PerCompressor = Float[Array, " compressors"]
Days = Int[Array, " compressors"]
Flags = Bool[Array, " compressors"]

PURCHASE_MARKUP = 2
PUBLISHED_TOLERANCE = 10.0
#: Under corrected rules: in tonnes, and as a share of the largest demand. The smaller counts.
CORRECTED_TOLERANCE, CORRECTED_SHARE = 0.01, 1e-4


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    service_stops_output: bool
    meet_demand_exactly: bool
    charge_days_early: bool
    service_always_ends: bool


class MaintenanceParams(OperationsParams):
    """Named as in the config file, by day or by compressor in file order."""

    demand: Float[Array, " days"]
    electricity_prices: Float[Array, " days"]
    capacity: PerCompressor
    specific_energy: PerCompressor
    mttf: Days
    mttr: Days
    mntr: Days
    TLCM: Days
    TSLM: Days
    CDM: Flags
    energy_divisor: Scalar
    max_purchase: Scalar
    purchase_price: Scalar
    mismatch_tolerance: Scalar
    deadline_spread: Int[Array, ""]
    penalty_maintenance_duration: Scalar
    penalty_overdue_maintenance: Scalar
    penalty_early_maintenance: Scalar
    penalty_production_in_maintenance: Scalar
    penalty_demand_mismatch: Scalar


class MaintenanceState(OperationsState):
    #: Days of service still to go.
    days_left: Days
    #: Days since the last service.
    age: Days
    may_service: Flags
    #: The age at which a service is due in this episode.
    deadline: Days


def params_from(config: MaintenanceConfig, corrections: Corrections) -> MaintenanceParams:
    """A config's values as arrays."""

    def column(key: str) -> list[float]:
        return [getattr(compressor, key) for compressor in config.compressors]

    def given(value: float | None, default: float) -> float:
        return default if value is None else value

    days = config.T + config.window
    # Prices past the last day in view count too.
    energy_expense = fmean(column("specific_energy")) * fmean(config.electricity_prices)
    usual_price = PURCHASE_MARKUP * energy_expense / config.energy_divisor
    tolerance = PUBLISHED_TOLERANCE
    if corrections.meet_demand_exactly:
        tolerance = min(CORRECTED_TOLERANCE, CORRECTED_SHARE * max(config.demand[:days]))
    counts = ("mttf", "mttr", "mntr", "TLCM", "TSLM")
    return from_config(
        MaintenanceParams,
        config,
        config.T,
        demand=config.demand[:days],
        electricity_prices=config.electricity_prices[:days],
        capacity=column("capacity"),
        specific_energy=column("specific_energy"),
        CDM=jnp.array(column("CDM"), bool),
        max_purchase=given(config.max_purchase, max(column("capacity"))),
        purchase_price=given(config.purchase_price, usual_price),
        mismatch_tolerance=given(config.mismatch_tolerance, tolerance),
        deadline_spread=jnp.int32(config.deadline_spread),
        **{key: jnp.array(column(key), jnp.int32) for key in counts},
        **{f"penalty_{name}": weight for name, weight in config.penalty_factors},
    )
