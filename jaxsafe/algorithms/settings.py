"""The learners by name, and their settings."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount, require
from jaxsafe.core.errors import InputError, suggestion

ALGORITHMS = ("ppo-lag", "ppo")

Share = Annotated[NonNegative, Field(le=1)]
Size = Annotated[PositiveCount, Field(le=2**20)]


def check_algorithm(name: str) -> None:
    if name not in ALGORITHMS:
        raise InputError(f"No algorithm is named {name!r}. {suggestion(str(name), ALGORITHMS)}")


class PPOSettings(Config):
    steps: PositiveCount = Field(2_000_000, le=10**13)
    """Environment steps for each seed, rounded up to whole updates."""
    num_envs: Size = 128
    """Lanes for each seed."""
    rollout_steps: Size = 32
    """Steps in each lane between updates."""
    epochs: Size = 4
    """Passes over each batch."""
    minibatches: Size = 8
    """Gradient steps in each pass."""
    hidden: tuple[Annotated[PositiveCount, Field(le=2**14)], ...] = Field((64, 64), max_length=32)
    """Widths of the tanh layers of the actor and of the critic."""
    learning_rate: Positive = 3e-3
    """Adam's rate at the start. It falls linearly to 0."""
    gamma: Share = 0.99
    """Discount, for reward and cost alike."""
    gae_lambda: Share = 0.95
    """Trace of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far from 1 the probability ratio may go before its gradient stops."""
    max_grad_norm: Positive = 0.5
    """Each network's gradient is clipped to this norm."""
    entropy_bonus: NonNegative = 0.0
    """Weight of the policy's entropy in its objective."""
    log_std_start: Number = -0.5
    """Cap on the log standard deviation of continuous actions at the start."""
    log_std_end: Number = -3.0
    """That cap at the end, which brings sampled play close to deterministic play."""
    multiplier_start: NonNegative = 0.5
    """First value of each Lagrange multiplier."""
    multiplier_rate: NonNegative = 0.02
    """Most that 1 + multiplier changes in one update, as a share of itself."""
    multiplier_max: NonNegative = 10.0
    """Cap on each multiplier."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        cause = f"is more than num_envs times rollout_steps, {self.batch_size}"
        require(self.minibatches <= self.batch_size, "minibatches", cause)
        return self

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def updates(self) -> int:
        return -(-self.steps // self.batch_size)
