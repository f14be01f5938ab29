"""Spreading seeds and lanes over the devices present."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime.devices import find_device


def device_grid(devices: int, seeds: int, lanes: int) -> tuple[int, int]:
    """The even split that uses most devices, over seeds if it can: they never communicate."""
    splits = (
        (rows, columns)
        for rows in range(1, devices + 1)
        for columns in range(1, devices // rows + 1)
        if seeds % rows == 0 and lanes % columns == 0
    )
    return max(splits, key=lambda split: (split[0] * split[1], split[0]))


def mesh_for(seeds: int, lanes: int) -> Mesh | None:
    """Over all devices of the default one's kind, on all hosts. None where one is used."""
    devices = jax.devices(find_device(None).platform)
    rows, columns = device_grid(len(devices), seeds, lanes)
    if jax.process_count() > 1 and rows * columns < len(devices):
        raise InputError(
            f"{seeds} seeds of {lanes} copies cannot be split evenly over {len(devices)} devices. "
            "Change seeds or num_envs."
        )
    if rows * columns == 1:
        return None
    return Mesh(np.reshape(devices[: rows * columns], (rows, columns)), ("seeds", "lanes"))


def shard(tree: Any, mesh: Mesh | None, *axes: str) -> Any:
    """Inside `jit`: `tree` split along its leading axes; with none, whole on every device."""
    if mesh is None:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(*axes)))


def shard_states(states: Any, mesh: Mesh | None) -> Any:
    """Inside `jit`: every seed's state, with a built-in learner's lanes split too."""
    if not isinstance(states, TrainState):
        return shard(states, mesh, "seeds")
    collector, by_seed = states.collector, shard(states, mesh, "seeds")

    def by_lane(record: Any, *names: str) -> dict[str, Any]:
        return {name: shard(getattr(record, name), mesh, "seeds", "lanes") for name in names}

    lanes = by_lane(collector.carry, "obs", "state", "memory", "episode")
    carry = by_seed.collector.carry.replace(**lanes)
    totals = by_lane(collector, "totals", "discounted")
    return by_seed.replace(collector=by_seed.collector.replace(carry=carry, **totals))
