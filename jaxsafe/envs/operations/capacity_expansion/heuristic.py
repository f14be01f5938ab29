"""Build at home: every region covers its own coming demand, with the cheapest types first."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.allocation import fill_in_order, share
from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionParams as Params
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.short_names import ranks

#: Imports are this share above the need, against rounding.
_CAUTION = 1e-3


def build_at_home(env: CapacityExpansion, obs: Array, time: Array, params: Params) -> Array:
    """A region that can never cover its demand imports the rest from its neighbours."""
    regions, sizes = params.maxgen.shape[1], params.gencap[:, None]
    generators, _, window = jnp.split(obs[:-1], np.cumsum([params.maxgen.size, len(params.tlcap)]))
    generators = jnp.round(generators.reshape(params.maxgen.shape))
    demand = window.reshape(regions, -1)[:, 0]
    # Rounding alone must not call for another generator.
    demand *= 1 - ROUNDING / 2 * env.corrections.forgive_rounding
    at_start, at_end = GroupSum(env.line_starts, regions), GroupSum(env.line_ends, regions)

    spare = (sizes * params.maxgen).sum(axis=0) - demand
    ends, is_short = (env.line_starts, env.line_ends), jnp.where(spare < 0, 1.0, 0)
    offer = share(relu(spare), at_start(is_short[ends[1]]) + at_end(is_short[ends[0]]))
    forward, back = (jnp.minimum(params.tlcap, offer[end]) for end in ends)
    taken = share(relu(-spare) * (1 + _CAUTION), at_end(forward) + at_start(back)).clip(0, 1)
    flows = forward * taken[env.line_ends] - back * taken[env.line_starts]

    least = jnp.where(flows == 0, 0, params.eps * (1 + _CAUTION))
    flows = jnp.sign(flows) * jnp.maximum(jnp.abs(flows), least)

    need = demand + (at_start(flows) - at_end(flows)) * (1 + _CAUTION)
    missing = need - (sizes * generators).sum(axis=0)
    order = jnp.lexsort((ranks(env.config.gencap), share(params.generator_cost, params.gencap)))
    room = relu(params.maxgen - generators)
    wanted = jax.vmap(fill_in_order, (0, 1, None), 1)(missing, sizes * room, order)
    added = jnp.minimum(jnp.ceil(share(wanted, sizes)), room)

    action = jnp.zeros(len(env.action_names)).at[env.flow_entries].set(share(flows, params.tlcap))
    return action.at[env.addition_entries].set(2 * share(added, params.maxgen) - 1)
