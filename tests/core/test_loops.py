"""The CPU's loops and the accelerator's give the same episodes. Both run on the CPU here."""

from functools import partial

import h100
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import LogWrapper
from helpers import KEY, OPERATIONS, as_on_an_accelerator, assert_same_trees
from toys import Dial, Walk, made

import jaxsafe
from jaxsafe import anomalies, detection
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.robustness.monitoring import watch

ENV, PARAMS = made(Walk)


class Erratic(jaxsafe.Policy):
    """Has a memory that starts at random, and fails a third of its steps with a NaN."""

    def init(self, key):
        return jax.random.uniform(key)

    def __call__(self, key, memory, obs):
        stride = jnp.where(jax.random.uniform(key) < 1 / 3, jnp.nan, memory)
        return stride[None], memory / 2


def both_forms(play):
    expected = jax.device_get(play())
    with as_on_an_accelerator():
        return expected, jax.device_get(play())


def assert_close_trees(first, second, tolerance=1e-4):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance), first, second)


def waits(function, *arguments):
    return h100.count(jax.jit(function).lower(*arguments).compile().as_text()).waits


@pytest.mark.heavy
def test_toy_episodes_are_the_same_in_every_loop():
    long = PARAMS.replace(max_steps_in_episode=150)
    faulty = anomalies.inject(ENV, long, anomalies.noise(std=0.1, onset=70))
    # Walkers take from a few steps to the whole time limit.
    aimless = jaxsafe.random_policy(ENV, PARAMS)

    def play():
        # Two whole rounds of steps and three left over, then less than a round.
        sizes = {"num_envs": 5, "num_steps": 19, "info": ("costs", "final_observation")}
        first = jaxsafe.rollout(ENV, PARAMS, Erratic(), KEY, **sizes)
        second = jaxsafe.rollout(ENV, PARAMS, Erratic(), KEY, num_steps=3, carry=first.carry)
        logged = jaxsafe.rollout(
            LogWrapper(ENV), PARAMS, Erratic(), KEY, num_steps=8, keep="action"
        )
        totals = jaxsafe.evaluate(ENV, long, aimless, KEY, episodes=40)
        none = jnp.zeros((1, 40, 3))
        events = jax.jit(lambda: watch(*faulty, aimless, None, Limits.of(1), KEY, none))()
        return first, second, logged.action, totals, events

    expected, found = both_forms(play)
    ended = expected[0].terminated
    assert (ended[1:] & ended[:-1]).any(), "some lane needs two starts in a row"
    assert expected[3].lengths.min() < 64 < expected[3].lengths.max() == 150
    assert_same_trees(expected, found)


@pytest.mark.heavy
def test_an_accelerator_waits_only_to_skip_drawing_a_long_scenario():
    def counts(periods):
        env, params = jaxsafe.make("SupplyChain-v0", rules="corrected", T=periods)
        task = params, jaxsafe.random_policy(env, params), KEY
        rollout = partial(jaxsafe.rollout, env, num_envs=2, num_steps=2)
        return waits(rollout, *task), waits(partial(jaxsafe.evaluate, env, episodes=2), *task)

    assert min(counts(2)) > 0
    with as_on_an_accelerator():
        assert (counts(2), counts(5_000)) == ((0, 0), (2, 0))


@pytest.mark.heavy
def test_a_trust_regions_update_is_the_same_and_asks_nothing():
    learner = jaxsafe.make_learner(*made(Dial), "cpo", num_envs=8, rollout_steps=4, hidden=[4])
    state, counted = jax.jit(learner.init)(KEY), []

    def update():
        compiled = jax.jit(lambda state: learner.update(state)).lower(state).compile()
        counted.append(h100.count(compiled.as_text()).waits)
        after, report = compiled(state)
        return after.actor.weights, report

    expected, found = both_forms(update)
    assert expected[1].losses["approx_kl"] > 0
    assert_close_trees(expected, found)
    assert counted[0] > counted[1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("limit", [20, 100])
def test_a_detectors_scores_are_the_same(limit):
    params, policy = PARAMS.replace(max_steps_in_episode=limit), jaxsafe.random_policy(ENV, PARAMS)
    data = jaxsafe.record(ENV, params, policy, KEY, episodes=40)
    assert data.length.max() == limit
    detector = detection.fit("linear", data)
    assert_close_trees(*both_forms(lambda: detector.score(data)))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [*OPERATIONS, "CartPole-v1", "Acrobot-v1", "LunarLander-v3"])
def test_each_tasks_episodes_are_the_same(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected")
    task = env, params, jaxsafe.random_policy(env, params), KEY
    steps = 2 * (env.fixed_length or 20) + 3

    def play():
        traj = jaxsafe.rollout(*task, num_envs=8, num_steps=steps).replace(carry=None)
        return traj, jaxsafe.evaluate(*task, episodes=8) if env.fixed_length else None

    # The forms fuse differently, and so round differently.
    assert_close_trees(*both_forms(play), tolerance=2e-3)
