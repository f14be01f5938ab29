"""The policy of a model-based learner: a network with a clock, which sets levels and switches."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.core.env import Env, Switches
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy, box_bounds, finite_range
from jaxsafe.core.structs import PyTree, as_float, float_dtype
from jaxsafe.core.wrappers import core_of, has_hook, unwrapped

#: A level's tanh is stretched this far past its range, so that an entry can reach an end.
STRETCH = 1.05
# A switch must become sure of itself, which takes a logit several times the size of a level.
_LOGIT_GAIN = 3.0
# In a longer episode, neighbouring steps share a reading of the clock.
_MOST_TICKS = 256


class Outputs(NamedTuple):
    #: Before the tanh, for each entry of the action.
    levels: Float[Array, "... entries"]
    #: Of each switch being on.
    logits: Float[Array, "... switches"]


class Network(nn.Module):
    """An MLP beside a linear map. Each reading of the clock has biases of its own."""

    hidden: tuple[int, ...]
    entries: int
    switches: int
    steps: int

    @nn.compact
    def __call__(self, features: Float[Array, "... features"], time: Int[Array, ""]) -> Outputs:
        ticks, size = min(self.steps, _MOST_TICKS), self.entries + self.switches
        tick = jnp.minimum(time * ticks // self.steps, ticks - 1)
        zeros: dict[str, Any] = {"kernel_init": nn.initializers.zeros, "param_dtype": float_dtype()}

        def clock(name: str, width: int) -> Array:
            row = self.param(name, nn.initializers.zeros, (ticks, width), float_dtype())[tick]
            return jnp.broadcast_to(row, (*features.shape[:-1], width))

        x = features
        for layer, width in enumerate(self.hidden):
            x = nn.Dense(width, param_dtype=float_dtype(), name=f"hidden_{layer}")(x)
            x = nn.tanh(x if layer else x + clock("hidden_clock", width))
        direct = nn.Dense(size, use_bias=False, name="direct", **zeros)(features)
        x = nn.Dense(size, name="output", **zeros)(x) + clock("output_clock", size)
        levels, logits = jnp.split(x + direct / features.shape[-1] ** 0.5, [self.entries], axis=-1)
        return Outputs(levels, _LOGIT_GAIN * logits)


def switches_of(env: Env, params: Any) -> Switches:
    """The environment's own, or else none."""
    if has_hook(env, "switches"):
        return core_of(env).switches(unwrapped(env, params))
    low, high = finite_range(*box_bounds(env.action_space(params)))
    return Switches(np.full(low.shape, -1), low, low, high)


def _of_task(env: Env, params: Any) -> dict[str, Any]:
    """The fields of a policy that are not learned."""
    core, (number, *ranges) = core_of(env), switches_of(env, params)
    return {
        "ranges": jnp.stack([jnp.broadcast_to(as_float(x), len(number)) for x in ranges]),
        "constants": core.head_constants(unwrapped(env, params)),
        "numbers": tuple(np.asarray(number).tolist()),
        "env": core,
        "observation_shape": tuple(env.observation_space(params).shape),
    }


class SwitchingPolicy(Policy):
    """It takes the likelier side of each switch. Its memory counts the steps of the episode."""

    weights: dict[str, PyTree]
    normaliser: Moments
    #: Each entry's value while its switch is off, and the ends of its range while it is on.
    ranges: Float[Array, "3 entries"]
    #: For the environment's `policy_head`.
    constants: dict[str, Array]
    #: Each entry's switch, or -1.
    numbers: tuple[int, ...] = struct.field(pytree_node=False)
    network: Network = struct.field(pytree_node=False)
    #: The environment that it was made for, which gives it its features and its head.
    env: Env = struct.field(pytree_node=False)
    observation_shape: tuple[int, ...] = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        network = self.network
        sizes = (self.normaliser.mean.shape[-1], *network.hidden, network.entries)
        units = " x ".join(map(str, sizes))
        return f"<SwitchingPolicy: a network of {units} units, with {network.switches} switches>"

    @classmethod
    def create(
        cls, key: PRNGKeyArray, env: Env, params: Any, hidden: tuple[int, ...], switch_start: Any
    ) -> Self:
        """It begins in the middle of each range, with each switch on by the same chance."""
        task = _of_task(env, params)
        obs = as_float(jnp.zeros(task["observation_shape"]))
        (inputs,), numbers = jax.eval_shape(task["env"].policy_features, obs).shape, task["numbers"]
        network = Network(hidden, len(numbers), max(numbers) + 1, env.fixed_length)
        weights = network.init(key, as_float(jnp.zeros(inputs)), jnp.int32(0))["params"]
        logit = jnp.log(switch_start / (1 - switch_start)) / _LOGIT_GAIN
        weights["output"]["bias"] = weights["output"]["bias"].at[len(numbers) :].set(logit)
        return cls(weights, Moments.empty(inputs), network=network, **task)

    def on(self, env: Env, params: Any) -> Self:
        """The same network, with the ranges and the head of another instance of its problem."""
        if (task := _of_task(env, params))["numbers"] != self.numbers:
            raise InputError(f"This policy was trained with other switches than {env!r} has.")
        return self.replace(**task)

    def features(self, obs: Array) -> Float[Array, " inputs"]:
        if (obs := as_float(obs)).shape != (shape := self.observation_shape):
            raise InputError(f"This policy takes observations of shape {shape}, not {obs.shape}.")
        return self.env.policy_features(obs)

    def outputs(self, features: Float[Array, " inputs"], time: Int[Array, ""]) -> Outputs:
        features = self.normaliser.normalise(features)
        return Outputs(*self.network.apply({"params": self.weights}, features, time))

    def live_entries(self, is_on: Bool[Array, " switches"]) -> Bool[Array, " entries"]:
        """Those that are at their level."""
        return jnp.append(is_on, True)[np.array(self.numbers, np.int32)]

    def action(
        self,
        obs: Array,
        time: Array,
        levels: Float[Array, " entries"],
        is_on: Bool[Array, " switches"],
    ) -> Array:
        off, low, high = self.ranges
        share = (jnp.clip(STRETCH * jnp.tanh(levels), -1, 1) + 1) / 2
        level = jnp.where(share == 1, high, low + share * (high - low))
        asked = jnp.where(self.live_entries(is_on), level, off)
        return self.env.policy_head(as_float(obs), time, asked, self.constants)

    def init(self, key: PRNGKeyArray) -> Int[Array, ""]:
        return jnp.int32(0)

    def __call__(self, key: PRNGKeyArray, *memory_and_obs: Any) -> tuple[Array, Int[Array, ""]]:
        if len(memory_and_obs) != 2:
            raise InputError(
                "This policy counts the steps of an episode, so it needs its memory. Pass it to "
                "rollout or evaluate, or call init and then policy(key, memory, obs)."
            )
        time, obs = memory_and_obs
        levels, logits = self.outputs(self.features(obs), time)
        return self.action(obs, time, levels, logits > 0), time + 1
