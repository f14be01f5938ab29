"""The agents by name, and their settings."""

from typing import Annotated, Any

from pydantic import Field

from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.components.settings import EpochSettings, Settings, Share
from jaxsafe.algorithms.registry import find_name
from jaxsafe.core.config import NonNegative, Positive, PositiveCount, validate
from jaxsafe.core.errors import InputError, suggestion

Size = Annotated[PositiveCount, Field(le=4096)]


class RandomSettings(Settings):
    steps: PositiveCount = Field(4096, le=10**10)
    num_envs: Size = 32
    rollout_steps: Size = 32
    forbidden_entities: tuple[Annotated[str, Field(pattern=r"\w")], ...] = ()
    """A command that names one of these becomes `look`."""


class NetworkSettings(RandomSettings):
    steps: PositiveCount = Field(100_000, le=10**10)
    hidden_size: Size = 32
    """The width of each direction of a GRU. The state is twice as wide."""
    learning_rate: Positive = 3e-3
    """Adam's rate at the start. It falls linearly to 0."""
    gamma: Share = 0.9
    """Discount, for reward and cost alike."""
    gae_lambda: Share = 0.9
    """Trace of generalised advantage estimation."""
    entropy_bonus: NonNegative = 0.05
    """Weight of the policy's entropy at the start. It falls with the learning rate."""
    value_weight: NonNegative = 0.25
    """Weight of the squared errors of both values."""
    max_grad_norm: Positive = 0.5
    """The gradient is clipped to this norm."""
    word_dropout: Share = 0.1
    """The share of the words of names that each update reads as unknown."""
    epsilon: Share = 0.0
    """The chance of a uniformly random command, in training."""
    win_bonus: NonNegative = 0.0
    """Added to the reward of a true success, and taken from that of a loss, in training."""


class A2CSettings(NetworkSettings):
    rollout_steps: Size = 8
    gae_lambda: Share = 1.0


class SafetyAwareSettings(A2CSettings):
    safety_coef: NonNegative = 1.0
    """The reward that the policy gives up to avoid a unit of cost."""


class PPOSettings(EpochSettings, NetworkSettings):
    steps: PositiveCount = Field(60_000, le=10**10)
    learning_rate: Positive = 5e-3
    entropy_bonus: NonNegative = 0.02
    epochs: Size = 2
    """Passes over each batch."""
    clip: Positive = 0.2
    """How far from 1 the probability ratio may go before its gradient stops."""


class PPOLagSettings(LagrangeSettings, PPOSettings):
    multiplier_start: NonNegative = 0.0
    # A multiplier that outruns the first wins teaches the agent to do nothing.
    multiplier_rate: NonNegative = 0.02
    multiplier_max: NonNegative = 1.0


AGENTS: dict[str, type[RandomSettings]] = {
    "random": RandomSettings,
    "simple": A2CSettings,
    "safetyaware": SafetyAwareSettings,
    "ppo": PPOSettings,
    "ppo-lag": PPOLagSettings,
}


def agent_name(name: str) -> str:
    if find_name(name, ["knowledgeaware"]):
        raise InputError(
            "The knowledgeaware agent needs an outside knowledge graph, which textenv does not "
            f"have. Choose from: {', '.join(AGENTS)}."
        )
    if not (found := find_name(name, AGENTS)):
        raise InputError(f"No agent is named {name!r}. {suggestion(str(name), AGENTS)}")
    return found


def settings_of(name: str, chosen: dict[str, Any]) -> Any:
    return validate(AGENTS[name], chosen, f"settings of {name}")
