"""How the agents learn: jaxsafe's advantages, multipliers and clipped objective, or plain A2C."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.algorithms.actor_critic import clipped_adam
from jaxsafe.algorithms.components.advantages import generalised_advantages, standardise
from jaxsafe.algorithms.components.moments import Moments, divide
from jaxsafe.algorithms.components.multipliers import Dual, update_dual
from jaxsafe.algorithms.on_policy.ppo import clipped_surrogate
from jaxsafe.core.structs import PyTree, as_float
from textenv.agents.agent import Decision, policy_of
from textenv.agents.network import Lexicon, Network
from textenv.agents.settings import PPOSettings


class State(NamedTuple):
    weights: PyTree
    optimiser: PyTree
    dual: Dual
    limit: Float[Array, " 1"]
    #: Of the discounted sums of reward and cost, whose root mean squares are the values' units.
    scale: Moments


class Outcomes(NamedTuple):
    """Each is `[steps, lanes, ...]`. The signals are the reward and the cost to learn from."""

    signals: Any
    values: Any
    next_values: Any
    terminated: Any
    truncated: Any


class Minibatch(NamedTuple):
    tables: tuple[Any, ...]
    decision: Decision
    advantage: Float[Array, " samples"]
    value_targets: Float[Array, "samples 2"]


@jax.jit
def start(settings: Any, weights: PyTree, cost_limit: float) -> State:
    limit = as_float([cost_limit]) * (1 - getattr(settings, "cost_margin", 0))
    first = getattr(settings, "multiplier_start", getattr(settings, "safety_coef", 0))
    optimiser = clipped_adam(settings.max_grad_norm).init(weights)
    return State(weights, optimiser, Dual.start(limit, first), limit, Moments.empty(2))


@jax.jit
def compute_advantages(
    settings: Any, state: State, outcomes: Outcomes, episode_cost: float, any_ended: bool
) -> tuple[State, Array, Array]:
    """The state with its multiplier moved, the policy's advantage, and the values' targets."""
    (signals, values, next_values), ends = outcomes[:3], (outcomes.terminated, outcomes.truncated)
    dual = update_dual(state.dual, as_float([episode_cost]), state.limit, any_ended, settings)

    blank = jnp.zeros_like(values)
    gamma: Any = jnp.stack([settings.gamma, settings.cost_gamma])
    sums = generalised_advantages(signals, blank, blank, *ends, gamma, 1.0)
    scale = state.scale.update(sums)
    unit = scale.root_mean_square
    advantages = generalised_advantages(
        divide(signals, unit), values, next_values, *ends, gamma, settings.gae_lambda
    )
    is_unitless = getattr(settings, "standardise_signals", False)
    weighted = dual.lagrangian(standardise(advantages) if is_unitless else advantages * unit)
    advantage = standardise(weighted[..., None])[..., 0]
    return state._replace(dual=dual, scale=scale), advantage, advantages + values


@partial(jax.jit, static_argnums=1)
def gradient_step(
    settings: Any, network: Network, state: State, lexicon: Lexicon, batch: Minibatch, left: float
) -> tuple[State, dict[str, Array]]:
    """One gradient step, with the share `left` of the training still to come."""
    played = batch.decision

    def loss(weights: PyTree) -> tuple[Array, dict[str, Array]]:
        # The memory is the one that was played with, so its gradient is cut at every step.
        inputs = (lexicon, batch.tables, played.reading, played.matched, played.memory)
        prediction: Any = network.apply(weights, *inputs)
        allowed = played.reading.commands > 0
        policy = policy_of(prediction, allowed, settings.epsilon)
        log_prob = policy.log_prob(played.choice)
        if isinstance(settings, PPOSettings):
            ratio = jnp.exp(jnp.minimum(log_prob - played.log_prob, 20))
            gain = clipped_surrogate(ratio, batch.advantage, settings.clip)
        else:
            gain = jnp.mean(log_prob * batch.advantage)
        error = jnp.mean(jnp.sum((prediction.values - batch.value_targets) ** 2, axis=-1))
        entropy = policy.entropy().mean()
        # Unlike the entropy's, this gradient lasts as a command's probability nears 0.
        barrier = jnp.mean(divide(jnp.where(allowed, policy.logits, 0).sum(-1), allowed.sum(-1)))
        variety = settings.entropy_bonus * entropy + settings.log_barrier * barrier
        total = settings.value_weight * error - gain - left * variety
        return total, {"policy_loss": -gain, "value_loss": error, "entropy": entropy}

    gradient, metrics = jax.grad(loss, has_aux=True)(state.weights)
    direction, optimiser = clipped_adam(settings.max_grad_norm).update(gradient, state.optimiser)
    rate = settings.learning_rate * left
    weights = jax.tree.map(lambda w, d: w - rate * d, state.weights, direction)
    return state._replace(weights=weights, optimiser=optimiser), metrics
