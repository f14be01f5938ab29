"""Policies that run in Python, outside the compiled program."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe
from jaxsafe import InputError

KEY = jax.random.key(3)


@pytest.fixture(scope="module")
def pole():
    return jaxsafe.make("CartPole-v1", max_steps_in_episode=60)


def tilt(obs):
    """It lets the pole fall, after a number of steps that depends on the start."""
    return obs[..., 2] > 0.02


def in_jax(key, obs):
    return tilt(obs).astype(jnp.int32)


def assert_same(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-6), found, expected)


def test_it_plays_the_episodes_of_its_jax_twin_with_one_call_a_step(pole):
    seen = []

    def fn(obs):
        seen.append(obs.copy())
        actions = tilt(obs)
        obs[:] = 0  # Which must reach neither the record nor the episode.
        return actions

    host, size = jaxsafe.host_policy(fn), {"num_envs": 5, "num_steps": 70}
    traj, twin = (jaxsafe.rollout(*pole, policy, KEY, **size) for policy in (host, in_jax))
    assert_same((np.stack(seen), traj.obs, traj.action), (twin.obs, twin.obs, twin.action))

    seen.clear()
    result, twin = (jaxsafe.evaluate(*pole, policy, KEY, episodes=5) for policy in (host, in_jax))
    assert_same(result, twin)
    assert len(seen) == twin.lengths.max() > twin.lengths.min()
    # Lanes that have ended wait for the others, and never show a pole that has fallen.
    assert abs(np.stack(seen)[..., 2]).max() <= np.radians(12)


def test_a_picture_asks_for_no_action_past_the_end(pole):
    calls = []
    policy = jaxsafe.host_policy(lambda obs: calls.append(1) or np.ones(len(obs), int))
    assert 5 < jaxsafe.render(*pole, policy, KEY).episode.length == len(calls) < 20


def test_an_outer_vmap_joins_the_batch_and_keys_are_those_of_a_jax_policy(pole):
    shapes = set()

    def fn(obs, keys):
        shapes.add(obs.shape)
        return keys[:, 0] % 2

    def actions(policy):
        def play(key):
            return jaxsafe.rollout(*pole, policy, key, num_envs=3, num_steps=6).action

        return jax.vmap(play)(jax.random.split(KEY, 2))

    twin = actions(lambda key, obs: (jax.random.key_data(key)[0] % 2).astype(jnp.int32))
    assert_same(actions(jaxsafe.host_policy(fn, with_keys=True)), twin)
    assert shapes == {(6, 4)}


def test_memory_starts_anew_with_each_episode(pole):
    def count(obs, memory):
        return tilt(obs), {"steps": memory["steps"] + 1}

    policy = jaxsafe.host_policy(count, memory={"steps": 0})
    traj = jaxsafe.rollout(*pole, policy, KEY, num_envs=3, num_steps=130, info="policy_memory")
    done, steps = np.asarray(traj.terminated | traj.truncated), np.zeros(3)
    assert done.sum() >= 6
    for ended, recorded in zip(done, traj.info["policy_memory"]["steps"], strict=True):
        np.testing.assert_array_equal(recorded, steps := steps + 1)
        steps[ended] = 0


def test_changed_weights_are_read_without_compiling_anew(pole):
    weights, traces = np.zeros(1), []
    host = jaxsafe.host_policy(lambda obs: np.full(len(obs), weights[0]))

    def policy(key, obs):
        traces.append(1)
        return host(key, obs)

    for push in (0, 1):
        weights[0], before = push, len(traces)
        traj = jaxsafe.rollout(*pole, policy, KEY, num_steps=4)
        weights[0] = 7
        assert (traj.action == push).all()
    assert len(traces) == before


def test_mistakes_name_their_cause_and_log_nothing(pole, caplog):
    current = []
    policy = jaxsafe.host_policy(lambda obs: current[0](obs))
    for fn, kind, cause in [
        (lambda obs: obs[:, :2], InputError, r"shape \(3, 2\) for 3 copies.*\(3,\).*argmax"),
        (lambda obs: 1, InputError, r"shape \(\) for 3 copies"),
        (lambda obs: obs[:, 0], InputError, "whole numbers"),
        (lambda obs: (tilt(obs), None), InputError, "not as this tuple"),
        (lambda obs: [0, -1, 1], InputError, "action -1, but they run from 0 to 1"),
        (lambda obs: None, InputError, "not as this NoneType"),
        (lambda obs: {}["mine"], KeyError, "mine"),
    ]:
        current[:] = [fn]
        with pytest.raises(kind, match=cause):
            jaxsafe.evaluate(*pole, policy, KEY, episodes=3)
    assert not caplog.records
    current[:] = [lambda obs: tilt(obs)[:, None].tolist()]
    assert jaxsafe.evaluate(*pole, policy, KEY, episodes=3).returns.min() > 5

    with pytest.raises(InputError, match=r"jaxsafe\.host_policy\(fn\)"):
        jaxsafe.evaluate(*pole, lambda key, obs: int(np.asarray(obs)[2] > 0), KEY)
    with pytest.raises(InputError, match=r"pair \(actions, memory\)"):
        jaxsafe.evaluate(*pole, jaxsafe.host_policy(lambda obs, _: tilt(obs), memory=0), KEY)
    with pytest.raises(InputError, match="action_space="):
        policy(KEY, jnp.ones(4))
    alone = jaxsafe.host_policy(tilt, action_space=pole[0].action_space(pole[1]))
    assert alone(KEY, jnp.ones(4)) == 1


@pytest.mark.slow
def test_a_function_may_itself_run_jax():
    """A deadlock would stop the tests, so this has a process of its own."""
    code = """
import jax, jaxsafe
env, params = jaxsafe.make("CartPole-v1")
fn = jax.jit(lambda obs: (obs @ jax.numpy.ones((4, 999)) @ jax.numpy.ones((999, 999))).sum(1) > 0)
policy = jaxsafe.host_policy(fn)
print(jaxsafe.rollout(env, params, policy, jax.random.key(0), num_envs=20_000, num_steps=3))
"""
    assert b"3 steps" in subprocess.check_output([sys.executable, "-c", code], timeout=120)


@pytest.mark.slow
def test_a_recurrent_pytorch_module_equals_numpy_and_is_left_as_it_was():
    torch = pytest.importorskip("torch")
    env, params = jaxsafe.make("UC-v0")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.dropout = torch.nn.BatchNorm1d(41), torch.nn.Dropout(0.5)
            self.layer = torch.nn.Linear(41, env.num_actions)

        def forward(self, obs, memory):
            action = torch.tanh(self.layer(self.dropout(self.norm(obs))) / 100 + memory / 2)
            return action, action

    net = Net().double()
    weight, bias = (x.detach().numpy() for x in net.layer.parameters())

    def twin(obs, memory):
        action = np.tanh((obs / np.sqrt(1 + 1e-5) @ weight.T + bias) / 100 + memory / 2)
        return action, action

    policies = (jaxsafe.host_policy(fn, memory=torch.zeros(env.num_actions)) for fn in (net, twin))
    assert_same(*(jaxsafe.evaluate(env, params, p, KEY, episodes=3) for p in policies))
    assert net.dropout.training
    assert net.norm.num_batches_tracked == 0
    with pytest.raises(InputError, match="host_policy"):
        jaxsafe.evaluate(env, params, net, KEY)
