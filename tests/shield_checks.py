"""What every shield must do, as measurements that each problem's tests assert on."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe
from jaxsafe.core.policy import box_bounds, finite_range
from jaxsafe.solver.plan import replay

KEY = jax.random.key(0)


def action_box(env, params):
    return finite_range(*box_bounds(env.action_space(params)))


def wild_plans(env, params, key, count):
    """`[kind, count, steps, entries]`: uniform actions, and four kinds that push one way."""
    low, high = action_box(env, params)
    keys = jax.random.split(key, 4)
    shape = (count, env.horizon, len(low))
    uniform = jax.random.uniform(keys[0], shape)
    # Some episodes are nearly all at the bottom of the box, and some nearly all at the top.
    leaning = uniform < 1.2 * jax.random.uniform(keys[1], (count, 1, 1)) - 0.1
    held = jnp.broadcast_to(uniform[:, :1], shape)
    switch = jax.random.randint(keys[2], (count, 1, 1), 0, env.horizon)
    reversed_ = (held > 0.5) ^ (jnp.arange(env.horizon)[None, :, None] >= switch)
    outside = 3 * jax.random.uniform(keys[3], shape) - 1
    shares = jnp.stack([uniform, leaning * 1.0, held, reversed_ * 1.0, outside])
    return low[None, None, None] + shares * (high - low)[None, None, None]


def episode_keys(key, shape):
    return jax.random.split(jax.random.fold_in(key, 1), shape)


def knowable(env, params, key):
    """A scenario. No plan may count on a hidden deadline being later than the earliest."""
    scenario = env.sample_scenario(key, params)
    if "mttf" in scenario:
        scenario["mttf"] = jnp.maximum(params.mttf - params.deadline_spread, 1).astype(float)
    return scenario


def has_safe_plan(env, params, key):
    try:
        jaxsafe.solve(env, params, knowable(env, params, key), gap=0.5, progress=False)
    except jaxsafe.Infeasible:
        return False
    return True


def wild_play(env, params, episodes=64, key=KEY):
    """For each kind of wild plan and episode: its named costs, and the most that a second repair
    moved an entry, as a share of the entry's range."""
    low, high = action_box(env, params)

    def episode(params, key, plan):
        def step(carry, action):
            obs, state = carry
            once = env.repair(obs, action, params)
            again = jnp.abs(env.repair(obs, once, params) - once) / jnp.maximum(high - low, 1e-30)
            obs, state, _, _, info = env.step_env(key, state, once, params)
            return (obs, state), (info["costs"], again.max())

        costs, again = jax.lax.scan(step, env.reset_env(key, params), plan)[1]
        return jax.tree.map(jnp.sum, costs), again.max()

    @jax.jit
    def play(params, key):
        plans = wild_plans(env, params, key, episodes)
        keys = episode_keys(key, plans.shape[:2])
        return jax.vmap(jax.vmap(episode, (None, 0, 0)), (None, 0, 0))(params, keys, plans)

    return jax.device_get(play(params, key))


def shielded_optimum(env, params, key=KEY, **options):
    """The share of the optimal plan's return that the shield loses, and the cost behind it."""
    scenario = knowable(env, params, key)
    plan = jaxsafe.solve(env, params, scenario, progress=False, **options)
    played = replay(jaxsafe.shield(env), params, scenario, plan.actions)
    return float((plan.value - played.reward.sum()) / abs(plan.value)), float(played.cost.sum())


def gradients(env, params, key=KEY):
    """Of a shielded episode's return, by the actions of a uniform plan."""
    shielded, scenario = jaxsafe.shield(env), env.sample_scenario(key, params)
    plan = wild_plans(env, params, key, 1)[0, 0]
    return np.asarray(jax.grad(lambda x: replay(shielded, params, scenario, x).reward.sum())(plan))
