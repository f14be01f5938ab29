"""The parameters, state and rules of a task network."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.task_network.config import DEFAULT_TOLERANCE, TaskNetworkConfig
from jaxsafe.envs.operations.task_network.layout import Layout
from jaxsafe.envs.operations.units import fitted

PerResource = Float[Array, " resources"]
PerMode = Float[Array, " modes"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    batches_share_their_inputs: bool
    inputs_must_be_on_hand: bool
    equipment_is_conserved: bool
    tasks_can_idle: bool
    count_stocks_after_use: bool
    show_coming_demand: bool
    serve_in_recipe_order: bool
    thresholds_fit_units: bool


class TaskNetworkParams(OperationsParams):
    """By resource in the observation's order, by live action entry, or task by task."""

    X0: PerResource
    Xmin: PerResource
    Xmax: PerResource
    Vmin: PerMode
    Vmax: PerMode
    #: Amounts for a unit of batch; net ones under published rules.
    consumed: Float[Array, " inputs"]
    made: Float[Array, " outputs"]
    utility_use: Float[Array, " uses"]
    utility_costs: Float[Array, "periods utilities"]
    #: These two are positive, unlike in the file.
    reactant_price: Float[Array, " reactants"]
    demand: Float[Array, "periods products"]
    product_price: Float[Array, " products"]
    shortage_factor: Scalar
    sanitization_cost_weight: Scalar
    cost_coefficient: Scalar
    tolerance: Scalar


class TaskNetworkState(OperationsState):
    #: Of each material, and the idle units of each equipment.
    stock: PerResource
    #: What arrives in each coming period, row by row, without the reactants.
    queue: Float[Array, " queue"]


def params_from(config: TaskNetworkConfig, layout: Layout) -> TaskNetworkParams:
    """A config's values as arrays."""
    resources, periods = config.resources.values(), range(1, config.horizon + 1)
    demand = np.zeros((config.horizon, len(config.products)))
    for column, name in enumerate(config.products):
        series = config.orders.get(name, {})
        demand[list(series), column] = list(series.values())
    prices = [config.utility_costs[name] for name in config.used_utilities]
    return from_config(
        TaskNetworkParams,
        config,
        config.horizon,
        X0=[resource.X0 for resource in resources],
        Xmin=[resource.Xmin for resource in resources],
        Xmax=[resource.Xmax for resource in resources],
        Vmin=[mode.smallest for mode in layout.modes],
        Vmax=[mode.largest for mode in layout.modes],
        consumed=[link.amount for link in layout.inputs],
        made=[link.amount for link in layout.outputs],
        utility_use=[link.amount for link in layout.utilities],
        utility_costs=[[series[period] for series in prices] for period in periods],
        reactant_price=[-reactant.cost for reactant in config.reactants.values()],
        demand=demand,
        product_price=[product.cost for product in config.products.values()],
        tolerance=fitted(config.tolerance, DEFAULT_TOLERANCE, 1e-5 * config.total_demand),
    )
