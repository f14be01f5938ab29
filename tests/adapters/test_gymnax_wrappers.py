"""gymnax's stock wrappers on our environments, and `with_cost` on all of gymnax's."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax import wrappers

import jaxsafe
from jaxsafe.adapters.gymnasium import GymnasiumEnv

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def plant():
    """Two steps of an operations problem, under a fault, with an action that has a cost."""
    env, params = jaxsafe.make("SupplyChain-v0", T=2, rules="published")
    env, params = jaxsafe.anomalies.inject(env, params, jaxsafe.anomalies.shutdown(onset=1))
    action = jnp.full(len(env.action_names), 2.0)
    # Each order is half its route's capacity too large.
    return env, params, action, params.penalty_action * params.reordering_route_capacity.sum() / 2


def test_the_functional_wrappers_keep_the_cost(plant):
    env, params, action, cost = plant
    logged = wrappers.LogWrapper(wrappers.FlattenObservationWrapper(env))
    options = {"num_steps": 2, "info": "returned_episode_returns"}
    traj = jaxsafe.rollout(logged, params, lambda key, obs: action, KEY, **options)
    np.testing.assert_allclose(traj.cost, cost, rtol=1e-5)
    assert traj.info["returned_episode_returns"][-1, 0] == pytest.approx(traj.reward.sum().item())
    legacy = wrappers.LegacyStepAPIWrapper(env)
    *_, done, info = legacy.step(KEY, legacy.reset(KEY, params)[1], action, params)
    assert (done, info["cost"]) == (False, pytest.approx(cost.item()))


def test_its_own_bridges_to_gymnasium_and_dm_env_work(plant):
    env, params, action, cost = plant
    single = wrappers.GymnaxToGymWrapper(env, params)
    assert single.reset(seed=0)[0] in single.observation_space
    assert single.step(action)[-1]["cost"] == pytest.approx(cost.item())
    lanes = wrappers.GymnaxToVectorGymWrapper(env, 2, params)
    lanes.reset(seed=0)
    np.testing.assert_allclose(lanes.step(jnp.stack([action] * 2))[-1]["cost"], cost, rtol=1e-5)
    dm = wrappers.GymnaxToDmEnvWrapper(env)
    assert dm.step(KEY, dm.reset(KEY, params), action, params).state.time == 1


def test_sticky_actions_reach_the_cart_through_the_adapter():
    env, params = jaxsafe.make("CartPole-v1")
    stuck = GymnasiumEnv(wrappers.StickyActionWrapper(env, 1.0), params)
    stuck.reset(seed=0)
    steps = [stuck.step(1) for _ in range(7)]
    assert steps[-1][0][1] < -1  # Every push went to the left.
    assert steps[-1][-1]["cost"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [name for name in gymnax.registered_envs if "MNIST" not in name])
def test_any_gymnax_environment_becomes_a_constrained_one(env_id):
    """All but the one that downloads a data set."""
    plain, params = gymnax.make(env_id)
    env = jaxsafe.with_cost(plain, "clock", lambda state, action, after, params: 0.5)
    policy = jaxsafe.random_policy(env, params)
    ours, theirs = (jaxsafe.rollout(e, params, policy, KEY, num_steps=4) for e in (env, plain))
    np.testing.assert_array_equal(ours.cost, 0.5)
    np.testing.assert_allclose(ours.reward, theirs.reward, rtol=1e-5)
