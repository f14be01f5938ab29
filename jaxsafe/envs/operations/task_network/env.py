"""The step of a task network: deliver, start the batches that fit, sell, and buy."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import ROUNDING, Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import (
    OperationsEnv,
    from_unit_box,
    join_boxes,
    numpy_for,
    switched,
)
from jaxsafe.envs.operations.groups import index_table, overwritten
from jaxsafe.envs.operations.task_network import names
from jaxsafe.envs.operations.task_network.config import TaskNetworkConfig
from jaxsafe.envs.operations.task_network.layout import Layout, tasks_of
from jaxsafe.envs.operations.task_network.types import (
    Corrections,
    PerMode,
    PerResource,
    params_from,
)
from jaxsafe.envs.operations.task_network.types import TaskNetworkParams as Params
from jaxsafe.envs.operations.task_network.types import TaskNetworkState as State

# In units of batch: a smaller request is idle, a smaller change is free, a smaller batch is none.
IDLE, ALTERED, STARTED = 1e-3, 1e-4, 1e-8
# Under corrected rules, the first two shrink in step with batches below this size.
SMALL_BATCH = 10.0
#: Under corrected rules, the smallest batch needs an action just above 0.
LEAST_ACTION = 1e-30


def slack(stock: Any, params: Params) -> Any:
    """How near a bound counts as on it. A cut batch lands exactly there, give or take rounding."""
    return numpy_for(stock, params.tolerance).maximum(params.tolerance, ROUNDING * abs(stock))


class TaskNetwork(OperationsEnv[TaskNetworkConfig, Corrections]):
    """Choose every task's batch, period by period, to serve known demand for most profit."""

    tuned_learner, best_learner_needs_shield = "hdpo", True
    model_based_settings: ClassVar = {
        "updates": 2_000,
        "learning_rate": 1e-2,
        "entropy_bonus": 0.08,
    }

    def __init__(self, config: TaskNetworkConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.horizon, Corrections)
        self.layout = Layout(config, gross=self.corrections.inputs_must_be_on_hand)
        self._total_demand = config.total_demand or np.inf
        self.declare(
            observations=names.observations(config, self.corrections),
            actions=names.actions(config, self.corrections),
            costs=names.costs(config, self.corrections),
        )

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.layout)

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        queue = jnp.zeros(self.layout.queue_length, float_dtype())
        return State(time=jnp.int32(0), stock=as_float(params.X0), queue=queue)

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        layout, corrections = self.layout, self.corrections
        delivered, asked, request, batches, blocked = self.launch(state, action, params)
        per_task = layout.per_task(batches)
        stock = self._consume(delivered, per_task, params)

        low, high = self._out_of_bounds(stock, params)
        infeasible = (low | high).any()
        if self.config.chooses_equipment and not corrections.count_stocks_after_use:
            low, high = (infeasible & side for side in self._out_of_bounds(delivered, params))
        held = as_float((batches > 0) & (~infeasible | corrections.equipment_is_conserved))
        held = held[layout.holder]
        outputs = params.made * per_task[tasks_of(layout.outputs)]
        later = jnp.pad(state.queue[layout.num_bounded :], (0, layout.num_bounded))
        queue = later + layout.per_slot(jnp.append(outputs, held))

        stock, profit, service = self._trade(stock - layout.per_held(held), state.time, params)
        repaired = layout.is_bounded & ~(layout.is_equipment & corrections.equipment_is_conserved)
        stock = jnp.where(infeasible & repaired, jnp.clip(stock, params.Xmin, params.Xmax), stock)

        weight = params.cost_coefficient
        altered = weight * params.sanitization_cost_weight
        free_cut = ALTERED * self.batch_unit(params)
        if corrections.thresholds_fit_units:
            free_cut = jnp.maximum(free_cut, 2 * ROUNDING * request)
        charges = {
            "stock_cut": (altered, ~blocked & (request - batches > free_cut)),
            "equipment_busy": (altered, blocked),
            "tiny_batch": (altered, (asked > ALTERED) & (asked <= IDLE)),
            "inventory_low": (weight, low),
            "inventory_high": (weight, high),
            "inventory_bounds": (weight, low | high),
        }
        costs = {name: charges[name][0] * charges[name][1].sum() for name in self.cost_names}
        reward = profit - self._utility_expense(per_task, state.time, params)
        state = state.replace(time=state.time + 1, stock=stock, queue=queue)
        return Transition(state, reward, costs, self.is_terminated(state, params), False, service)

    def launch(self, state: State, action: Array, params: Params) -> tuple[Array, ...]:
        """The stock after deliveries; the batches asked for, requested, started and blocked."""
        layout = self.layout
        arriving = state.queue[: layout.num_bounded]
        delivered = state.stock + jnp.pad(arriving, (layout.num_reactants, 0))
        live = as_float(action)[layout.live_entries]
        asked, request = self._decode(live, params), self.request(live, params)
        return delivered, asked, request, *self._allocate(request, delivered, params)

    def request(self, live: PerMode, params: Params) -> PerMode:
        """The batches that an action's live entries ask for, without those that count as none."""
        asked = self._decode(live, params)
        return jnp.where(asked > IDLE * self.batch_unit(params), asked, 0)

    def batch_unit(self, params: Params) -> Any:
        """What `IDLE` and `ALTERED` are counted in, for each mode."""
        if not self.corrections.thresholds_fit_units:
            return numpy_for(params.Vmax).ones_like(params.Vmax)
        return numpy_for(params.Vmax).minimum(self.batch_size(params) / SMALL_BATCH, 1)

    def batch_size(self, params: Params) -> Any:
        """Each mode's largest batch, or the episode's whole demand if that is less."""
        return numpy_for(params.Vmax).minimum(params.Vmax, self._total_demand)

    def _decode(self, action: PerMode, params: Params) -> PerMode:
        action = jnp.clip(action, -1, 1)
        if self.corrections.tasks_can_idle:
            return jnp.where(action > 0, params.Vmin + action * (params.Vmax - params.Vmin), 0)
        return from_unit_box(action, params.Vmin, params.Vmax)

    def _allocate(
        self, request: PerMode, stock: PerResource, params: Params
    ) -> tuple[PerMode, Bool[Array, " modes"]]:
        """The batches that start, and the requests that find their equipment taken.

        Modes go in turn, since one that is blocked must leave its other needs to the next.
        """
        layout, corrections = self.layout, self.corrections
        floor = jnp.where(
            layout.is_equipment & (not corrections.equipment_is_conserved), 0, params.Xmin
        )
        # What can be drawn on, each mode's two results, and an entry for the tables' padding. With
        # one read and one write XLA updates it in place; with more, it copies it for every mode.
        ledger = jnp.concatenate([stock - floor, jnp.zeros(2 * len(request)), jnp.full(1, jnp.inf)])
        margin = slack(jnp.append(stock, 0), params)
        rates = jnp.append(params.consumed, 0)[layout.limiting_links]
        # Under corrected rules, requests and stocks have each been tested against a threshold.
        least = 0 if corrections.thresholds_fit_units else STARTED

        def start(ledger: Array, mode: tuple[Any, ...]) -> tuple[Array, None]:
            wanted, smallest, stocks, rate, equipment, results = mode
            needs = jnp.append(stocks, equipment)
            on_hand, idle = jnp.split(ledger[needs], [len(stocks)])
            room = jnp.where(on_hand > margin[stocks], on_hand, 0)
            most = jnp.min(jnp.where(rate > 0, room / jnp.where(rate > 0, rate, 1), jnp.inf))
            size = jnp.where(wanted <= most, wanted, jnp.where(most >= smallest, most, 0))
            ready, equipped = size > least, (idle > 0).all()
            batch = jnp.where(ready & equipped, size, 0)
            if corrections.batches_share_their_inputs:
                on_hand -= rate * batch
            outcome = jnp.stack([batch, ready & ~equipped])
            written = jnp.concatenate([on_hand, idle - (batch > 0), outcome])
            return overwritten(ledger, jnp.append(needs, results), written), None

        results = index_table(np.arange(2 * len(request)).reshape(-1, 2) + len(stock))
        tables = (layout.limiting_stocks, rates, layout.needed_equipment, results)
        smallest = params.Vmin * (1 - ROUNDING * corrections.thresholds_fit_units)
        modes: tuple[Any, ...] = (request, smallest, *tables)
        if corrections.serve_in_recipe_order and (np.diff(layout.turns) < 0).any():
            modes = tuple(column[layout.turns] for column in modes)
        ledger, _ = short_scan(start, as_float(ledger), modes)
        batches, blocked = ledger[len(stock) : -1].reshape(-1, 2).T
        return batches, blocked > 0

    def _consume(self, stock: PerResource, per_task: Array, params: Params) -> PerResource:
        layout = self.layout
        used = layout.per_input(params.consumed * per_task[tasks_of(layout.inputs)])
        # The rounding error of a large stock must not outlive it.
        emptied = (used > 0) & (jnp.abs(stock - used - params.Xmin) <= slack(stock, params))
        return jnp.where(emptied & layout.is_bounded, params.Xmin, stock - used)

    def _out_of_bounds(self, stock: PerResource, params: Params) -> tuple[Array, Array]:
        return (
            (stock < params.Xmin - slack(params.Xmin, params)) & self.layout.is_bounded,
            (stock > params.Xmax + slack(params.Xmax, params)) & self.layout.is_bounded,
        )

    def _trade(
        self, stock: PerResource, time: Array, params: Params
    ) -> tuple[PerResource, Scalar, Service]:
        """Serve the period's demand, and buy the reactants that ran short."""
        products = self.layout.products
        cuts = [self.layout.num_reactants, products.start, products.stop]
        reactants, intermediates, on_hand, equipment = jnp.split(stock, cuts)
        demand, floor = params.demand[time], jnp.minimum(params.Xmin[products], on_hand)
        sold = jnp.minimum(on_hand - floor, demand)
        sales = params.product_price * (sold - params.shortage_factor * (demand - sold))
        purchases = params.reactant_price * relu(-reactants)
        left = jnp.maximum(on_hand - demand, floor)
        stock = jnp.concatenate([relu(reactants), intermediates, left, equipment])
        return stock, sales.sum() - purchases.sum(), Service(sold.sum(), demand.sum())

    def _utility_expense(self, per_task: Array, time: Array, params: Params) -> Scalar:
        uses = self.layout.utilities
        prices = params.utility_costs[time][index_table([use.target for use in uses])]
        return jnp.sum(params.utility_use * prices * per_task[tasks_of(uses)])

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        demand = (self.default_params if params is None else params).demand
        first = state.time if self.corrections.show_coming_demand else relu(state.time - 1)
        padded = jnp.pad(-as_float(demand), ((0, self.horizon), (0, 0)))
        ahead = self.window("demand", state.replace(time=first), padded)
        ahead = ahead if state.outlook is None else 0 - ahead
        return jnp.concatenate([state.stock, state.queue, ahead.ravel()])

    def idle_action(self, params: Params) -> Array:
        return super().idle_action(params) * (not self.corrections.tasks_can_idle)

    def switches(self, params: Params) -> Switches:
        """Whether each batch starts, where a task can idle."""
        starts = self.layout.live_entries if self.corrections.tasks_can_idle else np.zeros(0)
        return switched(self.action_space(params), starts, low=LEAST_ACTION)

    def observation_space(self, params: Params) -> spaces.Box:
        fullest = jnp.maximum(params.X0, params.Xmax + slack(params.Xmax, params))
        return join_boxes(
            box(0, fullest),
            box(0, jnp.inf, (self.layout.queue_length,)),
            box(-jnp.inf, 0, (params.demand.size,)),
        )
