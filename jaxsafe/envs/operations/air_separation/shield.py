"""The shield of the air separation unit: an hour passes if some backup plan still works after it.

A backup runs one fixed mixture in just enough of the day's last hours to fill today's orders. It
works if no tank overflows, and if what is left at midnight is balanced: a tank that is too far
ahead of another would overflow before the other holds a later day's order.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import ROUNDING, Scalar, as_float
from jaxsafe.envs.operations.air_separation.backups import PAIRS, mixtures
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.air_separation.scenarios import UncertainAirSeparation
from jaxsafe.envs.operations.air_separation.types import AirSeparationParams as Params
from jaxsafe.envs.operations.air_separation.types import PerProduct

#: Under scenarios, a later day's order may turn out this many times its forecast.
SURPRISE = 1.2
#: The share of what the backups could do for the balance, on later days, that is counted on.
CORRECTION = 0.25
# The rounding that a request may use, and that a backup may, of the four that the step forgives.
_STRICT, _LOOSE = 1.5 * ROUNDING, 3 * ROUNDING
# In hours of output: a lead that is only rounding, and one that is worse than any other.
_TIE, _BROKEN = 1e-4, 100.0
# Larger readings are faults, and their sums would not be finite.
_LARGEST = 1e20

PerBackup = Float[Array, " backups"]


class Day(NamedTuple):
    """What the backups are tested against."""

    stock: PerProduct
    #: Today's orders, and those with what must be made ahead for later days.
    ordered: PerProduct
    needed: PerProduct
    #: Hours of the day after the coming one.
    hours: Scalar
    #: For each pair, the most hours of output by which one may lead the other at midnight.
    leads: list[Scalar]
    tanks: PerProduct
    #: The hourly output of each backup. That of the first defines an hour of output.
    outputs: Float[Array, "products backups"]


class Breaches(NamedTuple):
    """By how much each backup passes each limit: in units today, and in hours at midnight."""

    short: list[PerBackup]
    spilled: list[PerBackup]
    leading: list[PerBackup]


def keep_a_backup(env: UncertainAirSeparation, obs: Array, action: Array, params: Params) -> Array:
    """A mixture moves towards a backup's. The plant starts or stops only if that is not enough."""
    config = env.config
    points = np.array([config.operating_points[vertex] for vertex in env.vertices])
    orders = np.array([[config.demand[day][name] for name in PRODUCTS] for day in config.days])
    weights = as_float(mixtures(points, orders.sum(axis=0)))
    outputs = (weights[None] * params.vertices.T[:, None]).sum(axis=2)
    day = _read(env, obs, jnp.maximum(outputs, ROUNDING**2 * outputs.max() + 1e-30), params)
    running, made = env.produce(action, params)
    day, made = materialised((day, made))

    hours = materialised(_hours_needed(day, jnp.zeros_like(made), _LOOSE))
    after = jnp.clip(hours - 1, 0, day.hours)
    on_backup = _breaches(day, day.outputs, after)
    if_run = materialised(_score(day, on_backup, _LOOSE))
    if_off = _score(day, _breaches(day, 0 * made, jnp.minimum(hours, day.hours)), _LOOSE)
    # Where no backup works, the best one sets the standard.
    standard = jnp.where(hours > 0, jnp.minimum(if_run, if_off), if_off).min() + _TIE
    rest = jnp.minimum(_hours_needed(day, made, _STRICT), day.hours)
    if_asked = _score(day, _breaches(day, made, rest), _STRICT)
    passes = jnp.where(running, if_asked, if_off).min() <= standard

    moves = materialised(_least_move(day, _breaches(day, made, after), on_backup, standard - _TIE))
    energy = hours * (params.fixed_cost + params.dynamic_cost * outputs.sum(axis=0))
    effort = jnp.where(if_run <= standard, jnp.where(running, moves, energy), jnp.inf)
    choice = jnp.argmin(effort)
    move, total = jnp.where(running, moves[choice], 1), action.sum()
    # The sum stays clear of a `run_threshold` of 1.
    mixed = (1 - move) * action / jnp.where(running, total, 1) + move * weights[choice]
    mixed *= jnp.maximum(total, 1.001)
    mixed = jnp.where(move > 0, mixed / jnp.maximum(mixed.max(), 1), action)
    return jnp.where(passes, action, jnp.where(effort[choice] < jnp.inf, mixed, 0))


