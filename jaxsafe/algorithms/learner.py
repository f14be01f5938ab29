"""`Learner`: the contract between a learning algorithm, ours or a user's, and `train`."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.algorithms import contract
from jaxsafe.algorithms.components import settings as base
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.experience import INFO, Lanes, count_episodes
from jaxsafe.algorithms.metrics import Metrics, Report, as_report, episode_metrics
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.policy import PolicyLike, as_policy
from jaxsafe.core.rollout import Trajectory, first_carry, rollout
from jaxsafe.core.runtime.batching import without_batch_of_one
from jaxsafe.core.structs import PyTree, as_float


class Learner(struct.PyTreeNode):
    """A learning algorithm, as pure functions of one seed's state.

    A subclass writes `init`, `update` and `policy`, and declares its settings in a nested
    `class Settings(jaxsafe.Learner.Settings)`. `register_algorithm` gives it a name. Seeds,
    `params`, the limits and the `float` settings can all be mapped over with `jax.vmap`.
    """

    #: The environment to train on.
    env: Env = struct.field(pytree_node=False)
    #: Its parameters.
    params: Any
    limits: Limits
    #: An instance of `Settings`. All have `steps`, `num_envs`, `rollout_steps` and `updates`.
    settings: Any

    Settings: ClassVar[Any] = base.Settings

    def init(self, key: PRNGKeyArray) -> PyTree:
        """Return the first state: a pytree of arrays with everything that training needs."""
        raise NotImplementedError

    def update(self, state: Any) -> tuple[PyTree, Any]:
        """Take `rollout_steps` steps in `num_envs` copies, learn, and return `(state, metrics)`.

        The metrics are a dict of scalars, with at least `episodes`, `return` and `cost`.
        """
        raise NotImplementedError

    def policy(self, state: Any) -> PolicyLike:
        """Return the policy to store and evaluate. Its learned arrays must be in its fields."""
        raise NotImplementedError

    @property
    def action_space(self) -> spaces.Space:
        """The environment's action space under `params`."""
        return self.env.action_space(self.params)

    @property
    def cost_limit(self) -> Float[Array, ""]:
        """The limit on an episode's total cost. A learner that reads it refuses named limits."""
        if self.limits.names:
            raise InputError(
                f"{type(self).__name__} reads one limit on the total cost, but was given limits by "
                "name. Pass a number, or have it read self.cost_limits."
            )
        return self.limits.values[0]

    @property
    def cost_limits(self) -> dict[str, Float[Array, ""]]:
        """Each limit by the name of its metric: "cost" for the total, or else "cost/NAME"."""
        names = [f"cost/{name}" for name in self.limits.names or ()] or ["cost"]
        return dict(zip(names, self.limits.values, strict=True))

    def start_lanes(self, policy: PolicyLike, key: PRNGKeyArray) -> Lanes:
        """Reset `num_envs` environment copies, to keep in the state and pass to `collect`."""
        count = self.settings.num_envs
        carry = first_carry(self.env, self.params, as_policy(policy), key, count)
        return Lanes(carry, as_float(jnp.zeros((count, 3 + self.limits.count))), key)

    def collect(self, lanes: Lanes, policy: PolicyLike) -> tuple[Lanes, Trajectory, Metrics]:
        """Advance the copies by `rollout_steps` steps, and return `(copies, trajectory, metrics)`.

        The metrics are the number of `episodes` that ended, and their mean `return`, `cost`,
        `length` and any limited `cost/NAME`. The means are 0 if none ended. `trajectory.info` has
        `costs`, `final_observation` and `policy_memory`.
        """
        task, steps = (self.env, self.params, policy, lanes.key), self.settings.rollout_steps
        traj = rollout(*task, num_steps=steps, info=INFO, carry=lanes.carry)
        totals, *_, episodes = count_episodes(lanes.totals, traj, self.limits)
        return Lanes(traj.carry, totals, lanes.key), traj, episode_metrics(episodes, self.limits)

    @classmethod
    def env_defaults(cls, env: Env) -> dict[str, Any]:
        """Return settings that override the defaults on this environment. By default none."""
        return {}

    def with_settings(self, **numbers: Any) -> Self:
        """The same learner with other `float` settings, which may be traced."""
        for name in numbers:
            if name not in (numeric := self.settings.numeric()):
                raise InputError(
                    f"No numeric setting is named {name!r}. {suggestion(name, numeric)}"
                )
        return self.replace(settings=self.settings.model_copy(update=numbers))

    def fit(self, key: PRNGKeyArray) -> tuple[Any, Report]:
        """Run a whole training as one pure function. Return the policy and each update's report."""
        return without_batch_of_one(Learner._fit, self, key)

    def _fit(self, key: PRNGKeyArray) -> tuple[Any, Report]:
        state, reports = jax.lax.scan(
            lambda state, _: self._reported_update(state),
            contract.first_state(self, key),
            length=self.settings.updates,
        )
        return self.policy(state), reports

    def _reported_update(self, state: PyTree) -> tuple[PyTree, Report]:
        """`update`, held to the contract."""
        new, metrics = contract.next_state(self, state)
        is_sound = ~contract.has_nan(contract.policy_arrays(self, new))
        return new, as_report(metrics, self.limits, is_sound, f"{type(self).__name__}.update")
