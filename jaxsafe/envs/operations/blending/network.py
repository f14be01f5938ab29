"""The pipes of a blending plant, as index tables."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.envs.operations.blending.config import GROUPS, BlendingConfig
from jaxsafe.envs.operations.blending.types import Flows, PerBlender
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.short_names import ranks

#: `repair(inflow, blenders)` is the share of their outflows that those blenders keep.
Repair = Callable[[Array, Any], Array]
EVERY = slice(None)


def _table(config: BlendingConfig, group: str) -> np.ndarray:
    """The group's tanks and then its places in the action, one column an entry.

    Trades are in tank order. Pipes are in order of their tanks' names, so that nothing is decided
    by the order in the file.
    """
    kinds = GROUPS[group]
    rows = [
        [*(config.tanks[kind][name] for kind, name in zip(kinds, tanks, strict=True)), place]
        for place, (its_group, tanks) in enumerate(config.entries)
        if its_group == group
    ]
    table = index_table(sorted(rows)).reshape(-1, len(kinds) + 1).T
    if len(kinds) == 1:
        return table
    senders, receivers = (ranks(config.tanks[kind])[table[end]] for end, kind in enumerate(kinds))
    return table[:, np.lexsort((receivers, senders))]


class Pipes:
    """The pipes from one kind of tank to another, in order of their senders' names."""

    def __init__(self, config: BlendingConfig, group: str) -> None:
        senders, receivers = (len(config.tanks[kind]) for kind in GROUPS[group])
        self.sender, self.receiver, self.in_action = _table(config, group)
        self.sent = GroupSum(self.sender, senders)
        self.received = GroupSum(self.receiver, receivers)


class Network:
    """Where each flow is in the action, and the sums of flows at the blenders."""

    def __init__(self, config: BlendingConfig, *, turns_by_name: bool) -> None:
        self.feeds = Pipes(config, "source_blend")
        self.transfers = Pipes(config, "blend_blend")
        self.deliveries = Pipes(config, "blend_demand")
        self.pipes = (self.feeds, self.transfers, self.deliveries)
        self.purchases_in_action = _table(config, "tau")[-1]
        self.sales_in_action = _table(config, "delta")[-1]
        blenders = config.tanks["blender"]
        self._turns = ranks(blenders) if turns_by_name else np.arange(len(blenders))

    def flows(self, amounts: Array) -> Flows:
        """The pipes' entries of an array that is laid out like the action."""
        return Flows(*(amounts[p.in_action] for p in self.pipes))

    def inflow(self, feeds: Array, transfers: Array) -> PerBlender:
        return self.feeds.received(feeds) + self.transfers.received(transfers)

    def outflow(self, flows: Flows) -> PerBlender:
        return self.transfers.sent(flows.transfers) + self.deliveries.sent(flows.deliveries)

    def repair_in_turn(self, flows: Flows, repair: Repair) -> tuple[Flows, PerBlender]:
        """Scale each blender's outflows by `repair`, one blender after another.

        Returns the new flows, and the inflow that each blender had when its turn came. Only a pipe
        to a later blender carries a repair onwards, so the scan is over those pipes alone.
        """
        sender, receiver = self.transfers.sender, self.transfers.receiver
        runs_onwards = self._turns[sender] < self._turns[receiver]
        inflow = self.inflow(flows.feeds, jnp.where(runs_onwards, 0, flows.transfers))

        def pass_on(inflow: Array, pipe: tuple[Array, Array, Array]) -> tuple[Array, None]:
            start, end, flow = pipe
            return inflow.at[end].add(flow * repair(inflow[start], start)), None

        if runs_onwards.any():
            in_turn = np.argsort(self._turns[sender], kind="stable")
            onwards = index_table(in_turn[runs_onwards[in_turn]])
            pipes = (sender[onwards], receiver[onwards], flows.transfers[onwards])
            inflow, _ = short_scan(pass_on, inflow, pipes)
        allowed = repair(inflow, EVERY)
        deliveries = flows.deliveries * allowed[self.deliveries.sender]
        return Flows(flows.feeds, flows.transfers * allowed[sender], deliveries), inflow
