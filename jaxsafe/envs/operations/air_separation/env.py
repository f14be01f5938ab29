"""The step of the air separation unit: make, ship at midnight, and spill what does not fit."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.core.env import Service, Switches, Transition, box
from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.air_separation import hull, names
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS, AirSeparationConfig
from jaxsafe.envs.operations.air_separation.types import AirSeparationParams as Params
from jaxsafe.envs.operations.air_separation.types import AirSeparationState as State
from jaxsafe.envs.operations.air_separation.types import Corrections, PerProduct, params_from
from jaxsafe.envs.operations.base import OperationsEnv, join_boxes
from jaxsafe.envs.operations.units import breach

LAST_HOUR = HOURS - 1
#: A stock is a sum over many hours, so it is rounded as a value this many times its size is.
DRIFT = 4


class AirSeparation(OperationsEnv[AirSeparationConfig, Corrections]):
    """Choose each hour's operating point, to fill the daily orders for the least electricity."""

    step_name = "Hour"
    tuned_settings: ClassVar = {
        "steps": 5_000_000,
        # Product is made many hours before it is shipped.
        "gamma": 0.99,
        "num_envs": 32,
        # In the middle of the box the plant never stops, and its tanks overflow.
        "idle_start": 0.65,
        "multiplier_start": 1.5,
        "multiplier_rate": 0.01,
        "multiplier_max": 2,
        "log_std_end": -2.5,
    }
    tuned_learner, best_learner_needs_shield = "vine", True
    model_based_settings: ClassVar = {"updates": 2_000, "learning_rate": 1e-2}

    def __init__(self, config: AirSeparationConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.T, Corrections)
        #: The labels of the operating points that the action weights.
        self.vertices = hull.vertices(config.operating_points)
        self.declare(
            observations=names.observations(config),
            actions=names.actions(self.vertices),
            costs=names.COSTS,
        )

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.vertices)

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        return State(time=jnp.int32(0), stock=as_float(params.IV_i))

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        running, made = self.produce(as_float(action), params)
        energy = params.dynamic_cost * made.sum() + jnp.where(running, params.fixed_cost, 0)
        bill = params.price[state.time] * energy

        day, hour = jnp.divmod(state.time, HOURS)
        ordered = jnp.where(hour == LAST_HOUR, params.demand[day], 0)
        on_hand = state.stock + made
        # Shipping comes first, so the last hour's output may pass through a full tank.
        shipped = jnp.minimum(ordered, on_hand)
        left = on_hand - shipped
        drift = DRIFT * self.corrections.forgive_rounding
        spilled = breach(left - params.IV_u, drift * left)
        if not self.corrections.charge_overflow_in_full:
            is_large = spilled > params.overflow_discount_above
            spilled = jnp.where(is_large, spilled / params.overflow_discount, spilled)

        costs = {
            "tank_overflow": params.overflow_penalty * spilled,
            "demand_shortfall": params.shortfall_penalty
            * breach(ordered - on_hand, drift * ordered),
        }
        state = state.replace(time=state.time + 1, stock=jnp.minimum(left, params.IV_u))
        service = Service(shipped.sum(), ordered.sum())
        return Transition(state, -bill, costs, self.is_terminated(state, params), False, service)

    def produce(self, action: Array, params: Params) -> tuple[Bool[Array, ""], PerProduct]:
        """Whether the plant runs, and what it makes."""
        weights = jnp.clip(action, 0, 1)
        total = weights.sum()
        if self.corrections.small_weights_mean_off:
            running = total >= params.run_threshold
        else:
            running = total > 0
        shares = jnp.where(running, weights, 0) / jnp.where(running, total, 1)
        # One sum for each product: XLA is slow at reducing a middle axis.
        return running, jnp.stack([jnp.sum(shares * column) for column in params.vertices.T])

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        params = self.default_params if params is None else params
        prices, orders = self._prices(state, params), self._orders(state, params)
        return jnp.concatenate([prices, orders.ravel(), state.stock])

    def _prices(self, state: State, params: Params) -> Float[Array, " window"]:
        """Prices up to the last midnight in view, and then their mean."""
        window, prices = self.config.window, self.window("price", state, params.price)
        known = window - state.time % HOURS
        is_known = jnp.arange(window) < known
        return jnp.where(is_known, prices, jnp.where(is_known, prices, 0).sum() / known)

    def _orders(self, state: State, params: Params) -> Float[Array, "products days hours"]:
        """Each day's orders, at the number of hours from now until they fall due."""
        days = self.config.days_in_view
        today, hour = jnp.divmod(state.time, HOURS)
        orders = self.window("demand", state, params.demand).T
        if self.corrections.hide_orders_past_the_end:
            falls_due = today + jnp.arange(days) < self.horizon // HOURS
            orders = jnp.where(falls_due[None], orders, 0)
        is_midnight = jnp.arange(HOURS) == LAST_HOUR - hour
        return jnp.where(is_midnight[None, None], orders[..., None], 0)

    def action_space(self, params: Params | None = None) -> spaces.Box:
        return box(0, 1, (len(self.vertices),))

    def switches(self, params: Params) -> Switches:
        """One, for the whole plant."""
        return Switches(np.zeros(len(self.vertices), int), off=0, low=0, high=1)

    def observation_space(self, params: Params) -> spaces.Box:
        window = self.config.window
        return join_boxes(
            box(-jnp.inf, jnp.inf, (window,)),
            box(0, jnp.inf, (len(PRODUCTS) * window,)),
            box(0, jnp.maximum(params.IV_u, params.IV_i)),
        )
