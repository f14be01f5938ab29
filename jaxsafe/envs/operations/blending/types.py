"""The parameters, state and rules of the blending problem."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import ROUNDING, Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.blending.config import DEFAULT_EPS, TABLES, BlendingConfig
from jaxsafe.envs.operations.units import fitted, usable

PerSource = Float[Array, " sources"]
PerBlender = Float[Array, " blenders"]
PerProduct = Float[Array, " products"]
Composition = Float[Array, "blenders qualities"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    test_what_is_delivered: bool
    spill_keeps_composition: bool
    tolerance_gives_nothing: bool
    tolerance_fits_units: bool
    turns_go_by_name: bool
    narrow_unlimited_ranges: bool


class Flows(NamedTuple):
    """A period's flow in every pipe."""

    feeds: Float[Array, " source_to_blender"]
    transfers: Float[Array, " blender_to_blender"]
    deliveries: Float[Array, " blender_to_product"]


class BlendingParams(OperationsParams):
    """Named as in the config file, by tank in observation order."""

    tau0: Float[Array, "padded_periods sources"]
    delta0: Float[Array, "padded_periods products"]
    sigma: Float[Array, "sources qualities"]
    sigma_lb: Float[Array, "products qualities"]
    sigma_ub: Float[Array, "products qualities"]
    s_inv_lb: PerSource
    s_inv_ub: PerSource
    b_inv_lb: PerBlender
    b_inv_ub: PerBlender
    d_inv_lb: PerProduct
    d_inv_ub: PerProduct
    betaT_s: PerSource
    betaT_d: PerProduct
    MAXFLOW: Scalar
    alpha: Scalar
    beta: Scalar
    B: Scalar
    L0_pen: Scalar
    M: Scalar
    Q: Scalar
    eps: Scalar


class BlendingState(OperationsState):
    source_stock: PerSource
    blender_stock: PerBlender
    product_stock: PerProduct
    concentration: Composition


def params_from(config: BlendingConfig, corrections: Corrections) -> BlendingParams:
    """A config's values as arrays."""

    def by_tank(kind: str, key: str) -> list[Any]:
        rows = [getattr(config, key)[name] for name in config.tanks[kind]]
        return [[x[q] for q in config.qualities] for x in rows] if key.startswith("sigma") else rows

    def by_period(kind: str, table: Mapping[str, Mapping[int, float]]) -> np.ndarray:
        schedule = np.zeros((config.T + config.window_len, len(config.tanks[kind])))
        for name, column in config.tanks[kind].items():
            for period, amount in table[name].items():
                if period < len(schedule):
                    schedule[period, column] = amount
        return schedule

    supply, demand = by_period("source", config.tau0), by_period("product", config.delta0)
    most_flow, eps, need = config.MAXFLOW, config.eps, _most_needed(config, supply, demand)
    if corrections.narrow_unlimited_ranges:
        supply, demand = usable(supply, need), usable(demand, need)
        most_flow = float(usable(most_flow, need))
    if corrections.tolerance_fits_units:
        size = min(most_flow, need or np.inf)
        least = ROUNDING * size * (4 if eps == DEFAULT_EPS else 1)
        eps = max(fitted(eps, DEFAULT_EPS, 1e-4 * size), least)
    values = {"tau0": supply, "delta0": demand, "MAXFLOW": most_flow, "eps": eps}
    for kind, keys in TABLES.items():
        values |= {key: by_tank(kind, key) for key in keys if key not in values}
    return from_config(BlendingParams, config, config.T, **values)


def _most_needed(config: BlendingConfig, supply: np.ndarray, demand: np.ndarray) -> float:
    """The most that it can pay to buy, pipe or sell in a whole episode."""
    supplied = np.minimum(supply[: config.T], config.MAXFLOW).sum()
    if min(config.betaT_s[source] for source in config.tanks["source"]) < 0:
        return float(supplied)
    blended = config.T * sum(config.b_inv_ub[blender] for blender in config.tanks["blender"])
    floors = (config.s_inv_lb, config.b_inv_lb, config.d_inv_lb)
    sold = min(np.minimum(demand[: config.T], config.MAXFLOW).sum(), blended)
    return float(min(supplied, sold + sum(sum(floor.values()) for floor in floors)))
