"""The parameters, state and rules of the air separation unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxtyping import Array, Float

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS, AirSeparationConfig
from jaxsafe.envs.operations.base import OperationsParams, OperationsState

PerProduct = Float[Array, " products"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    small_weights_mean_off: bool
    charge_overflow_in_full: bool
    hide_orders_past_the_end: bool
    forgive_rounding: bool


class AirSeparationParams(OperationsParams):
    """Named as in the config file. Products are in the order LIN, LOX, LAR."""

    price: Float[Array, " hours"]
    demand: Float[Array, "days products"]
    IV_u: PerProduct
    IV_i: PerProduct
    fixed_cost: Scalar
    dynamic_cost: Scalar
    #: The points of `liq_prod_data` that are corners of the operating region.
    vertices: Float[Array, "vertices products"]
    overflow_penalty: Scalar
    shortfall_penalty: Scalar
    overflow_discount_above: Scalar
    overflow_discount: Scalar
    run_threshold: Scalar


class AirSeparationState(OperationsState):
    stock: PerProduct


def params_from(config: AirSeparationConfig, vertices: Sequence[str]) -> AirSeparationParams:
    """A config's values as arrays, given the labels of its vertices."""

    def by_product(values: Mapping[str, float]) -> list[float]:
        return [values[product] for product in PRODUCTS]

    points, hours = config.operating_points, range(1, HOURS + 1)
    return from_config(
        AirSeparationParams,
        config,
        config.T,
        price=[config.price[day][hour] for day in config.days for hour in hours],
        demand=[by_product(config.demand[day]) for day in config.days],
        IV_u=by_product(config.IV_u),
        IV_i=by_product(config.IV_i),
        fixed_cost=config.fixed_cost[0],
        dynamic_cost=config.dynamic_cost[0],
        vertices=[points[vertex] for vertex in vertices],
    )
