"""The one batched stepping loop behind `rollout`, `evaluate` and the learners.

Every key is `fold_in` of a lane's own stream with its step or episode number. So lanes never
affect each other, and a key that nothing uses is never computed.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Integer, PRNGKeyArray

from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, account_plain, has_stock_step, untraced
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy, update_memory
from jaxsafe.core.runtime.loops import once_if
from jaxsafe.core.structs import PyTree, entries, strongly_typed
from jaxsafe.core.wrappers import reset_to

T = TypeVar("T")

# Up to this many numbers in a lane, selecting at every step costs less than asking whether to.
_CHEAP_TO_SELECT = 24

#: The stepper whose policy is being traced. A host policy learns its action space from it.
ACTING: ContextVar["Stepper | None"] = ContextVar("acting", default=None)


class Lanes(NamedTuple):
    """Where each lane's episode stands."""

    obs: PyTree
    state: PyTree
    memory: PyTree


class Step(NamedTuple):
    """One step of every lane."""

    action: PyTree
    reward: Float[Array, " lanes"]
    terminated: Bool[Array, " lanes"]
    truncated: Bool[Array, " lanes"]
    info: dict[str, Any]

    @property
    def done(self) -> Bool[Array, " lanes"]:
        return self.terminated | self.truncated


class Spares(NamedTuple):
    """Each lane's next start, drawn ahead of need."""

    starts: Lanes
    unused: Bool[Array, " lanes"]


def select(mask: Bool[Array, " lanes"], chosen: T, otherwise: T) -> T:
    """Lane by lane, `chosen` where `mask` holds."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(mask.reshape(mask.shape + (1,) * (a.ndim - 1)), a, b)

    return jax.tree.map(pick, chosen, otherwise)


class Stepper:
    """Steps a batch of lanes. It holds traced values, so it lives inside one traced call."""

    def __init__(
        self,
        env: Env,
        params: Any,
        policy: Policy,
        key: PRNGKeyArray,
        lane_numbers: Int[Array, " lanes"],
    ) -> None:
        self.env, self.params, self.policy = untraced(env), params, policy
        self.resets_itself = not has_stock_step(env)
        self.calls_host = False
        #: No episode is longer, where that is certain.
        self.most_steps = env.fixed_length if isinstance(env, ConstrainedEnv) else None
        self.start_keys, self.memory_keys, self.step_keys, self.policy_keys = (
            jax.vmap(jax.random.fold_in, (None, 0))(stream, lane_numbers)
            for stream in jax.random.split(key, 4)
        )

    def reset_keys(self, episode: Int[Array, " lanes"]) -> PRNGKeyArray:
        return _fold(self.start_keys, episode)

    def start(self, episode: Int[Array, " lanes"], scenarios: Scenario | None = None) -> Lanes:
        """The start of each lane's episode of the given number."""

        def reset(key: PRNGKeyArray, scenario: Scenario | None) -> tuple[PyTree, PyTree]:
            if scenario is not None:
                return reset_to(self.env, scenario, self.params, key)
            return self.env.reset(key, self.params)

        obs, state = jax.vmap(reset)(self.reset_keys(episode), scenarios)
        memory = jax.vmap(self.policy.init)(_fold(self.memory_keys, episode))
        return strongly_typed(Lanes(obs, state, memory))

    def act(self, lanes: Lanes, step_number: Integer[Array, "..."]) -> tuple[PyTree, PyTree]:
        """Each lane's action, and its policy's next memory."""
        keys, outer = _fold(self.policy_keys, step_number), ACTING.set(self)
        try:
            return jax.vmap(self.policy)(keys, lanes.memory, lanes.obs)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise InputError(
                f"JAX cannot trace this policy: {str(error).splitlines()[0]}\nFor one in NumPy, "
                "PyTorch or plain Python, use jaxsafe.host_policy(fn), where fn(obs) takes a batch."
            ) from error
        finally:
            ACTING.reset(outer)

    def advance(self, lanes: Lanes, step_number: Integer[Array, "..."]) -> tuple[Lanes, Step]:
        """Act and step in every lane. Finished lanes are left for `restart`."""
        action, memory = self.act(lanes, step_number)
        obs, state, reward, terminated, truncated, info = jax.vmap(self._step)(
            _fold(self.step_keys, step_number), lanes.state, action
        )
        memory = jax.vmap(partial(update_memory, self.policy))(
            memory, reward, info["cost"], info["costs"]
        )
        info = {**info, "policy_memory": memory}
        step = Step(action, reward, terminated, truncated, info)
        return strongly_typed((Lanes(obs, state, memory), step))

    def hold(self, running: Bool[Array, " lanes"], after: Lanes, before: Lanes) -> Lanes:
        """For a loop that steps lanes past their ends, where a state can be anything.

        JAX code takes no harm from that. Python may raise, so it sees its last observation again.
        """
        return select(running, after, before) if self.calls_host else after

    def _step(self, key: PRNGKeyArray, state: PyTree, action: PyTree) -> tuple[Any, ...]:
        if self.resets_itself:
            obs, state, reward, *ends, info = self.env.step(key, state, action, self.params)
            final = (info.get("final_observation", obs), state, reward, ends[0], info)
            _, _, reward, _, info = account_plain(self.env, final, action)
            return obs, state, reward, *ends, info
        result = self.env.step_env(key, state, action, self.params)
        if not isinstance(self.env, ConstrainedEnv):
            result = account_plain(self.env, result, action)
        obs, state, reward, terminated, info = result
        terminated = jnp.asarray(terminated, bool)
        truncated = jnp.asarray(self.env.is_truncated(state, self.params), bool)
        more = {"terminated": terminated, "truncated": truncated, "final_observation": obs}
        return obs, state, reward, terminated, truncated, info | more

    def restart(self, lanes: Lanes, done: Bool[Array, " lanes"], starts: Lanes) -> Lanes:
        """Move the lanes that are `done` to their `starts`."""
        if self.resets_itself:
            starts = lanes._replace(memory=starts.memory)
        return select(done, starts, lanes)

    def no_spares(self, lanes: Lanes) -> Spares:
        """Room for the spares. They are never carried over, as `params` may have changed."""
        return Spares(lanes, jnp.zeros(len(self.start_keys), bool))

    def restart_from_spares(
        self, lanes: Lanes, spares: Spares, done: Bool[Array, " lanes"], draw: Callable[[], Lanes]
    ) -> tuple[Lanes, Spares]:
        """`restart`, where `draw` gives the start of each lane's next episode.

        A reset costs more than a cheap step. So each lane holds its next start, and the whole
        batch is redrawn only when some lane needs a second one. A start depends on the episode
        number alone, so redrawing an unused spare gives the same one again.
        """

        def redraw(spares: Spares) -> Spares:
            return Spares(draw(), jnp.ones_like(spares.unused))

        def take_spares(both: tuple[Lanes, Spares]) -> tuple[Lanes, Spares]:
            lanes, spares = both
            starts, unused = once_if((done & ~spares.unused).any(), redraw, spares)
            return self.restart(lanes, done, starts), Spares(starts, unused & ~done)

        if entries(lanes) <= _CHEAP_TO_SELECT * len(done):
            return take_spares((lanes, spares))
        return once_if(done.any(), take_spares, (lanes, spares))


def _fold(keys: PRNGKeyArray, numbers: Integer[Array, "..."]) -> PRNGKeyArray:
    return jax.vmap(jax.random.fold_in, (0, 0 if numbers.ndim else None))(keys, numbers)
