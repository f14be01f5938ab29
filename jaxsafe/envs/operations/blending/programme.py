"""A blending plant as a linear program that follows each source's stream through the blenders.

One thing is left out, as it is not linear: what leaves a blender has that blender's composition.
"""

from typing import Any

import numpy as np

from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.planning import to_unit_box
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, by_group, previous, total

# Float32 holds an action to well within this share of its range.
_PRECISION = 1e-6
# And a concentration, after mixing, to well within this share.
_BLEND_ROUNDING = 5e-6

#: The least and the greatest concentrations, by product and quality.
Limits = tuple[Any, Any]


class Programme:
    """Flows, stocks and profit. The transfers and then the deliveries are called draws.

    Args:
        tolerant: Admit all that the environment's tolerances let pass, as a bound must.
        integer: False lets the binaries take fractions.
    """

    def __init__(
        self, env: Blending, job: Job, *, tolerant: bool = False, integer: bool = True
    ) -> None:
        self.env, self.params, self._state = env, job.params, job.state
        params, state = job.params, job.state
        self._tolerant, self._integer = tolerant, integer
        self._eps = float(params.eps) * tolerant
        # Without a tolerance to absorb rounding, a plan has to keep clear of the tanks' limits.
        self._is_delicate = not tolerant and params.eps < _PRECISION * params.MAXFLOW
        network, periods = env.network, job.horizon
        self.sender = np.concatenate([network.transfers.sender, network.deliveries.sender])
        self.deliveries = slice(len(network.transfers.sender), None)

        supply, demand = (
            np.minimum(x[:periods], params.MAXFLOW) for x in (params.tau0, params.delta0)
        )
        tanks = len(params.s_inv_ub) + len(params.b_inv_ub)
        opening = state.source_stock.sum() + state.blender_stock.sum()
        all_there_is = opening + supply.sum() + periods * tanks * self._eps
        self.capacity = np.minimum(params.b_inv_ub, all_there_is) + 2 * self._eps
        #: A typical flow.
        self.size = min(x.max() or np.inf for x in (supply, demand, self.capacity, params.MAXFLOW))
        self.model = Model(self.size)
        self._bought = self.model.amounts(supply.shape, high=supply)
        self._sold = self.model.amounts(demand.shape, high=demand)
        self._feeds = self.model.amounts((periods, len(network.feeds.sender)))
        shape = self._feeds.shape
        self._feeding = self.switches(shape) if params.alpha else np.ones(shape)
        # What the tolerance gives can count as pure, so a bound follows one more stream.
        # So is each blend that is there at the start.
        (blends,) = np.nonzero(state.blender_stock > params.eps)
        streams = np.concatenate([params.sigma, state.concentration[blends]])
        self._sigma = np.pad(streams, ((0, int(tolerant)), (0, 0)))
        self._blends = np.arange(len(params.sigma), len(streams))
        first = np.zeros((len(self.capacity), len(self._sigma)))
        first[blends, self._blends] = state.blender_stock[blends]
        #: By period, draw and source.
        self.carried = self.model.amounts((periods, len(self.sender), len(self._sigma)))
        self.draws = total(self.carried, 2)
        #: By period, blender and source: after the period, and before it.
        self.held = self.model.amounts((periods, len(self.capacity), len(self._sigma)))
        self.held_before = previous(self.held, first)
        self.stock = total(self.held, 2)
        self.stock_before = previous(self.stock, first.sum(axis=1))
        self.filling, self.is_open = (
            self.switches(self.stock.shape),
            self.switches(self.draws.shape),
        )

        self._keep_tanks()
        self._keep_blenders()
        trade = total(params.betaT_d * self._sold) - total(params.betaT_s * self._bought)
        self.profit = trade - self._piping(supply, demand)

    def switches(self, shape: tuple[int, ...]) -> Linear:
        return self.model.variables(shape, high=1, integer=self._integer)

    def _keep_within(self, level: Linear, low: np.ndarray, high: np.ndarray) -> None:
        self.model.between(low, level, high, scale=self.params.MAXFLOW * self._is_delicate)

    def _clipping(self, shape: tuple[int, ...], low: np.ndarray) -> Linear:
        """What a tank gains or loses when a level within the tolerance is clipped to its limit."""
        if not self._tolerant:
            return np.zeros(shape)
        return self.model.amounts(shape, -self._eps, self._most_gained(low))

    def _most_gained(self, low: np.ndarray) -> np.ndarray:
        return self._eps * ((low > 0) | (not self.env.corrections.tolerance_gives_nothing))

    def _keep_tanks(self) -> None:
        params, network = self.params, self.env.network
        fed = by_group(self._feeds, network.feeds.sender, len(params.s_inv_ub))
        delivered = by_group(
            self.draws[:, self.deliveries], network.deliveries.receiver, len(params.d_inv_ub)
        )
        for opening, change, low, high in (
            (self._state.source_stock, self._bought - fed, params.s_inv_lb, params.s_inv_ub),
            (self._state.product_stock, delivered - self._sold, params.d_inv_lb, params.d_inv_ub),
        ):
            stock = self.model.amounts(change.shape)
            change = change + self._clipping(change.shape, low)
            self.model.equal(stock, previous(stock, opening) + change)
            self._keep_within(stock, low, high)

    def _keep_blenders(self) -> None:
        params, network, model = self.params, self.env.network, self.model
        arriving, leaving = np.zeros(self.held.shape, object), np.zeros(self.held.shape, object)
        for pipe, ends in enumerate(zip(network.feeds.receiver, network.feeds.sender, strict=True)):
            arriving[:, ends[0], ends[1]] += self._feeds[:, pipe]
        for pipe, blender in enumerate(network.transfers.receiver):
            arriving[:, blender] += self.carried[:, pipe]
        for blender in range(len(self.capacity)):
            leaving[:, blender] = total(self.carried[:, self.sender == blender], 1)

        clipping = self._clipping(self.held.shape, params.b_inv_lb[:, None])
        if self._tolerant:
            model.between(-self._eps, total(clipping, 2), self._most_gained(params.b_inv_lb))
        model.equal(self.held, self.held_before + arriving - leaving + clipping)
        self._keep_within(self.stock, params.b_inv_lb, params.b_inv_ub)
        inflow, outflow = total(arriving, 2), total(leaving, 2)
        model.at_most(inflow, self._eps + self.capacity * self.filling)
        model.at_most(outflow, self._eps + self.capacity * (1 - self.filling))
        # Implied where the binaries are whole, and much tighter where they are not.
        model.at_most(leaving, self.held_before + 2 * self._eps)
        model.at_most(self.stock_before + inflow, self.capacity + self._eps)

    def _piping(self, supply: np.ndarray, demand: np.ndarray) -> Linear:
        """Limit each pipe's flow, and return the expense of all."""
        params, network, model = self.params, self.env.network, self.model
        largest = np.minimum(self.capacity, params.MAXFLOW)
        steps = np.arange(1, len(supply) + 1)[:, None] * self._eps
        taken = params.d_inv_ub + demand + self._eps
        room = [np.broadcast_to(self.capacity, self.stock.shape)[:, network.transfers.receiver]]
        room.append(taken[:, network.deliveries.receiver])
        most = np.minimum(largest[self.sender], np.concatenate(room, axis=1))
        model.at_most(self.draws, most * self.is_open)

        so_far = self._state.source_stock + np.cumsum(supply, axis=0)
        on_offer = np.minimum(so_far + steps, params.s_inv_ub + supply + steps)
        most = np.minimum(largest[network.feeds.receiver], on_offer[:, network.feeds.sender])
        model.at_most(self._feeds, most * self._feeding)
        if not self._tolerant:
            model.at_most(self.is_open, 1 - self.filling[:, self.sender])
        pipes, volume = (
            total(self._feeding) + total(self.is_open),
            total(self._feeds) + total(self.draws),
        )
        return float(params.alpha) * pipes + float(params.beta) * volume

    def require_quality(
        self,
        streams: Linear,
        limits: Limits,
        waived: Linear = 0,
        leeway: float = 0.0,
    ) -> None:
        """Hold a mixture for each period and delivery within its product's `limits`.

        Args:
            streams: The mixtures, by period, delivery and source.
            limits: What each product accepts.
            waived: At 1 or more, that mixture is not tested.
            leeway: The amount of a quality by which a mixture may miss a limit.
        """
        pipes = self.env.network.deliveries
        waived = np.broadcast_to(np.asarray(waived, object), streams.shape[:2])
        for pipe, (blender, product) in enumerate(zip(pipes.sender, pipes.receiver, strict=True)):
            for beyond in self._beyond(limits, product):
                if beyond.max() > 0:
                    allowed = beyond.max() * self.capacity[blender] * waived[:, pipe] + leeway
                    self.model.at_most(total(beyond * streams[:, pipe], 1), allowed)

    def _beyond(self, limits: Limits, product: int) -> np.ndarray:
        """How far each source is past each of a product's limits, by limit and source."""
        sigma, (least, most) = self._sigma, (limit[product] for limit in limits)
        beyond = np.concatenate([least - sigma, sigma - most], axis=1)
        # A blend that was mixed to a limit must not fail it by rounding.
        beyond[self._blends] -= _BLEND_ROUNDING * np.concatenate([least, most])
        return beyond.T

    def count_feeds(self, limits: Limits) -> None:
        """Tighten the expense of pipes, where every blend is tested before it is drawn on.

        A good blend holds only so much of one source, so one feed can give no more than that.
        """
        network = self.env.network
        if not self.params.alpha:
            return
        pooled = {*network.transfers.sender, *network.transfers.receiver}
        trickles = (len(self.stock) + 2) * self._eps
        feeds = zip(network.feeds.sender, network.feeds.receiver, strict=True)
        for pipe, (source, blender) in enumerate(feeds):
            if blender in pooled:
                continue
            capacity, useful = self.capacity[blender], 0.0
            for product in network.deliveries.receiver[network.deliveries.sender == blender]:
                beyond = self._beyond(limits, product)
                beyond = beyond[beyond[:, source] > 0]
                offset = np.maximum(-beyond.min(axis=1), 0)
                most = offset * capacity / (offset + beyond[:, source])
                useful = max(useful, most.min(initial=capacity))
            drawn = np.cumsum(total(self.carried[:, self.sender == blender, source], 1))
            fed = previous(np.cumsum(self._feeding[:, pipe]))
            self.model.at_most(drawn, (useful + trickles) * fed + 2 * trickles)

    def decode(self, value: Reader) -> np.ndarray:
        env, params, network = self.env, self.params, self.env.network
        periods = len(self.stock)
        actions = np.full((periods, len(env.action_names)), -1.0)
        pipes = np.concatenate([network.transfers.in_action, network.deliveries.in_action])
        tiers = (
            (network.purchases_in_action, self._bought, params.tau0[:periods]),
            (network.feeds.in_action, self._feeds, params.MAXFLOW),
            (pipes, self.draws, params.MAXFLOW),
            (network.sales_in_action, self._sold, params.delta0[:periods]),
        )
        for tier, (places, amounts, most) in enumerate(tiers):
            # Each tier asks for a little less than the one before gave it.
            asked = value(amounts) * (1 - 5 * _PRECISION * tier * self._is_delicate)
            actions[:, places] = to_unit_box(
                np.where(asked > _PRECISION * self.size, asked, 0), 0, most
            )
        return actions
