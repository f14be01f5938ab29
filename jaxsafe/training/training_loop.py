"""Running a learner to its end, with checkpoints, logs and a progress bar on the way."""

import time
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh

from jaxsafe.algorithms import contract, loop
from jaxsafe.algorithms.actor_critic import ActorCritic
from jaxsafe.algorithms.learner import Learner
from jaxsafe.core.structs import PyTree
from jaxsafe.storage.snapshots import History, Snapshot, Snapshots
from jaxsafe.training.hosts import by_leader
from jaxsafe.training.progress import Bar, divergences

SECONDS_BETWEEN_CHECKPOINTS = 10.0
_SECONDS_IN_A_CHUNK = 2.0


def learn(
    learner: Learner,
    seeds: list[int],
    mesh: Mesh | None,
    snapshots: Snapshots | None,
    publish: Callable[[History], None],
    bar: Bar,
) -> tuple[PyTree, History]:
    """Every seed's final policy, going on from the latest of `snapshots` if there is one.

    `publish` gets the whole history at each checkpoint, in the first process only.
    """
    started = time.monotonic()
    # A policy that cannot be stored is refused before the work.
    like = None if isinstance(learner, ActorCritic) else contract.policy_shapes(learner)
    states = loop.first_states(learner, np.array(seeds, np.uint32), mesh)
    shapes = loop.update_all.eval_shape(learner, states)[1]
    history = History(jax.tree.map(lambda x: np.zeros((0, *x.shape), x.dtype), shapes), np.zeros(0))
    if snapshots:
        states, history = _resumed(snapshots, states, history, mesh)
    started -= history.seconds.max(initial=0)

    def checkpoint() -> None:
        if snapshots:
            arrays = jax.device_get(loop.gathered(states, mesh))
            by_leader(lambda: snapshots.save(Snapshot(arrays, history)))
        by_leader(lambda: publish(history))

    count, saved, total = 1, time.monotonic(), learner.settings.updates
    while (done := len(history.seconds)) < total:
        count, before = min(count, total - done), time.monotonic()
        states, reports = loop.run_chunk(learner, states, count, mesh)
        now = time.monotonic()
        history = history.then(History(reports, np.linspace(before, now, count + 1)[1:] - started))
        diverged = divergences(history.reports, seeds, learner.settings.batch_size)
        if len(diverged) == len(seeds):
            break
        bar.show(done + count, reports)

        fitting = np.clip(_SECONDS_IN_A_CHUNK * count / (now - before), 1, loop.CHUNK)
        plan = np.array([fitting, now - saved > SECONDS_BETWEEN_CHECKPOINTS], np.int32)
        count, is_due = by_leader(plan.copy, plan).tolist()
        if is_due or len(history.seconds) == total:
            checkpoint()
            saved = time.monotonic()
    if like is None:
        return jax.device_get(loop.gathered(states.actor, mesh)), history
    arrays = jax.device_get(loop.gathered(loop.policy_arrays(learner, states), mesh))
    return jax.tree.unflatten(jax.tree.structure(like), arrays), history


def _resumed(
    snapshots: Snapshots, states: PyTree, history: History, mesh: Mesh | None
) -> tuple[PyTree, History]:
    like = Snapshot(loop.gathered.eval_shape(states, mesh), history)
    found: list[Snapshot | None] = []

    def look() -> np.int32:
        found.append(snapshots.latest(like))
        return np.int32(len(found[0].history.seconds) if found[0] else 0)

    if not (done := int(by_leader(look, np.int32(0)))):
        return states, history
    blank = Snapshot(
        jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like.states),
        jax.tree.map(lambda x: np.zeros((done, *x.shape[1:]), x.dtype), history),
    )
    snapshot = by_leader(found.pop, blank)
    return loop.restored(snapshot.states, states, mesh), snapshot.history
