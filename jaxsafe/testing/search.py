"""A search over whole action sequences, for returns that a proven bound says cannot be had."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxsafe.core.env import Scenario
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.policy import box_bounds, finite_range
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.structs import as_float
from jaxsafe.solver.plan import most_steps, replay

_ELITES = 8
#: Changes range from the first to the second share of an entry's range.
_CHANGES = (1e-4, 2.0)


class Episode(NamedTuple):
    value: Float[Array, "..."]
    cost: Float[Array, "..."]
    actions: Float[Array, "... steps entries"]


def search_actions(
    env: Any,
    params: Any,
    scenario: Scenario,
    key: PRNGKeyArray,
    *,
    around: ArrayLike | None = None,
    population: int = 256,
    generations: int = 200,
    most_cost: bool = False,
) -> Episode:
    """Evolve whole action sequences, seeking the lowest cost and then the highest return.

    One population starts from random actions, and another from the actions `around`, such as an
    optimal plan. Both may leave the action space. An episode of zero cost above `solve`'s bound
    shows a way to cheat in the environment, or a mistake in the bound.

    With `most_cost` it seeks the highest cost instead, which tests a shield. Until it finds a cost
    it seeks the lowest return, since bad plans are the likeliest to become unsafe.

    Returns the best episode's `value` (its return), `cost` and `actions`.
    """
    space = env.action_space(params)
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        raise InputError(f"search_actions takes a flat Box of actions, not {space!r}.")
    low, high = finite_range(*box_bounds(space))
    shape = (most_steps(env, params), *low.shape)
    start_key, key = jax.random.split(key)
    starts = [jax.random.uniform(start_key, (_ELITES, *shape), low.dtype, low, high)]
    if around is not None:
        if jnp.shape(around) != shape:
            raise InputError(f"around must have the shape {shape}, not {jnp.shape(around)}.")
        starts.append(jnp.broadcast_to(as_float(around), (_ELITES, *shape)))
    sizes = whole_number("population", population), whole_number("generations", generations)
    return _search(
        env, params, scenario, key, jnp.stack(starts), *sizes, -1.0 if most_cost else 1.0
    )


@program("env", "population")
def _search(
    env: Any,
    params: Any,
    scenario: Scenario,
    key: PRNGKeyArray,
    starts: Float[Array, "islands elites steps entries"],
    population: int,
    generations: int,
    sign: float,
) -> Episode:
    box = finite_range(*box_bounds(env.action_space(params)))

    def evolve(key: PRNGKeyArray, start: Array) -> Episode:
        def generation(number: Array, last: tuple[Episode, Array]) -> tuple[Episode, Array]:
            elites, spliced = last
            parents = jnp.concatenate([elites.actions, spliced[None]])
            keys = jax.random.split(jax.random.fold_in(key, number), population)
            children = jax.vmap(_child, (0, None, None, None))(keys, parents, *box)
            actions = jnp.concatenate([parents, children])
            rewards, costs, *_ = jax.vmap(partial(replay, env, params, scenario))(actions)
            # Where steps hardly affect each other, the best action of each makes a better whole.
            winners = jnp.lexsort((-sign * rewards, sign * costs), axis=0)[0]
            elites = _best(Episode(rewards.sum(axis=1), costs.sum(axis=1), actions), _ELITES, sign)
            return elites, actions[winners, jnp.arange(len(winners))]

        unplayed = jnp.zeros(_ELITES, start.dtype)
        first = (Episode(unplayed, unplayed, start), start[0])
        return jax.lax.fori_loop(0, generations, generation, first)[0]

    found = jax.vmap(evolve)(jax.random.split(key, len(starts)), starts)
    return jax.tree.map(lambda x: x[0], _best(jax.tree.map(jnp.concatenate, found), 1, sign))


def _best(episodes: Episode, count: int, sign: float) -> Episode:
    order = jnp.lexsort((-sign * episodes.value, sign * episodes.cost))[:count]
    return jax.tree.map(lambda x: x[order], episodes)


def _child(key: PRNGKeyArray, parents: Array, low: Array, high: Array) -> Array:
    """A parent with a few entries moved, or set to an end of their range, over a span of steps."""
    _, steps, entries = parents.shape
    choice_key, entries_key = jax.random.split(key)
    parent, middle, length, density, size, mode = jax.random.uniform(choice_key, (6,))
    picks, moves = jax.random.uniform(entries_key, (2, entries))
    during = jnp.abs(jnp.arange(steps) + 0.5 - middle * steps) <= (8 * steps) ** length / 2
    chosen = during[:, None] & ((picks <= picks.min()) | (picks < float(entries) ** -density / 2))

    actions = parents[(parent * len(parents)).astype(jnp.int32)]
    least, most = _CHANGES
    moved = actions + least * (most / least) ** size * (2 * moves - 1) * (high - low)
    moved = jnp.where(mode < 0.4, jnp.clip(moved, low, high), moved)
    moved = jnp.where(mode < 0.15, jnp.where(moves < 0.5, low, high), moved)
    return jnp.where(chosen, moved, actions)
