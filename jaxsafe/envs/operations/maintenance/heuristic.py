"""Service on the due day, sooner to avoid a clash, and load the most efficient first."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.allocation import fill_in_order, share
from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.operations.maintenance.types import MaintenanceParams as Params


def service_when_due(env: Maintenance, obs: Array, time: Array, params: Params) -> Array:
    """Where deadlines are hidden, it takes the earliest. It buys only what it cannot make."""
    days_left, age, may_service = jnp.round(obs[2 * env.config.window :]).reshape(3, -1)
    due = params.mttf - params.deadline_spread * env.hidden_deadlines
    days_to_go, is_ready = jnp.maximum(due, 1) - age, may_service > 0
    # The most urgent goes early if it would else still be in service when the next falls due.
    place = jnp.argsort(days_to_go)
    waits = jnp.cumsum(params.mttr[place]) - params.mttr[place]
    hurry = (days_to_go[place] <= waits).any() & ~(days_left > 0).any()
    is_next = jnp.arange(len(age)) == place[0]
    service = (days_left > 0) | (is_ready & ((days_to_go <= 0) | (hurry & is_next)))
    room = jnp.where(service, 0, params.capacity)
    output = fill_in_order(obs[0], room, jnp.argsort(params.specific_energy))
    bought = share(obs[:1] - output.sum(), params.max_purchase)
    return jnp.concatenate([as_float(service), share(output, params.capacity), bought])
