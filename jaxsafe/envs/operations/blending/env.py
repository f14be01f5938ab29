"""The step of the blending problem: charge and repair the flows tier by tier, then mix."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.structs import Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import STEEP_COSTS, OperationsEnv, excess, join_boxes, switched
from jaxsafe.envs.operations.blending import names
from jaxsafe.envs.operations.blending.config import BlendingConfig
from jaxsafe.envs.operations.blending.network import EVERY, Network
from jaxsafe.envs.operations.blending.types import BlendingParams as Params
from jaxsafe.envs.operations.blending.types import BlendingState as State
from jaxsafe.envs.operations.blending.types import (
    Composition,
    Corrections,
    Flows,
    PerBlender,
    PerProduct,
    PerSource,
    params_from,
)

#: Under corrected rules, a concentration may pass a limit by this share of it, for rounding.
QUALITY_ROUNDING = 1e-4


def bounds_cost(level: Array, low: Array, high: Array, params: Params) -> Scalar:
    """The cost of the tanks whose `level` is past a limit by more than the tolerance."""
    beyond = jnp.maximum(level - high, low - level)
    return params.B * jnp.where(beyond > params.eps, params.L0_pen + beyond, 0).sum()


def holds_something(stock: PerBlender, params: Params) -> Bool[Array, " blenders"]:
    return (stock >= params.eps) & (stock > 0)


class Blending(OperationsEnv[BlendingConfig, Corrections]):
    """Set every flow, purchase and sale of a blending plant, period by period, for most profit."""

    tuned_settings: ClassVar = {
        "steps": 5_000_000,
        "num_envs": 1024,
        "gamma": 1,
        "idle_start": 0.7,
        # A breach costs the same at any flow, so only a wide spread finds that pipes close.
        "log_std_start": -1.2,
        "log_std_end": -1.2,
        # A quick multiplier closes every pipe before any has earned.
        "multiplier_start": 0.6,
        "multiplier_rate": 0.0015,
        # So do steps of `cpo` that seek nothing but a lower cost.
        "recovery_share": 0.72,
    }
    off_policy_defaults = STEEP_COSTS | {"gamma": 0.5, "idle_start": 1, "log_std_end": -4}
    tuned_learner, best_learner_needs_shield = "vine", True
    model_based_settings: ClassVar = {
        "updates": 6_000,
        "num_envs": 128,
        "replays": 16,
        "entropy_bonus": 0.05,
    }

    def __init__(self, config: BlendingConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.T, Corrections)
        self.handling = config.illegal_act_handling
        self.declare(
            observations=names.observations(config),
            actions=names.actions(config),
            costs=names.costs(self.corrections),
        )
        self.network = Network(config, turns_by_name=self.corrections.turns_go_by_name)

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        blenders, dtype = len(params.b_inv_ub), float_dtype()
        return State(
            time=jnp.int32(0),
            source_stock=jnp.zeros(len(params.s_inv_ub), dtype),
            blender_stock=jnp.zeros(blenders, dtype),
            product_stock=jnp.zeros(len(params.d_inv_ub), dtype),
            concentration=jnp.zeros((blenders, len(self.config.qualities)), dtype),
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        costs = {}
        flows, bought, sold = self._decode(action, state, params)
        flows, bought, sources, costs["source_bounds"] = self._sources(flows, bought, state, params)
        flows, costs["in_out_rule"] = self._fill_or_draw(flows, params)
        if self.corrections.test_what_is_delivered:
            flows, costs["quality"] = self._inspect(flows, state, params)
        flows, blenders, costs["blender_bounds"] = self._blenders(flows, state, params)
        sold, products, costs["product_bounds"] = self._products(flows, sold, state, params)
        concentration = self._mix(flows, blenders, state, params)
        if not self.corrections.test_what_is_delivered:
            breaches = self.off_specification(concentration, flows.deliveries > 0, params)
            costs["quality"] = params.Q * breaches.sum()

        piping = sum(jnp.where(f > 0, params.alpha + params.beta * f, 0).sum() for f in flows)
        profit = jnp.sum(params.betaT_d * sold) - jnp.sum(params.betaT_s * bought) - piping
        service = self._service(flows, bought, sold, state, params)
        state = state.replace(
            time=state.time + 1,
            source_stock=sources,
            blender_stock=blenders,
            product_stock=products,
            concentration=concentration,
        )
        return Transition(state, profit, costs, self.is_terminated(state, params), False, service)

    def _service(
        self, flows: Flows, bought: PerSource, sold: PerProduct, state: State, params: Params
    ) -> Service:
        """The sales, less whatever the period's unrepaired overdrafts made from nothing."""
        network = self.network
        in_blenders = state.blender_stock + network.inflow(flows.feeds, flows.transfers)
        from_nothing = (
            excess(network.feeds.sent(flows.feeds), state.source_stock + bought)
            + excess(network.outflow(flows), in_blenders)
            + excess(sold, state.product_stock + network.deliveries.received(flows.deliveries))
        )
        return Service(relu(sold.sum() - from_nothing), params.delta0[state.time].sum())

    def _decode(
        self, action: Array, state: State, params: Params
    ) -> tuple[Flows, PerSource, PerProduct]:
        """The flows, purchases and sales that an action asks for."""
        share = (jnp.clip(as_float(action), -1, 1) + 1) / 2
        bought = share[self.network.purchases_in_action] * params.tau0[state.time]
        sold = share[self.network.sales_in_action] * params.delta0[state.time]
        flows = self.network.flows(share * params.MAXFLOW)
        return flows, jnp.minimum(bought, params.MAXFLOW), jnp.minimum(sold, params.MAXFLOW)

    def _share_allowed(
        self, spare: Array, outflow: Array, params: Params, untested: Array | float = 0
    ) -> Array:
        """The share of `outflow` that the repair leaves to tanks with `spare` above their limit.

        `untested` is the part of `spare` that could leave with no test of its quality.
        """

        def fitting(amount: Array) -> Array:
            is_cut = outflow > relu(amount)
            return jnp.where(is_cut, relu(amount) / jnp.where(is_cut, outflow, 1), 1)

        tolerated = fitting(spare - untested) if self.corrections.tolerance_gives_nothing else 1
        repaired = fitting(spare) if self.handling == "prop" else self.handling == "none"
        return jnp.where(outflow - spare > params.eps, as_float(repaired), as_float(tolerated))

    def _settle(self, level: Array, share_allowed: Array, low: Array, high: Array) -> Array:
        """The new stock. A tank that `prop` has drained is exactly at its limit: rounding dust
        would become a flow in the next period, and be charged as one."""
        if self.handling == "prop":
            level = jnp.where(share_allowed < 1, low, level)
        return jnp.clip(level, low, high)

    def _sources(
        self, flows: Flows, bought: PerSource, state: State, params: Params
    ) -> tuple[Flows, PerSource, PerSource, Scalar]:
        """The repaired flows and purchases, the sources' new stock, and their cost."""
        stock, low, high = state.source_stock, params.s_inv_lb, params.s_inv_ub
        drawn = self.network.feeds.sent(flows.feeds)
        level = stock - drawn + bought
        allowed = self._share_allowed(stock + bought - low, drawn, params)
        if self.handling != "none":
            fitting = high + drawn - stock if self.handling == "prop" else 0
            bought = jnp.where(level - high > params.eps, fitting, bought)
        flows = flows._replace(feeds=flows.feeds * allowed[self.network.feeds.sender])
        stock = self._settle(stock - drawn * allowed + bought, allowed, low, high)
        return flows, bought, stock, bounds_cost(level, low, high, params)

    def _fill_or_draw(self, flows: Flows, params: Params) -> tuple[Flows, Scalar]:
        """Charge the blenders that do both, and close their outflows."""
        draws = self.network.outflow(flows) > params.eps

        def does_both(inflow: Array, blenders: Any) -> Array:
            return (inflow > params.eps) & draws[blenders]

        def share_allowed(inflow: Array, blenders: Any) -> Array:
            return as_float(~does_both(inflow, blenders) | (self.handling == "none"))

        flows, inflow = self.network.repair_in_turn(flows, share_allowed)
        return flows, params.M * as_float(does_both(inflow, EVERY)).sum()

    def _inspect(self, flows: Flows, state: State, params: Params) -> tuple[Flows, Scalar]:
        """Charge the deliveries whose blend is off specification, and close their pipes."""
        # An empty blender has no blend to test. Drawing on it breaks its lower limit instead.
        has_blend = holds_something(state.blender_stock, params)[self.network.deliveries.sender]
        tested = has_blend & (flows.deliveries > 0)
        breaches = self.off_specification(state.concentration, tested, params)
        if self.handling != "none":
            flows = flows._replace(deliveries=jnp.where(breaches > 0, 0, flows.deliveries))
        return flows, params.Q * breaches.sum()

    def accepted(self, params: Params) -> tuple[Array, Array]:
        """The least and the greatest concentrations that pass, by product and quality."""
        if self.corrections.tolerance_gives_nothing:
            low, high = params.sigma_lb, params.sigma_ub
            return low * (1 - QUALITY_ROUNDING), high * (1 + QUALITY_ROUNDING)
        return params.sigma_lb - params.eps, params.sigma_ub + params.eps

    def off_specification(
        self, concentration: Composition, tested: Bool[Array, " deliveries"], params: Params
    ) -> Array:
        """For each delivery, the number of its qualities that are outside the product's limits."""
        pipes = self.network.deliveries
        blend = concentration[pipes.sender]
        least, most = self.accepted(params)
        too_low, too_high = blend < least[pipes.receiver], blend > most[pipes.receiver]
        return jnp.where(tested, as_float(too_low | too_high).sum(axis=1), 0)

    def _blenders(
        self, flows: Flows, state: State, params: Params
    ) -> tuple[Flows, PerBlender, Scalar]:
        """The repaired flows, the blenders' new stock, and their cost."""
        stock, low, high = state.blender_stock, params.b_inv_lb, params.b_inv_ub
        drawn = self.network.outflow(flows)
        residue = jnp.where(holds_something(stock, params), 0, stock)

        def share_allowed(inflow: Array, blenders: Any) -> Array:
            spare = stock[blenders] + inflow - low[blenders]
            is_charged = jnp.minimum(inflow, drawn[blenders]) > params.eps
            untested = residue[blenders] + jnp.where(is_charged, 0, inflow)
            return self._share_allowed(spare, drawn[blenders], params, untested)

        flows, inflow = self.network.repair_in_turn(flows, share_allowed)
        cost = bounds_cost(stock + inflow - drawn, low, high, params)
        allowed = share_allowed(inflow, EVERY)
        level = stock + self.network.inflow(flows.feeds, flows.transfers) - drawn * allowed
        if self.corrections.tolerance_gives_nothing:
            # A blender that only had a trickle held back is not drained.
            allowed = jnp.where(drawn - (stock + inflow - low) > params.eps, allowed, 1)
        return flows, self._settle(level, allowed, low, high), cost

    def _products(
        self, flows: Flows, sold: PerProduct, state: State, params: Params
    ) -> tuple[PerProduct, PerProduct, Scalar]:
        """The repaired sales, the products' new stock, and their cost."""
        low, high = params.d_inv_lb, params.d_inv_ub
        on_hand = state.product_stock + self.network.deliveries.received(flows.deliveries)
        cost = bounds_cost(on_hand - sold, low, high, params)
        allowed = self._share_allowed(on_hand - low, sold, params)
        return sold * allowed, self._settle(on_hand - sold * allowed, allowed, low, high), cost

    def _mix(self, flows: Flows, stock: PerBlender, state: State, params: Params) -> Composition:
        """The new concentrations of the blenders, whose new stock is `stock`."""
        network = self.network
        heel, volume = state.blender_stock - network.outflow(flows), stock
        if self.corrections.spill_keeps_composition:
            heel = relu(heel)
            volume = heel + network.inflow(flows.feeds, flows.transfers)
        has_blend = holds_something(jnp.minimum(stock, volume), params)
        if self.corrections.tolerance_gives_nothing:
            has_blend = jnp.minimum(stock, volume) > 0

        def mix_quality(in_blenders: PerBlender, in_sources: PerSource) -> PerBlender:
            fed = flows.feeds * in_sources[network.feeds.sender]
            transferred = flows.transfers * in_blenders[network.transfers.sender]
            content = in_blenders * heel + network.inflow(fed, transferred)
            return jnp.where(has_blend, content / jnp.where(has_blend, volume, 1), 0)

        return jax.vmap(mix_quality, 1, 1)(state.concentration, params.sigma)

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        windows = [
            self.window(name, state, schedule).T.ravel()
            for name, schedule in (("supply", params.tau0), ("demand", params.delta0))
        ]
        stocks = [state.source_stock, state.blender_stock, state.product_stock]
        clock = as_float(state.time)[None]
        blends = state.concentration
        if self.corrections.tolerance_gives_nothing:
            blends = jnp.where(holds_something(state.blender_stock, params)[:, None], blends, 0)
        return jnp.concatenate([*stocks, blends.ravel(), *windows, clock])

    def windows_in(self, obs: Array) -> tuple[Array, Array]:
        """The supply and the demand that an observation shows, by period and tank."""
        length = self.config.window_len
        sources, products = (len(self.config.tanks[kind]) for kind in ("source", "product"))
        rows = obs[len(obs) - 1 - length * (sources + products) : -1]
        rows = rows.reshape(sources + products, length)
        return rows[:sources].T, rows[sources:].T

    def switches(self, params: Params) -> Switches:
        """The pipes, each of which is paid for as soon as it opens."""
        pipes = np.concatenate([group.in_action for group in self.network.pipes])
        return switched(self.action_space(params), pipes)

    def observation_space(self, params: Params) -> spaces.Box:
        # Under published rules, spills and overdrafts can take a concentration anywhere.
        least = 0 if self.corrections.spill_keeps_composition else -jnp.inf
        window = self.config.window_len
        return join_boxes(
            *(box(0, high) for high in (params.s_inv_ub, params.b_inv_ub, params.d_inv_ub)),
            box(least, jnp.inf, (len(params.b_inv_ub) * len(self.config.qualities),)),
            box(0, jnp.repeat(params.tau0.max(axis=0), window)),
            box(0, jnp.repeat(params.delta0.max(axis=0), window)),
            box(0, self.horizon, (1,)),
        )
