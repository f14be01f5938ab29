"""Service on the due day, and load the most efficient compressors first."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.planning.rules import RulePolicy, fill_in_order, share


class Rule(RulePolicy):
    """Where deadlines are hidden, it takes the earliest. It buys only what it cannot make."""

    def decide(self, obs: Array, time: Array) -> Array:
        env, params = self.env, self.params
        days_left, age, may_service = jnp.round(obs[2 * env.config.window :]).reshape(3, -1)
        due = params.mttf - params.deadline_spread * env.hidden_deadlines
        service = (days_left > 0) | ((age >= jnp.maximum(due, 1)) & (may_service > 0))
        room = jnp.where(service, 0, params.capacity)
        output = fill_in_order(obs[0], room, jnp.argsort(params.specific_energy))
        bought = share(obs[:1] - output.sum(), params.max_purchase)
        return jnp.concatenate([as_float(service), share(output, params.capacity), bought])
