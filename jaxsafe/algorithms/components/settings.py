"""The settings that learners share. The defaults suit returns and costs of any size."""

import functools
from typing import Annotated, Any, Self

import jax
from pydantic import ConfigDict, Field, model_validator

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount, require

Share = Annotated[NonNegative, Field(le=1)]
Size = Annotated[PositiveCount, Field(le=2**20)]
Widths = Annotated[tuple[Annotated[PositiveCount, Field(le=2**14)], ...], Field(max_length=32)]


class Settings(Config):
    """What every learner has. Its `float` fields are leaves, so a sweep never recompiles."""

    steps: PositiveCount = Field(2_000_000, le=10**13)
    """Environment steps for each seed, rounded up to whole updates."""
    num_envs: Size = 128
    """Environment copies for each seed."""
    rollout_steps: Size = 32
    """Steps in each copy between updates."""

    model_config = ConfigDict(validate_default=True)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        """A subclass that gives one of these another default drops its bounds."""
        for name in Settings.model_fields:
            value = getattr(self, name)
            require(isinstance(value, int) and value > 0, name, "must be an int above 0")
        return self

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        numeric = cls.numeric()
        fixed = [name for name in cls.model_fields if name not in numeric]

        def flatten(settings: Any) -> tuple[list[Any], tuple[Any, ...]]:
            values = vars(settings)
            return [values[name] for name in numeric], tuple(values[name] for name in fixed)

        def unflatten(constants: tuple[Any, ...], leaves: Any) -> Any:
            names, values = (*fixed, *numeric), (*constants, *leaves)
            return cls.model_construct(**dict(zip(names, values, strict=True)))

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    @classmethod
    @functools.cache
    def numeric(cls) -> tuple[str, ...]:
        """The names of the settings that are leaves."""
        return tuple(name for name, field in cls.model_fields.items() if field.annotation is float)

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def updates(self) -> int:
        return -(-self.steps // self.batch_size)


# No subclass hook runs for the base itself.
Settings.__pydantic_init_subclass__()


class ActorCriticSettings(Settings):
    hidden: Widths = (64, 64)
    """Widths of the layers of the actor and of the critic, after any `network`."""
    learning_rate: Positive = 3e-3
    """Adam's rate at the start. It falls linearly to 0."""
    gamma: Share = 0.99
    """Discount, for reward and cost alike."""
    cost_margin: Share = 0.0
    """The share of each limit that training holds back, as the final policy may cost more."""
    max_grad_norm: Positive = 0.5
    """Each network's gradient is clipped to this norm."""
    idle_start: Share = 0.0
    """How far from the middle of their box towards doing nothing continuous actions start."""
    log_std_start: Number = -0.5
    """The log standard deviation of continuous actions at the start; on-policy, a cap on it."""
    log_std_end: Number = -3.0
    """The same at the end, where the stochastic policy should be nearly deterministic."""


class EpochSettings(Config):
    """For settings that have a `batch_size`."""

    epochs: Size = 4
    """Passes over each batch."""
    minibatches: Size = 8
    """Gradient steps in each pass."""

    @model_validator(mode="after")
    def _check(self: Any) -> Any:
        cause = f"is more than num_envs times rollout_steps, {self.batch_size}"
        require(self.minibatches <= self.batch_size, "minibatches", cause)
        return self


class OnPolicySettings(EpochSettings, ActorCriticSettings):
    gae_lambda: Share = 0.95
    """Trace of generalised advantage estimation."""
    accident_penalty: NonNegative = 0.0
    """What an accident takes from the reward in training, in typical discounted returns."""
    noise_steps: Size = 1
    """For about this many steps, the noise that explores continuous actions stays alike."""
