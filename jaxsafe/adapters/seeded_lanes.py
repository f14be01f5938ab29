"""Lanes that each have a seed of their own, and play as a single environment with it would."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array

from jaxsafe.adapters.cpu import device_scope
from jaxsafe.adapters.lanes import Carry, HostLanes
from jaxsafe.core.env import Env


class SeededLanes(HostLanes):
    """A key for each lane costs time at every step, so a vector takes these only when it must."""

    def __init__(self, env: Env, params: Any, count: int) -> None:
        with device_scope(count):
            super().__init__(env, params, count)
        self._uncount_step = jax.jit(self._packed_uncount_step)

    @classmethod
    def of(cls, lanes: HostLanes) -> Self:
        """Lanes that go on as `lanes` would."""
        own = cls(lanes.env, lanes.params, lanes.count)
        if lanes._carry is not None:
            carry = own._per_lane(lanes._carries.fetch(lanes._carry))
            own._carry, own._scenarios = own._send(own._carries, carry), lanes._scenarios.copy()
        return own

    def _empty_carry(self, seed: int) -> Carry:
        return self._per_lane(super()._empty_carry(seed))

    def _per_lane(self, carry: Carry) -> Carry:
        each: dict[str, Any] = {
            "key_data": np.tile(carry.key_data, (self.count, 1)),
            "step": np.full(self.count, carry.step),
            "has_own_seed": np.zeros(self.count, bool),
        }
        return carry._replace(**each)

    def reseed(self, seeds: Mapping[int, int]) -> None:
        """Make the next episode of some lanes the first of a seed."""
        carry: Any = self._carries.fetch(self._carry or [])
        lanes = list(seeds)
        with device_scope(self.count):
            low = np.array([seed % 2**32 for seed in seeds.values()], np.uint32)
            carry.key_data[lanes] = jax.random.key_data(jax.vmap(jax.random.key)(low))
        for lane in (lane for lane in lanes if seeds[lane] >> 32):
            carry.key_data[lane] = self._key_data(seeds[lane])
        carry.episode[lanes], carry.step[lanes], carry.has_own_seed[lanes] = -1, 0, True
        self._carry = self._send(self._carries, carry)

    def uncount_step(self, chosen: np.ndarray) -> None:
        self._carry = self._uncount_step(self._carry, chosen.copy())

    def _packed_uncount_step(self, packed: Any, chosen: Array) -> list[Array]:
        carry = self._carries.unpack(packed)
        return self._carries.pack(carry._replace(step=carry.step - (chosen & carry.has_own_seed)))
