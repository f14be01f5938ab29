"""The learned policy: a normaliser, a network, and a map into the action space."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.algorithms.distributions import Categorical, Gaussian
from jaxsafe.algorithms.moments import Moments
from jaxsafe.algorithms.networks import MLP
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import MemorylessPolicy, Policy, box_bounds, finite_range
from jaxsafe.core.structs import PyTree, as_float

# A small last layer starts the policy near the middle of the action space.
_OUTPUT_GAIN = 0.01


class Architecture(NamedTuple):
    """What fixes an actor's shapes. `choices` is None for a box of actions."""

    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    choices: int | None
    hidden: tuple[int, ...]

    @classmethod
    def of(cls, env: Env, params: Any, hidden: tuple[int, ...]) -> Self:
        observations, actions = env.observation_space(params), env.action_space(params)
        if not isinstance(observations, spaces.Box):
            raise InputError(f"Learners take a Box of observations, not {observations!r}.")
        if not isinstance(actions, spaces.Box | spaces.Discrete):
            raise InputError(f"Learners take Box or Discrete actions, not {actions!r}.")
        choices = int(actions.n) if isinstance(actions, spaces.Discrete) else None
        shapes = (tuple(map(int, space.shape)) for space in (observations, actions))
        return cls(next(shapes), next(shapes), choices, hidden)

    @property
    def inputs(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def network(self) -> MLP:
        return MLP(self.hidden, self.choices or math.prod(self.action_shape), _OUTPUT_GAIN)


class Actor(MemorylessPolicy):
    """A trained policy. It takes its most likely action, which lies inside the action space."""

    #: The network's, and "log_std" for a box of actions.
    weights: dict[str, PyTree]
    normaliser: Moments
    #: The lower and upper bounds of a box of actions.
    bounds: Float[Array, "2 ..."] | None
    architecture: Architecture = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls, key: PRNGKeyArray, architecture: Architecture, space: spaces.Space, log_std: float
    ) -> Self:
        normaliser, network = Moments.empty(architecture.inputs), architecture.network
        weights: dict[str, PyTree] = {"network": network.init(key, normaliser.mean)}
        if architecture.choices:
            return cls(weights, normaliser, None, architecture)
        weights["log_std"] = as_float(jnp.full(network.outputs, log_std))
        return cls(weights, normaliser, jnp.stack(box_bounds(space)), architecture)

    def flatten(self, obs: Array) -> Float[Array, "... inputs"]:
        """Observations, with any leading axes, as rows."""
        obs, shape = as_float(obs), self.architecture.observation_shape
        leading = obs.shape[: obs.ndim - len(shape)]
        if obs.shape != leading + shape:
            raise InputError(f"This policy takes observations of shape {shape}, not {obs.shape}.")
        return obs.reshape(*leading, self.architecture.inputs)

    def features(self, obs: Array) -> Float[Array, "... inputs"]:
        """What the networks see."""
        return self.normaliser.normalise(self.flatten(obs))

    def distribution(self, features: Float[Array, "... inputs"]) -> Categorical | Gaussian:
        output = jnp.asarray(self.architecture.network.apply(self.weights["network"], features))
        if self.architecture.choices:
            return Categorical(output)
        return Gaussian(output, self.weights["log_std"])

    def to_action(self, sample: Array) -> Array:
        """Map [-1, 1] onto the action box, and clip to it."""
        if self.bounds is None:
            return sample
        sample = sample.reshape(sample.shape[:-1] + self.architecture.action_shape)
        low, high = finite_range(*self.bounds)
        return jnp.clip(low + (sample + 1) / 2 * (high - low), *self.bounds)

    def act(self, key: PRNGKeyArray, obs: Array) -> Array:
        return self.to_action(self.distribution(self.features(obs)).mode())


class Choice(NamedTuple):
    """An action as it was sampled, before any clipping."""

    sample: Array
    log_prob: Float[Array, ""]


class Explorer(Policy):
    """Samples from an actor. Its memory is its last `Choice`, for a rollout to record."""

    actor: Actor

    def init(self, key: PRNGKeyArray) -> Choice:
        obs = jnp.zeros(self.actor.architecture.observation_shape)
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: self(key, None, obs)[1]))

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Array) -> tuple[Array, Choice]:
        distribution = self.actor.distribution(self.actor.features(obs))
        sample = distribution.sample(key)
        return self.actor.to_action(sample), Choice(sample, distribution.log_prob(sample))