def _read(env: UncertainAirSeparation, obs: Array, outputs: Array, params: Params) -> Day:
    """The observation has no clock, but every order stands at the hours left until midnight."""
    slots = obs[env.config.window : -len(PRODUCTS)].reshape(-1, HOURS)
    hours = jnp.argmax(slots.sum(axis=0))
    orders = slots[:, hours].clip(0, _LARGEST).reshape(len(PRODUCTS), -1).T
    today, rate = orders[0], outputs[:, 0]
    # If the orders go on to the end of the view, the instance's largest may come next.
    unseen = jnp.where(orders[-1].sum() > 0, params.demand.max(axis=0), 0)
    later = largest = jnp.concatenate([orders[1:], unseen[None]])
    if params.scenarios is not None:
        largest = jnp.maximum(later, jnp.minimum(SURPRISE * later, env.ceilings(params)["demand"]))
    days = np.arange(len(later))
    before = jnp.cumsum(later, axis=0) - later
    due = before + largest

    ahead = (due - as_float(HOURS * (days + 1))[:, None] * rate[None]).max(axis=0)
    needed = today + relu(jnp.minimum(ahead, params.IV_u - today))
    paces = outputs / rate[:, None]
    leads = []
    for first, second in PAIRS:
        gain = CORRECTION * (paces[second] - paces[first]).max()
        room = (params.IV_u[first] + before[:, first]) / rate[first]
        lead = room - (1 - gain) * due[:, second] / rate[second]
        leads.append(jnp.where(later[:, second] > 0, lead, _LARGEST).min())
    stock = obs[-len(PRODUCTS) :].clip(0, _LARGEST)
    return Day(stock, today, needed, as_float(hours), leads, params.IV_u, outputs)


def _hours_needed(day: Day, made: PerProduct, rounding: float) -> PerBackup:
    missing = day.needed * (1 - rounding) - day.stock - made
    hours = [part / output for part, output in zip(missing, day.outputs, strict=True)]
    return jnp.ceil(reduce(jnp.maximum, hours).clip(0, HOURS + 1))


def _breaches(day: Day, made: Array, hours: PerBackup) -> Breaches:
    """If the coming hour makes `made`, and then each backup runs for its `hours`."""
    short, spilled, left = [], [], []
    for n, output in enumerate(day.outputs):
        total, ordered = day.stock[n] + made[n] + hours * output, day.ordered[n]
        # The output of the last hour may pass through a full tank.
        passing = jnp.where(day.hours > 0, jnp.minimum(output, ordered) * (hours > 0), ordered)
        short.append(day.needed[n] - total)
        spilled.append(total - passing - day.tanks[n])
        left.append((total - ordered) / output[0])
    pairs = zip(PAIRS, day.leads, strict=True)
    return Breaches(short, spilled, [left[a] - left[b] - lead for (a, b), lead in pairs])


def _score(day: Day, breaches: Breaches, rounding: float) -> PerBackup:
    """0 for a backup that works. Any breach today is worse than any on later days."""
    today = [
        jnp.maximum(short - rounding * needed, spilled - rounding * tank) / output[0]
        for short, spilled, needed, tank, output in zip(
            breaches.short, breaches.spilled, day.needed, day.tanks, day.outputs, strict=True
        )
    ]
    worst, later = reduce(jnp.maximum, today), reduce(jnp.maximum, breaches.leading)
    return jnp.where(worst > 0, _BROKEN + worst, later.clip(0, _BROKEN - 1))


def _least_move(day: Day, asked: Breaches, on_backup: Breaches, lead: Scalar) -> PerBackup:
    """The share of the way to each backup's mixture at which it works, as well as it can."""

    def move(start: Array, end: Array, rounding: Array | float) -> Array:
        must = (start > rounding) & (start - end > rounding / 8)
        return jnp.where(must, start / jnp.where(must, start - jnp.minimum(end, 0), 1), 0)

    sizes = [*day.needed, *day.tanks]
    today = zip(
        asked.short + asked.spilled, on_backup.short + on_backup.spilled, sizes, strict=True
    )
    later = zip(asked.leading, on_backup.leading, strict=True)
    moves = [move(start, end, _STRICT * size) for start, end, size in today]
    moves += [move(start - lead, end - lead, _TIE) for start, end in later]
    return reduce(jnp.maximum, moves)
