"""What the shields of DC networks share: angles that every line and every bus can bear."""

import heapq
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.control.fusion import materialised
from jaxsafe.envs.operations.base import clamp
from jaxsafe.envs.operations.groups import GroupSum, index_table

PerBus = Float[Array, " buses"]
PerLine = Float[Array, " lines"]

#: Rerouting multiplies by a dense matrix, so a larger network goes without it.
MOST_REROUTED = 300
# A reading is cut to this, so that sums and squares of it fit in float32.
_HUGE = 1e15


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


def portion(need: Array, room: Array) -> Array:
    """The share of `room` that `need` takes, from 0 to 1."""
    is_part = (need > 0) & (need < room)
    return jnp.where(is_part, need / jnp.where(is_part, room, 1), need > 0)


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
        self._first, self._second = first, second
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
        flows = susceptance * self.differences(angles)
        return self._leaving(flows) - self._arriving(flows)

    def export_margin(self, susceptance: PerLine, reach: ArrayLike) -> PerBus:
        """Well above what the rounding of angles up to `reach` adds to a bus's exports."""
        stiffness = jnp.abs(susceptance)
        return ROUNDING * reach * (self._leaving(stiffness) + self._arriving(stiffness))

    def fit(
        self,
        angles: PerBus,
        susceptance: PerLine,
        reach: Array,
        box: Range,
        lines: Range,
        exports: Range,
    ) -> PerBus:
        """Angles near `angles` that keep themselves, their differences and the exports in range.

        The first bus is at 0, and `reach` is the largest size of an angle in the action. A value
        that passes its range is brought a margin inside, where a second repair leaves it.
        """
        margin, export_margin = ROUNDING * reach, self.export_margin(susceptance, reach)
        lines, exports = lines.narrowed(margin), exports.narrowed(export_margin)
        angles -= self._along_tree(lines.overshoot(self.differences(angles), margin / 2))
        angles, exports = materialised((angles, exports))
        calm = clamp(jnp.zeros_like(angles), *box)
        if self._reactance is not None:
            angles, calm = (
                self._rerouted(x, susceptance, exports, export_margin / 2) for x in (angles, calm)
            )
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

    def _along_tree(self, differences: PerLine) -> PerBus:
        """The angles that have these differences on the lines of the tree."""
        angles = as_float(self._side) * differences[self._line]
        for ancestor in self._ancestors:
            angles += angles[ancestor]
        return angles

    def _rerouted(
        self, angles: PerBus, susceptance: PerLine, limits: Range, forgiven: PerBus
    ) -> PerBus:
        """Each bus's exports cut to its limits, and the balance shared by those that have room."""
        exports = self.exports(angles, susceptance)
        over = limits.overshoot(exports, forgiven)
        total = over.sum()
        room = jnp.where(total > 0, limits.high, limits.low) - (exports - over)
        change = room * portion(jnp.abs(total), jnp.sign(total) * room.sum()) - over
        return angles + jnp.matmul(as_float(self._reactance), change, precision="highest")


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
