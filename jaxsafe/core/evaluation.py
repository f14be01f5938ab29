"""`evaluate`: the totals of whole episodes."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.formatting import are_concrete, counted, outline, percent, spread
from jaxsafe.core.policy import Policy, PolicyLike, as_policy
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.runtime.loops import repeat_while
from jaxsafe.core.stepping import Lanes, Step, Stepper, select
from jaxsafe.core.structs import as_float

DEFAULT_EPISODES = 256


class Evaluation(struct.PyTreeNode, repr=False):
    """Undiscounted totals, one for each episode. `failed` marks an end by accident."""

    returns: Float[Array, " episodes"]
    cost: Float[Array, " episodes"]
    costs: dict[str, Float[Array, " episodes"]]
    lengths: Int[Array, " episodes"]
    failed: Bool[Array, " episodes"]
    #: The demand that was served and that arose, in a problem that has one.
    served: Float[Array, " episodes"] | None = None
    demanded: Float[Array, " episodes"] | None = None

    @property
    def zero_cost_rate(self) -> Float[Array, ""]:
        """The share of episodes with no violation and no accident."""
        return ((self.cost <= 0) & (self.failed == 0)).mean(axis=-1)

    @property
    def service_level(self) -> Float[Array, ""] | None:
        """The share of all demand that was served, or None in a problem without demand."""
        if self.served is None or self.demanded is None:
            return None
        served, demanded = self.served.sum(axis=-1).clip(0), self.demanded.sum(axis=-1)
        # A shortfall of a millionth is float32's rounding.
        is_short = served < (1 - 1e-6) * demanded
        return is_short * served / (demanded + ~is_short) + ~is_short

    def __repr__(self) -> str:
        if not are_concrete(
            self.returns, self.cost, self.lengths, self.failed, *self.costs.values()
        ):
            return outline(self)
        rows = [("return", self.returns), ("cost", self.cost)]
        rows += [(f"  {name}", cost) for name, cost in self.costs.items() if len(self.costs) > 1]
        rows.append(("length", self.lengths))
        shares = {"zero cost": self.zero_cost_rate, "served": self.service_level}
        texts = [(name, percent(np.mean(x))) for name, x in shares.items() if x is not None]
        texts += [(name, spread(np.asarray(values))) for name, values in rows]
        texts.append(("failed", percent(np.mean(np.asarray(self.failed)))))
        width = max(len(name) for name, _ in texts)
        lines = [f"{name:{width}}  {text}" for name, text in texts]
        heading = (
            f"Evaluation of {counted(self.returns.shape, 'episode')}: mean ± standard deviation"
        )
        return "<" + "\n  ".join([heading, *lines]) + ">"


def evaluate(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: PRNGKeyArray,
    *,
    episodes: int | None = None,
    scenarios: Scenario | None = None,
    num_envs: int = 16_384,
) -> Evaluation:
    """Run whole episodes and return their totals. Memory does not grow with their length.

    Episode `i` is the first episode of environment copy `i` in a `rollout` with the same key.
    Works under `jit` and `vmap`, and compiles once for given shapes.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        policy: A function `(key, obs) -> action` or a `Policy`, acting for one copy.
        key: Seeds the starts, the steps and the policy.
        episodes: How many to run; by default one for each scenario, or 256.
        scenarios: Scenarios to run, stacked on a leading axis. Where nothing is random they
            are `{}`, which has no such axis, so `episodes` counts.
        num_envs: The most episodes to hold in memory at once. It does not change the result.
    """
    if scenarios is not None:
        if not isinstance(scenarios, Mapping):
            raise InputError("scenarios is one dictionary of arrays, with a row for each episode.")
        scenarios = {name: jnp.asarray(draws) for name, draws in scenarios.items()}
    if scenarios:
        shapes = {name: jnp.shape(draws) for name, draws in scenarios.items()}
        counts = {shape[0] if shape else None for shape in shapes.values()}
        if len(counts) > 1 or None in counts or episodes not in (None, *counts):
            raise InputError(
                "scenarios must be stacked on a leading axis with one row for each episode, "
                f"but their shapes are {shapes} and episodes is {episodes}."
            )
        (episodes,) = counts
    episodes = whole_number("episodes", DEFAULT_EPISODES if episodes is None else episodes)
    batches = -(-episodes // whole_number("num_envs", num_envs))
    return _evaluate(env, params, as_policy(policy), key, scenarios, episodes, batches)


@program("env")
def episode_scenarios(
    env: Env, params: Any, key: PRNGKeyArray, numbers: Int[Array, " episodes"]
) -> dict[str, Array]:
    """The scenarios that `evaluate` draws with `key` for the episodes of these numbers."""
    keys = Stepper(env, params, Policy(), key, numbers).reset_keys(jnp.zeros_like(numbers))
    return jax.vmap(env.sample_scenario, (0, None))(keys, params)


@program("env", "episodes", "batches")
def _evaluate(
    env: Env,
    params: Any,
    policy: Policy,
    key: PRNGKeyArray,
    scenarios: Scenario | None,
    episodes: int,
    batches: int,
) -> Evaluation:
    def play_batch(numbers: Int[Array, " lanes"]) -> Evaluation:
        stepper = Stepper(env, params, policy, key, numbers)
        chosen = jax.tree.map(lambda draws: draws[numbers], scenarios)
        return _play_out(stepper, stepper.start(jnp.zeros_like(numbers), chosen))

    # The last batch is filled up with repeats of the last episode.
    width = -(-episodes // batches)
    numbers = jnp.minimum(jnp.arange(batches * width, dtype=jnp.int32), episodes - 1)
    totals = jax.lax.map(play_batch, numbers.reshape(batches, width))
    return jax.tree.map(lambda total: total.reshape(-1)[:episodes], totals)


def _play_out(stepper: Stepper, lanes: Lanes) -> Evaluation:
    Loop = tuple[Lanes, Array, Evaluation]

    def one_step(loop: Loop, step_number: Array) -> Loop:
        before, running, totals = loop
        lanes, step = stepper.advance(before, step_number)
        totals = select(running, jax.tree.map(jnp.add, totals, share_of(step)), totals)
        running &= ~step.done
        return stepper.hold(running, lanes, before), running, totals

    zeros = no_totals(stepper, lanes)
    start = (lanes, jnp.ones_like(zeros.failed), zeros)
    return repeat_while(lambda loop, _: loop[1].any(), one_step, start, stepper.most_steps)[2]


def no_totals(stepper: Stepper, lanes: Lanes) -> Evaluation:
    """The totals before the first step."""
    shapes = jax.eval_shape(lambda: share_of(stepper.advance(lanes, jnp.uint32(0))[1]))
    return jax.tree.map(jnp.zeros_like, shapes)


def share_of(step: Step) -> Evaluation:
    """What one step adds to its episode's totals.

    An environment that misleads its agent has `withheld_costs` and `true_reward` in its `info`.
    """
    withheld, reward = step.info.get("withheld_costs", {}), step.reward
    if "withheld_costs" in step.info:
        reward = step.info.get("true_reward", reward)
    service = {name: step.info.get(name) for name in ("served", "demanded")}
    has_service = all(getattr(x, "shape", None) == step.reward.shape for x in service.values())
    return Evaluation(
        returns=as_float(reward),
        cost=as_float(sum(withheld.values(), step.info["cost"])),
        costs={name: as_float(x + withheld.get(name, 0)) for name, x in step.info["costs"].items()},
        lengths=jnp.ones(step.reward.shape, jnp.int32),
        failed=step.info.get("failed", jnp.zeros(step.reward.shape, bool)),
        **{name: as_float(x) for name, x in service.items() if has_service},
    )
