"""Episodes played through the public `reset` and `step`, for the checks to look at."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.policy import box_bounds, finite_range, random_policy
from jaxsafe.core.structs import PyTree, strongly_typed

LANES = 8
EPISODES = 2
# Enough for two compilations of one float32 step to differ by rounding alone.
_TOLERANCE = 1e-4


class Breach(Exception):
    """A check failed; the message says how."""


def expect(condition: Any, cause: str) -> None:
    if not condition:
        raise Breach(cause)


class Outcome(NamedTuple):
    """What `env.step` returns."""

    obs: PyTree
    state: PyTree
    reward: Array
    terminated: Array
    truncated: Array
    info: dict[str, Any]

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class Move(NamedTuple):
    """One call of `env.step` in every lane."""

    keys: PRNGKeyArray
    state: PyTree
    action: PyTree
    outcome: Outcome


def same_structure(first: PyTree, second: PyTree) -> bool:
    structure: object = jax.tree.structure(first)
    return structure == jax.tree.structure(second)


def difference(first: PyTree, second: PyTree, exact: bool = False) -> str | None:
    """The path of the first leaf in which two trees differ, or None."""
    if not same_structure(first, second):
        return "the tree's structure"
    for (path, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True):
        a, b = to_numpy(a), to_numpy(b)
        slack = 0 if exact or a.dtype.kind != "f" else _TOLERANCE
        if a.shape != b.shape or not np.allclose(a, b, slack, slack, equal_nan=True):
            return jax.tree_util.keystr(path) or "the array"
    return None


def to_numpy(leaf: Any) -> np.ndarray:
    is_key = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def lane(tree: PyTree, index: Any) -> PyTree:
    return jax.tree.map(lambda leaf: to_numpy(leaf)[index], tree)


def joined(moves: list[Move]) -> Outcome:
    """The moves' outcomes as NumPy arrays, with steps and lanes along one axis."""
    outcomes = (move.outcome for move in moves)
    return jax.tree.map(lambda *steps: np.concatenate([*map(to_numpy, steps)]), *outcomes)


class Probe:
    """Compiles an environment once, and plays it when a check first asks."""

    def __init__(self, env: Env, params: Any, seed: int, max_steps: int) -> None:
        self.env, self.params, self.max_steps = env, params, max_steps
        self.key = jax.random.key(seed)
        self._reset = jax.jit(jax.vmap(env.reset, (0, None)))
        self._step = jax.jit(jax.vmap(env.step, (0, 0, 0, None)))
        self._draw = jax.jit(self._keys_and_actions)

    def reset(self, keys: PRNGKeyArray) -> tuple[PyTree, PyTree]:
        return strongly_typed(self._reset(keys, self.params))

    def step(self, keys: PRNGKeyArray, state: PyTree, action: PyTree) -> Outcome:
        return Outcome(*self._step(keys, state, action, self.params))

    def _keys(self, number: int) -> PRNGKeyArray:
        return jax.random.split(jax.random.fold_in(self.key, number), (2, LANES))

    def _keys_and_actions(self, number: int, obs: PyTree) -> tuple[PRNGKeyArray, PyTree]:
        """Uniform actions; in a box, one lane stays at each end and one jumps between corners."""
        keys, policy_keys = self._keys(number)
        action = jax.vmap(random_policy(self.env, self.params))(policy_keys, obs)
        space = self.env.action_space(self.params)
        if isinstance(space, spaces.Box):
            low, high = finite_range(*box_bounds(space))
            corner = jnp.where(action[2] > (low + high) / 2, high, low)
            action = action.at[:3].set(jnp.stack([low, high, corner]))
        return keys, action

    @cached_property
    def start_keys(self) -> PRNGKeyArray:
        return self._keys(0)[0]

    @cached_property
    def starts(self) -> tuple[PyTree, PyTree]:
        return self.reset(self.start_keys)

    def play(self) -> list[Move]:
        """Step until every lane has ended two episodes, or `max_steps` have passed."""
        (obs, state), ended = self.reset(self.start_keys), np.zeros(LANES)
        moves: list[Move] = []
        while len(moves) < self.max_steps and ended.min() < EPISODES:
            keys, action = self._draw(len(moves) + 1, obs)
            outcome = self.step(keys, state, action)
            moves.append(Move(keys, state, action, outcome))
            obs, state, ended = outcome.obs, outcome.state, ended + np.asarray(outcome.done)
        return moves

    @cached_property
    def moves(self) -> list[Move]:
        return self.play()

    @cached_property
    def outcomes(self) -> Outcome:
        return joined(self.moves)

    @cached_property
    def endings(self) -> list[Move]:
        """The moves in which some lane's episode ended."""
        endings = [move for move in self.moves if np.asarray(move.outcome.done).any()]
        expect(endings, f"no episode ended in {self.max_steps:,} steps; raise max_steps if one can")
        return endings

    @cached_property
    def samples(self) -> list[Move]:
        """A few moves from the start, the middle and the end of episodes."""
        middle = self.moves[:: max(1, len(self.moves) // 6)]
        return middle + [move for move in self.moves if np.asarray(move.outcome.done).any()][:2]
