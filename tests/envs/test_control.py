"""CartPole and Acrobot, one step at a time against Gymnasium."""

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close

import jaxsafe
from jaxsafe.envs.control.trigonometry import sin_cos

FIELDS = {
    "CartPole-v1": ("x", "x_dot", "theta", "theta_dot"),
    "Acrobot-v1": ("joint_angle1", "joint_angle2", "velocity_1", "velocity_2"),
}
RANGES = {"CartPole-v1": [2.4, 2, 0.209, 2], "Acrobot-v1": [3, 3, 4, 8]}


def unsafe(env_id, obs):
    if env_id == "CartPole-v1":
        return abs(obs[0]) > 1 or abs(obs[2]) > np.radians(6)
    return abs(obs[5]) > 6


def compare_with_gymnasium(env_id, params, peer):
    env = jaxsafe.make(env_id)[0]
    rng, seen = np.random.default_rng(0), set()
    for _ in range(200):
        physics, action = rng.uniform(-1, 1, 4) * RANGES[env_id], rng.integers(env.num_actions)
        peer.reset(seed=0)
        peer.state = physics
        obs, reward, terminated, _, _ = peer.step(action)
        fields = dict(zip(FIELDS[env_id], jnp.array(physics), strict=True))
        state = env.reset(KEY, params)[1].replace(**fields)
        _, _, our_reward, our_end, _, info = env.step(KEY, state, action, params)
        assert_close(info["final_observation"], obs)
        assert (our_reward, our_end, info["cost"]) == (reward, terminated, unsafe(env_id, obs))
        assert info["failed"] == (terminated and env_id == "CartPole-v1")
        seen |= {("end", bool(terminated)), ("cost", float(info["cost"]))}
    assert len(seen) == 4


@pytest.mark.parametrize("env_id", FIELDS)
def test_steps_match_gymnasium(env_id):
    compare_with_gymnasium(env_id, jaxsafe.make(env_id)[1], gymnasium.make(env_id).unwrapped)


def test_a_changed_mass_leaves_no_derived_value_stale():
    peer = gymnasium.make("CartPole-v1").unwrapped
    peer.masspole, peer.length, peer.total_mass, peer.polemass_length = 0.7, 0.9, 1.7, 0.63
    params = jaxsafe.make("CartPole-v1")[1].replace(masspole=0.7, length=0.9)
    compare_with_gymnasium("CartPole-v1", params, peer)


def test_the_time_limit_truncates():
    env, params = jaxsafe.make("Acrobot-v1")
    traj = jaxsafe.rollout(env, params, lambda key, obs: 1, KEY, num_steps=501)
    assert np.flatnonzero(traj.truncated).tolist() == [499]
    assert not traj.terminated.any()


@pytest.mark.parametrize("env_id", FIELDS)
def test_a_nan_action_or_state_is_not_safe(env_id):
    env, params = jaxsafe.make(env_id)
    _, sound = env.reset(KEY, params)
    spoilt = sound.replace(**{FIELDS[env_id][1]: jnp.float32(np.nan)})
    for state, action in [(sound, np.nan), (sound, np.inf), (spoilt, 0.0)]:
        obs, state, _, terminated, _, info = env.step(KEY, state, action, params)
        assert (info["cost"], terminated, info["failed"]) == (np.inf, True, True)
        assert np.isfinite(jax.tree.leaves(state)).all()
        assert np.isfinite(obs).all()


@pytest.mark.parametrize("env_id", FIELDS)
def test_steps_match_gymnax_to_rounding(env_id):
    (env, params), (peer, peer_params) = jaxsafe.make(env_id), gymnax.make(env_id)
    rng = np.random.default_rng(1)
    physics = jnp.array(rng.uniform(-1, 1, (500, 4)) * RANGES[env_id])
    fields = dict(zip(FIELDS[env_id], physics.T, strict=True))
    states = env.reset(KEY, params)[1].replace(time=jnp.zeros(500, int), **fields)
    actions = rng.integers(env.num_actions, size=500)
    ours, theirs = (
        jax.vmap(one.step, (None, 0, 0, None))(KEY, states, actions, values)[-1]
        for one, values in [(env, params), (peer, peer_params)]
    )
    assert_close(ours["final_observation"], theirs["final_observation"], atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize("largest", [1e-3, 7, 1000])
def test_sin_cos_matches_numpy(largest):
    angles = np.linspace(-largest, largest, 100_001, dtype=np.float32)
    exact = angles.astype(np.float64)
    assert_close(jax.jit(sin_cos)(angles), [np.sin(exact), np.cos(exact)], atol=2e-7, rtol=0)
