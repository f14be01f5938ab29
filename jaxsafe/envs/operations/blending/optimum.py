"""The best safe plan that linear programs find for a blending plant, and a bound on all plans.

Mixing is bilinear. The bound lets a blender send out any part of its streams. Plans come from
three ways to make mixing linear: empty blenders whole, fix the share of a blender that each pipe
takes, or fix the blenders' compositions.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.blending.programme import Programme
from jaxsafe.envs.operations.planning import prepare
from jaxsafe.solver.job import Job
from jaxsafe.solver.plan import relative_gap

# A program with binaries may take this share of the time left for each entry of a plan, up to a
# limit. Such programs find their best early, and seldom close the last of their gap.
_SHARE_PER_ENTRY, _LARGEST_SHARE, _LEAST_SECONDS = 1.25e-4, 0.3, 4.0
_MOST_ROUNDS = 5
# Plans use this share of the tolerance of a quality, and leave the rest to rounding.
_TOLERANCE_USED = 0.8
# A solution's amounts below this many of the model's units are the solver's noise.
_NOISE = 1e-6


class Blends(NamedTuple):
    """What the next program needs to know of a solution."""

    #: What is in each blender before each period, by source.
    held: np.ndarray
    draws: np.ndarray
    profit: float


def plan(env: Blending, job: Job) -> None:
    prepare(env, job, "B", "M", "Q")
    job.offer(np.full((env.horizon, len(env.action_names)), -1.0))
    stages: tuple[Callable[[], object], ...] = (
        lambda: _bound(env, job, integer=False),
        lambda: _improve(env, job, _search(env, job, _empty_whole)),
        lambda: _improve(env, job, _search(env, job, None)),
        lambda: _bound(env, job, integer=True),
    )
    for stage in stages:
        if not job.finished:
            stage()


def replan(env: Blending, job: Job) -> None:
    """For the controller: blenders emptied whole, and then the best with those compositions."""
    prepare(env, job, "B", "M", "Q")
    if blends := _search(env, job, _empty_whole):
        _search(env, job, partial(_fix_compositions, blends))


def _allowance(env: Blending, job: Job) -> float:
    share = min(_SHARE_PER_ENTRY * env.horizon * len(env.action_names), _LARGEST_SHARE)
    return max(share * job.seconds_left, _LEAST_SECONDS)


def _bound(env: Blending, job: Job, *, integer: bool) -> None:
    params = job.params
    programme = Programme(env, job, tolerant=True, integer=integer)
    senders, closed = env.network.deliveries.sender, 1 - programme.is_open[:, programme.deliveries]

    limits = env.accepted(params)
    if env.corrections.test_what_is_delivered:
        programme.require_quality(programme.carried[:, programme.deliveries], limits)
        programme.require_quality(programme.held_before[:, senders], limits, closed)
        programme.count_feeds(limits)
    else:
        # A tolerated spill or overdraft falsifies a composition, and transfers spread that.
        reach = len(params.b_inv_ub) if len(env.network.transfers.sender) else 1
        leeway = 2 * params.eps * env.horizon * reach * params.sigma.max()
        programme.require_quality(programme.held[:, senders], limits, closed, leeway)
    seconds = _allowance(env, job) if integer else np.inf
    job.optimise(programme.model, programme.profit, None, seconds=seconds)


def _improve(env: Blending, job: Job, start: Blends | None) -> None:
    """Fix the shares and the compositions in turn, for as long as that gains."""
    blends, before = start, -np.inf
    for restriction in (_fix_shares, _fix_compositions) * _MOST_ROUNDS:
        if blends is None or job.finished:
            return
        blends = _search(env, job, partial(restriction, blends))
        if blends is None or relative_gap(before, blends.profit, job.floor) <= job.gap:
            return
        before = blends.profit


def _search(env: Blending, job: Job, restrict: Callable[[Programme], None] | None) -> Blends | None:
    """Offer the best plan under a restriction. Without one, the result is only a place to start."""
    programme = Programme(env, job)
    _test_deliveries(programme)
    if restrict:
        restrict(programme)
    outcome = job.optimise(
        programme.model,
        programme.profit,
        programme.decode if restrict else None,
        covers="some",
        seconds=_allowance(env, job),
    )
    if outcome.values is None:
        return None
    held, draws = outcome.read(programme.held_before), outcome.read(programme.draws)
    return Blends(held, draws, float(outcome.read(programme.profit)))


def _test_deliveries(programme: Programme) -> None:
    env, params, model = programme.env, programme.params, programme.model
    pipes, is_open = env.network.deliveries, programme.is_open[:, programme.deliveries]
    least, most = env.accepted(params)
    limits = (
        params.sigma_lb + _TOLERANCE_USED * (least - params.sigma_lb),
        params.sigma_ub + _TOLERANCE_USED * (most - params.sigma_ub),
    )
    drained = np.zeros(is_open.shape)
    if env.corrections.test_what_is_delivered:
        programme.count_feeds(limits)
    else:
        # A drained blender is tested as pure, which passes upper limits and fails lower ones.
        is_empty = programme.switches(programme.stock.shape)
        model.at_most(programme.stock, programme.capacity * (1 - is_empty))
        needs_heel = (least > 0).any(axis=1)[pipes.receiver]
        heel = 2 * params.eps + 10 * _NOISE * params.MAXFLOW
        model.at_most(heel * is_open[:, needs_heel], programme.stock[:, pipes.sender[needs_heel]])
        drained = is_empty[:, pipes.sender] * ~needs_heel
    programme.require_quality(programme.carried[:, programme.deliveries], limits, drained)
    for held in (programme.held_before, programme.held):
        programme.require_quality(held[:, pipes.sender], limits, 1 - is_open + drained)


def _empty_whole(programme: Programme) -> None:
    """A blender that draws sends all it has to products, or to one other blender."""
    model, sender, is_open = programme.model, programme.sender, programme.is_open
    model.at_most(programme.stock, programme.capacity * programme.filling)
    for transfer in range(programme.deliveries.start):
        others = (sender == sender[transfer]) & (np.arange(len(sender)) != transfer)
        model.at_most(is_open[:, others] + is_open[:, [transfer]], 1)


def _fix_shares(blends: Blends, programme: Programme) -> None:
    """Each draw takes the same share of its blender as in `blends`, of any composition."""
    (held, draws, _), noise = blends, _NOISE * programme.model.unit
    draws = np.where(draws > noise, draws, 0)
    drawn = np.array([np.bincount(programme.sender, row, held.shape[1]) for row in draws])
    stock = np.where(held.sum(axis=2) > drawn + noise, held.sum(axis=2), drawn)
    shares = draws / np.maximum(stock, noise)[:, programme.sender]
    taken = shares[..., None] * programme.held_before[:, programme.sender]
    programme.model.equal(programme.carried, taken)


def _fix_compositions(blends: Blends, programme: Programme) -> None:
    """A blender draws only while it has the composition that it has in `blends`, in any amount."""
    model, noise = programme.model, _NOISE * programme.model.unit
    held = np.where(blends.held > noise, blends.held, 0)
    parts = held / np.maximum(held.sum(axis=2, keepdims=True), noise)
    model.equal(programme.carried, parts[:, programme.sender] * programme.draws[..., None])
    free = (programme.capacity * programme.filling)[..., None]
    model.at_most(programme.held_before - parts * programme.stock_before[..., None], free)
