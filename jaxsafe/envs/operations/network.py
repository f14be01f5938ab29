"""What the shields of DC networks share: angles that every line and every bus can bear."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.operations.allocation import portion, share
from jaxsafe.envs.operations.base import clamp
from jaxsafe.envs.operations.groups import GroupSum, index_table

PerBus = Float[Array, " buses"]
PerLine = Float[Array, " lines"]

#: Rerouting multiplies by a dense matrix, so a larger network goes without it.
MOST_REROUTED = 300
# A reading is cut to this, so that sums and squares of it fit in float32.
_HUGE = 1e15
# A line is the only link between two parts if less than this share of its flow has another way.
_LEAST_BYPASS = 1e-4


class Range(NamedTuple):
    low: Array
    high: Array

    def narrowed(self, margin: Array) -> "Range":
        """By `margin` at both ends, and at most to its middle."""
        margin = jnp.minimum(margin, (self.high - self.low) / 2)
        return Range(self.low + margin, self.high - margin)

    def overshoot(self, value: Array, forgiven: ArrayLike) -> Array:
        """By how much `value` is above the range, or below it if negative."""
        over = value - clamp(value, *self)
        return jnp.where(jnp.abs(over) > forgiven, over, 0)


def reading(values: Array) -> Array:
    """Observed amounts, finite whatever a faulty sensor gave."""
    return jnp.where(jnp.abs(values) < _HUGE, values, jnp.where(values > 0, _HUGE, 0))


def to_action(value: Array, low: ArrayLike, high: ArrayLike, asked: Array) -> Array:
    """The entry in [-1, 1] that stands for `value`; `asked` where the range is a single point."""
    width = jnp.subtract(high, low)
    entry = 2 * (value - low) / jnp.where(width > 0, width, 1) - 1
    return jnp.where(width > 0, clamp(entry, -1, 1), asked)


class Network:
    """The tables of a network. `susceptance` and `leeway` only steer a repair, so they may be the
    config's: what makes it safe is given to `fit`.

    `leeway` is the width of the range of each line's angle difference.
    """

    def __init__(
        self,
        buses: int,
        first: np.ndarray,
        second: np.ndarray,
        susceptance: np.ndarray,
        leeway: np.ndarray,
    ) -> None:
        self._first, self._second, self._susceptance = first, second, susceptance
        self._leaving, self._arriving = GroupSum(first, buses), GroupSum(second, buses)
        parent, self._line = _tightest_tree(buses, first, second, susceptance != 0, leeway)
        is_root = parent == np.arange(buses)
        self._side = np.where(is_root, 0, np.where(second[self._line] == parent, 1, -1))
        self._ancestors = []
        while not is_root[parent].all():
            self._ancestors.append(parent)
            parent = parent[parent]
        self._reactance = None
        if buses <= MOST_REROUTED:
            incidence = np.eye(buses)[first] - np.eye(buses)[second]
            inverse = np.linalg.pinv(incidence.T * susceptance @ incidence, 1e-12, hermitian=True)
            self._reactance = inverse - inverse[0]

    def differences(self, angles: PerBus) -> PerLine:
        return angles[self._first] - angles[self._second]

    def exports(self, angles: PerBus, susceptance: PerLine) -> PerBus:
        return self._sent(susceptance * self.differences(angles))

    def at_ends(self, amounts: PerLine) -> PerBus:
        """For each bus, the total over its lines."""
        return self._leaving(amounts) + self._arriving(amounts)

    def export_margin(self, susceptance: PerLine, reach: ArrayLike) -> PerBus:
        """Well above what the rounding of angles up to `reach` adds to a bus's exports."""
        return self.at_ends(jnp.abs(susceptance)) * reach * ROUNDING

    def fit(
        self,
        angles: PerBus,
        susceptance: PerLine,
        reach: Array,
        box: Range,
        lines: Range,
        exports: Range,
        capacity: PerLine | None = None,
        is_tripped: Bool[Array, " lines"] | None = None,
    ) -> PerBus:
        """Angles near `angles` that keep themselves, their differences and the exports in range.

        The lines of a tree are cut to their limits, and then the exports. For what is still out of
        range, all angles retreat towards calm ones, which move only the power that has to move. So
        the result is safe if those are. Values end a margin inside, where a second repair leaves
        them.

        The first bus is at 0, and `reach` is the largest size of an angle in the action. With each
        line's `capacity`, a bus that cannot stand alone turns to its neighbours first.
        """
        margin, export_margin = ROUNDING * reach, self.export_margin(susceptance, reach)
        lines, exports = lines.narrowed(margin), exports.narrowed(export_margin)
        angles -= self._along_tree(lines.overshoot(self.differences(angles), margin / 2))
        angles, exports = materialised((angles, exports))
        calm = jnp.zeros_like(angles)
        if capacity is not None:
            calm = share(clamp(calm, *exports), self.at_ends(jnp.abs(susceptance)))
            calm -= calm[0] + self._along_tree(lines.overshoot(self.differences(calm), 0))
            calm = materialised(calm)
        if self._reactance is not None:
            solve, islands = self._power_flow(is_tripped)
            asked = self.exports(angles, susceptance)
            calm_flows = materialised(susceptance * self.differences(calm))
            forced = materialised(self._sent(calm_flows))
            angles += solve(_correction(asked, exports, export_margin / 2, islands))
            more = jnp.zeros_like(calm)
            if capacity is not None:
                unused = materialised(relu(capacity - jnp.abs(calm_flows)))
                loading = materialised(share(-exports.overshoot(forced, 0), self.at_ends(unused)))
                more = materialised(self.exports(loading, unused))
            calm += solve(more + _correction(forced + more, exports, 0, islands))
        move = angles - calm
        measures = (
            (box, margin / 8, lambda x: x),
            (lines, margin / 2, self.differences),
            (exports, export_margin / 2, lambda x: self.exports(x, susceptance)),
        )
        retreats = []
        for limits, forgiven, measure in measures:
            over = limits.overshoot(measure(angles), forgiven)
            retreats.append(portion(jnp.abs(over), jnp.sign(over) * measure(move)).max())
        retreat = jnp.maximum(jnp.maximum(retreats[0], retreats[1]), retreats[2])
        return materialised(jnp.where(retreat > 0, calm + (1 - retreat) * move, angles))

    def _sent(self, flows: PerLine) -> PerBus:
        return self._leaving(flows) - self._arriving(flows)

    def _along_tree(self, differences: PerLine) -> PerBus:
        """The angles that have these differences on the lines of the tree."""
        angles = as_float(self._side) * differences[self._line]
        for ancestor in self._ancestors:
            angles += angles[ancestor]
        return angles

    def _power_flow(
        self, is_tripped: Bool[Array, " lines"] | None
    ) -> tuple[Callable[[PerBus], PerBus], list[ArrayLike]]:
        """The map from exports to angles, and the islands, with at most one line tripped."""

        def intact(exports: PerBus) -> PerBus:
            return jnp.matmul(as_float(self._reactance), exports, precision="highest")

        if is_tripped is None:
            return intact, [True]
        ends = self._sent(as_float(is_tripped))
        response = intact(ends) * jnp.where(is_tripped, as_float(self._susceptance), 0).sum()
        # Of power sent from one end of the line to the other, the share that took other ways.
        bypassed = 1 - (ends * response).sum()
        is_split = bypassed < _LEAST_BYPASS
        shift = jnp.where(is_split, 0, response / jnp.where(is_split, 1, bypassed))
        is_cut_off = is_split & (jnp.abs(response) > 0.5)

        def solve(exports: PerBus) -> PerBus:
            angles = intact(exports)
            return angles + shift * (ends * angles).sum()

        return solve, [is_cut_off, ~is_cut_off]


