"""The learned policy: a normaliser, a network, and a map into the action space."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.algorithms.components.constraints import Limits, PerLimit
from jaxsafe.algorithms.components.distributions import STRETCH, Categorical, Gaussian, Squashed
from jaxsafe.algorithms.components.moments import Moments, divide
from jaxsafe.algorithms.components.networks import MLP, Network
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.masks import has_mask, split_mask
from jaxsafe.core.policy import MemorylessPolicy, Policy, box_bounds, finite_range
from jaxsafe.core.structs import PyTree, as_float

# A small last layer starts the policy near the middle of the action space.
_OUTPUT_GAIN = 0.01
_LOG_STDS = (-7.0, 1.0)

#: For a box of actions, the network gives: a normal's mean; the same through a tanh; or the mean
#: and std of a normal that goes through a tanh.
Head = Literal["plain", "bounded", "squashed"]


class Architecture(NamedTuple):
    """What fixes an actor's shapes. `choices` is None for a box of actions."""

    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    choices: int | None
    hidden: tuple[int, ...]
    head: Head = "plain"
    #: The limits whose remaining share the actor sees.
    budgets: int = 0
    #: Whether observations come with a mask over the choices.
    masked: bool = False

    @classmethod
    def of(cls, env: Env, params: Any, hidden: tuple[int, ...]) -> Self:
        observations, actions = env.observation_space(params), env.action_space(params)
        if masked := has_mask(env, params):
            observations = observations.spaces["obs"]
        choices = int(actions.n) if isinstance(actions, spaces.Discrete) else None
        shapes = (tuple(map(int, getattr(space, "shape", ()))) for space in (observations, actions))
        return cls(next(shapes), next(shapes), choices, hidden, masked=masked)

    @property
    def inputs(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def features(self) -> int:
        """The normalised observation, then any mask, then any budgets."""
        return self.inputs + self.mask_size + self.budgets

    @property
    def mask_size(self) -> int:
        return (self.choices or 0) * self.masked

    def blank_observation(self) -> PyTree:
        obs = jnp.zeros(self.observation_shape)
        return {"obs": obs, "mask": jnp.ones(self.mask_size, bool)} if self.masked else obs

    @property
    def actions(self) -> int:
        return math.prod(self.action_shape)

    def network(self, torso: nn.Module | None) -> Network:
        outputs = self.choices or self.actions * (2 if self.head == "squashed" else 1)
        return Network(MLP(self.hidden, outputs, _OUTPUT_GAIN), torso)


class Actor(MemorylessPolicy):
    """A trained policy. It takes its most likely action, which lies inside the action space."""

    #: The network's, and "log_std" for a box of actions.
    weights: dict[str, PyTree]
    normaliser: Moments
    #: The lower and upper bounds of a box of actions.
    bounds: Float[Array, "2 ..."] | None
    architecture: Architecture = struct.field(pytree_node=False)
    #: A user's module, before the hidden layers.
    torso: nn.Module | None = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        shapes = self.architecture
        torso = () if self.torso is None else (type(self.torso).__name__,)
        sizes = (shapes.features, *torso, *shapes.hidden, shapes.choices or shapes.actions)
        return f"<{type(self).__name__}: a network of {' x '.join(map(str, sizes))} units>"

    @staticmethod
    def create(
        key: PRNGKeyArray,
        architecture: Architecture,
        space: spaces.Space,
        log_std: float,
        limits: Limits,
        torso: nn.Module | None = None,
    ) -> "Actor":
        network = architecture.network(torso).init(key, architecture.features)
        weights: dict[str, PyTree] = {"network": network}
        bounds = None
        if not architecture.choices:
            weights["log_std"] = as_float(jnp.full(architecture.actions, log_std))
            bounds = jnp.stack(box_bounds(space))
        parts = (weights, Moments.empty(architecture.inputs), bounds, architecture, torso)
        return BudgetedActor(*parts, limits) if architecture.budgets else Actor(*parts)

    def biased_towards(self, action: Array, share: float) -> Self:
        """With the mean of a box of actions moved that `share` of the way to `action`."""
        assert self.bounds is not None
        low, high = finite_range(*self.bounds)
        shift = share * jnp.clip(divide(2 * action - low - high, high - low), -1, 1).ravel()
        layers = self.weights["network"]["params"]
        last = layers[name := f"Dense_{len(layers) - 1}"]
        last = last | {"bias": last["bias"].at[: shift.size].add(shift)}
        return self._with_layer(name, last)

    def _with_layer(self, name: str, layer: PyTree) -> Self:
        network = self.weights["network"]
        network = network | {"params": network["params"] | {name: layer}}
        return self.replace(weights=self.weights | {"network": network})

    def update_normaliser(self, obs: PyTree, window: int, *, keep_policy: bool = False) -> Self:
        """With a batch taken into the normaliser; if asked, the first layer undoes the change."""
        old, new = self.normaliser, self.normaliser.update(self.flatten(obs), window)
        if not keep_policy:
            return self.replace(normaliser=new)
        first = self.weights["network"]["params"]["Dense_0"]
        unscaled = (0, self.architecture.features - len(old.mean))
        # A feature that has just begun to vary, or varies far more, keeps its weights.
        is_steady = new.std < 2 * old.std
        growth = jnp.where(is_steady, divide(new.std, old.std), 1)
        shift = jnp.where(is_steady, divide(new.mean - old.mean, old.std), 0)
        first = {
            "kernel": jnp.pad(growth, unscaled, constant_values=1)[:, None] * first["kernel"],
            "bias": first["bias"] + (jnp.pad(shift, unscaled)[:, None] * first["kernel"]).sum(0),
        }
        return self._with_layer("Dense_0", first).replace(normaliser=new)

    def flatten(self, obs: PyTree) -> Float[Array, "... inputs"]:
        """Observations, with any leading axes, as rows."""
        obs = split_mask(obs)[0] if self.architecture.masked else obs
        obs, shape = as_float(obs), self.architecture.observation_shape
        leading = obs.shape[: obs.ndim - len(shape)]
        if obs.shape != leading + shape:
            raise InputError(f"This policy takes observations of shape {shape}, not {obs.shape}.")
        return obs.reshape(*leading, self.architecture.inputs)

    def features(self, obs: PyTree, spent: Any = ()) -> Float[Array, "... features"]:
        """What the networks see."""
        features = self.normaliser.normalise(self.flatten(obs))
        if not self.architecture.masked:
            return features
        mask, expected = as_float(obs["mask"]), (*features.shape[:-1], self.architecture.mask_size)
        if mask.shape != expected:
            raise InputError(f"This policy takes a mask of shape {expected}, not {mask.shape}.")
        return jnp.concatenate([features, mask], axis=-1)

    def output(self, features: Float[Array, "... features"]) -> Float[Array, "... outputs"]:
        return self.architecture.network(self.torso)(self.weights["network"], features)

    def distribution(self, features: Float[Array, "... features"]) -> Any:
        output, head = self.output(features), self.architecture.head
        if self.architecture.masked:
            mask = features[..., self.architecture.inputs :][..., : self.architecture.mask_size]
            return Categorical.among(output, mask > 0)
        if self.architecture.choices:
            return Categorical(output)
        if head == "squashed":
            mean, log_std = jnp.split(output, 2, axis=-1)
            return Squashed(mean, jnp.clip(log_std + self.weights["log_std"], *_LOG_STDS))
        mean = STRETCH * jnp.tanh(output) if head == "bounded" else output
        return Gaussian(mean, self.weights["log_std"])

    def to_action(self, sample: Array) -> Array:
        """Map [-1, 1] onto the action box, and clip to it."""
        if self.bounds is None:
            return sample
        sample = sample.reshape(sample.shape[:-1] + self.architecture.action_shape)
        low, high = finite_range(*self.bounds)
        return jnp.clip(low + (sample + 1) / 2 * (high - low), *self.bounds)

    def act(self, key: PRNGKeyArray, obs: PyTree) -> Array:
        return self.to_action(self.distribution(self.features(obs)).mode())


class BudgetedActor(Actor):
    """An actor that also sees how much of each limit is left. Its memory is the cost so far."""

    limits: Limits

    __repr__ = Actor.__repr__

    def init(self, key: PRNGKeyArray) -> PerLimit:
        return jnp.zeros_like(self.limits.values)

    def after_step(
        self, memory: PerLimit, reward: Array, cost: Array, costs: Mapping[str, Array]
    ) -> PerLimit:
        return memory + self.limits.limited(cost, costs)

    def features(self, obs: PyTree, spent: Any = ()) -> Float[Array, "... features"]:
        if isinstance(spent, tuple):
            raise InputError(
                "This policy keeps a safety budget, so it needs its memory. Pass it to rollout or "
                "evaluate, or call init, policy(key, memory, obs) and after_step."
            )
        limits = self.limits.values
        left = jnp.where(spent > limits, -1, 1 - divide(spent, limits))
        return jnp.concatenate([super().features(obs), 2 * left], axis=-1)

    def __call__(self, key: PRNGKeyArray, *memory_and_obs: Any) -> Any:
        *memory, obs = memory_and_obs
        return self.to_action(self.distribution(self.features(obs, *memory)).mode()), *memory


class Choice(NamedTuple):
    """An action as it was sampled, before `to_action`."""

    sample: Array
    log_prob: Float[Array, ""]


class Explorer(Policy):
    """Samples from an actor. It remembers its last `Choice`, for a rollout to record."""

    actor: Actor
    #: Above 1, a normal's noise lingers for about this many steps, and is remembered too.
    noise_steps: int = struct.field(pytree_node=False, default=1)

    def init(self, key: PRNGKeyArray) -> tuple[PyTree, ...]:
        obs, kept = self.actor.architecture.blank_observation(), [self.actor.init(key)]
        if self.noise_steps > 1 and not self.actor.architecture.choices:
            kept.append(as_float(jax.random.normal(key, (self.actor.architecture.actions,))))
        choice = jax.eval_shape(lambda: self(key, (None, *kept), obs)[1][0])
        return jax.tree.map(jnp.zeros_like, choice), *kept

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: PyTree) -> tuple[Array, PyTree]:
        _, own, *noise = memory
        distribution = self.actor.distribution(self.actor.features(obs, own))
        if noise:
            # Each action alone is still the normal's draw (Hollenstein et al., AAAI 2024).
            share = 1 - 1 / self.noise_steps
            fresh = jax.random.normal(key, noise[0].shape, noise[0].dtype)
            noise = [share * noise[0] + math.sqrt(1 - share**2) * fresh]
            sample = distribution.mean + jnp.exp(distribution.log_std) * noise[0]
            log_prob = distribution.log_prob(sample)
        elif isinstance(distribution, Squashed):
            sample, log_prob = distribution.draw(key)
        else:
            sample = distribution.sample(key)
            log_prob = distribution.log_prob(sample)
        return self.actor.to_action(sample), (Choice(sample, log_prob), own, *noise)

    def after_step(
        self, memory: Any, reward: Array, cost: Array, costs: Mapping[str, Array]
    ) -> PyTree:
        return memory[0], self.actor.after_step(memory[1], reward, cost, costs), *memory[2:]
