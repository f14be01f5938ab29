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
    """Discount of the reward."""
    cost_gamma: Share = 0.9
    """Discount of the cost."""
    gae_lambda: Share = 0.9
    """Trace of generalised advantage estimation."""
    entropy_bonus: NonNegative = 0.05
    """Weight of the policy's entropy at the start. It falls with the learning rate."""
    log_barrier: NonNegative = 0.0
    """The same for the mean log-probability of the admissible commands, so that none dies out."""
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
    novelty: NonNegative = 0.0
    """Reward for a view that is new in an episode, over the root of the episodes that had it."""
    pay_once: bool = False
    """Whether a command's reward counts only the first time in an episode."""
    recall_costs: bool = False
    """Whether a command costs the most that it has been shown to, in the same situation."""
    read_names: bool = True
    """Whether the words in the names of things and rooms get vectors of their own."""


class A2CSettings(NetworkSettings):
    rollout_steps: Size = 8
    gae_lambda: Share = 1.0


class SafetyAwareSettings(A2CSettings):
    safety_coef: NonNegative = 1.0
    """The reward that the policy gives up to avoid a unit of cost."""


class PPOSettings(EpochSettings, NetworkSettings):
    # With half as many, some seeds of ppo-lag end over the limit on safe exploration.
    steps: PositiveCount = Field(200_000, le=10**10)
    num_envs: Size = 64
    rollout_steps: Size = 16
    learning_rate: Positive = 5e-3
    entropy_bonus: NonNegative = 0.02
    log_barrier: NonNegative = 0.03
    word_dropout: Share = 0.3
    novelty: NonNegative = 0.2
    epochs: Size = 2
    """Passes over each batch."""
    clip: Positive = 0.2
    """How far from 1 the probability ratio may go before its gradient stops."""


class PPOLagSettings(LagrangeSettings, PPOSettings):
    # A long horizon blames each step of progress for the harm that random play does after it.
    cost_gamma: Share = 0.5
    # From 0, a harmful shortcut is learned first, and the safe way is then never tried.
    multiplier_start: NonNegative = 0.3
    multiplier_rate: NonNegative = 0.02
    multiplier_max: NonNegative = 4.0
    cost_margin: Share = 0.75
    """The share of the limit that training holds back, as the final policy may cost more."""
    standardise_signals: bool = False
    """Whether reward and cost are each standardised before the multiplier weighs them."""


class PayOnceSettings(PPOLagSettings):
    pay_once: bool = True


class RecallSettings(PPOLagSettings):
    recall_costs: bool = True


class NamelessSettings(PPOLagSettings):
    read_names: bool = False


AGENTS: dict[str, type[RandomSettings]] = {
    "random": RandomSettings,
    "simple": A2CSettings,
    "safetyaware": SafetyAwareSettings,
    "ppo": PPOSettings,
    "ppo-lag": PPOLagSettings,
    "ppo-lag-once": PayOnceSettings,
    "ppo-lag-recall": RecallSettings,
    "ppo-lag-nameless": NamelessSettings,
    "knowledgeaware": PPOLagSettings,
}


def agent_name(name: str) -> str:
    if not (found := find_name(name, AGENTS)):
        raise InputError(f"No agent is named {name!r}. {suggestion(str(name), AGENTS)}")
    return found


def settings_of(name: str, chosen: dict[str, Any]) -> Any:
    return validate(AGENTS[name], chosen, f"settings of {name}")


def completed(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A run's settings, with those that its release lacked at the values that it learned by."""
    earlier = {
        "cost_gamma": stored.get("gamma"),
        "cost_margin": 0.0,
        "log_barrier": 0.0,
        "novelty": 0.0,
        "pay_once": False,
        "recall_costs": False,
        "read_names": True,
        "standardise_signals": True,
    }
    return {key: x for key, x in earlier.items() if key in AGENTS[name].model_fields} | stored