def _correction(
    exports: PerBus, limits: Range, forgiven: ArrayLike, islands: list[ArrayLike]
) -> PerBus:
    """What cuts exports to their limits. An island makes up for it, each bus by its room."""
    over = materialised(limits.overshoot(exports, forgiven))
    change = -over
    for is_member in islands:
        total = jnp.where(is_member, over, 0).sum()
        room = jnp.where(total > 0, limits.high, limits.low) - (exports - over)
        room = jnp.where(is_member, room, 0)
        change += room * portion(jnp.abs(total), jnp.sign(total) * room.sum())
    return change


def _tightest_tree(
    buses: int, first: np.ndarray, second: np.ndarray, is_live: np.ndarray, leeway: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each bus's parent, and the line to it, in the spanning forest of least leeway."""
    links: list[list[tuple[float, int, int, int]]] = [[] for _ in range(buses)]
    for line in np.flatnonzero(is_live):
        for near, far in ((first[line], second[line]), (second[line], first[line])):
            links[near].append((leeway[line], line, near, far))
    parents, lines = np.full(buses, -1), np.zeros(buses)
    for root in range(buses):
        frontier = [(0.0, 0, root, root)]
        while frontier:
            _, via, near, far = heapq.heappop(frontier)
            if parents[far] < 0:
                parents[far], lines[far] = near, via
                for link in links[far]:
                    heapq.heappush(frontier, link)
    return index_table(parents), index_table(lines)
