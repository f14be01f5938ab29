"""The learners' parts, against hand calculation, NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from helpers import KEY, assert_close
from scipy import special, stats

import jaxsafe
from jaxsafe.algorithms.components.actor import Actor, Architecture, Explorer
from jaxsafe.algorithms.components.advantages import (
    generalised_advantages,
    running_sums,
    standardise,
)
from jaxsafe.algorithms.components.distributions import Categorical, Gaussian
from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.algorithms.components.multipliers import (
    Dual,
    LagrangeSettings,
    ascend,
    clipped_violation,
)
from jaxsafe.algorithms.on_policy.ppo import clipped_surrogate


def column(*values):
    return jnp.array(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        (False, False, [5 + 0.25 * (10 + 0.25 * 15), 10 + 0.25 * 15, 15]),
        (False, True, [5 + 0.25 * 10, 10, 15]),
        (True, False, [5, 0, 15]),
        (True, True, [5, 0, 15]),
    ],
)
def test_truncation_is_bootstrapped_and_termination_is_not(terminated, truncated, expected):
    rewards = values = column(1.0, 2, 3)[..., None]
    flags = (column(False, flag, False) for flag in (terminated, truncated))
    advantages = generalised_advantages(rewards, values, 10 * values, *flags, 0.5, 0.5)
    assert_close(advantages.ravel(), expected)


def test_running_sums_restart_with_each_episode():
    signals, done = column(1.0, 2, 4)[..., None], column(False, True, False)
    carried, sums = running_sums(jnp.full((1, 1), 8.0), signals, done, gamma=0.5)
    assert (sums.ravel().tolist(), carried.item()) == ([5, 4.5, 4], 4)


def test_standardising_treats_each_signal_alone_and_leaves_a_silent_one_at_zero():
    advantages = jnp.array([[[1e-9, 5e6, 0]], [[3e-9, 1e6, 0]]])
    assert_close(standardise(advantages)[:, 0], [[-1, 1, 0], [1, -1, 0]])


def test_moments_match_numpy():
    batches = np.random.default_rng(0).normal([[[5, -300]]], [[[1, 40]]], (6, 50, 2))
    batches += np.arange(6)[:, None, None]
    moments = Moments.empty(2)
    for batch in batches:
        moments = moments.update(jnp.array(batch))
    assert_close(moments.mean, batches.mean((0, 1)))
    assert_close(moments.variance, batches.var((0, 1)))


def test_old_batches_fade():
    moments = Moments.empty(1).update(column(1e4, -1e4))
    for _ in range(1000):
        moments = moments.update(column(1.0, 3))
    assert_close([moments.mean[0], moments.variance[0]], [2, 1])
    assert_close(moments.normalise(column(4.0, 1e9)).ravel(), [2, 5])


def test_distributions_match_scipy():
    mean, std, x = np.array([0.5, -1]), np.array([0.3, 2]), np.array([0.1, 0.7])
    gaussian = Gaussian(jnp.array(mean), jnp.log(std))
    assert_close(gaussian.log_prob(x), stats.norm(mean, std).logpdf(x).sum())
    assert_close(gaussian.entropy(), stats.norm(mean, std).entropy().sum())
    samples = gaussian._replace(mean=jnp.tile(mean, (20_000, 1))).sample(KEY)
    assert_close([samples.mean(0), samples.std(0)], [mean, std], atol=0.05)

    logits = np.array([1.0, 3, -2])
    categorical = Categorical(jnp.array(logits))
    assert_close(categorical.log_prob(2), special.log_softmax(logits)[2])
    assert_close(categorical.entropy(), stats.entropy(special.softmax(logits)))
    assert categorical.mode() == 1


def test_the_surrogate_is_the_pessimistic_one():
    ratios, advantages = jnp.array([2, 2, 0.5, 0.5]), jnp.array([1.0, -1, 1, -1])
    assert_close(clipped_surrogate(ratios, advantages, 0.2), (1.2 - 2 + 0.5 - 0.8) / 4)


def test_multipliers_follow_the_relative_violation_within_bounds():
    now = jnp.array([1.0, 1, 1, 0.05, 4.9, 1, 1])
    costs, limits = jnp.array([[15.0, 5, 1e9, 0, 20, 1e-9, 0], [10.0, 10, 10, 10, 10, 0, 0]])
    settings = LagrangeSettings(multiplier_rate=0.1, multiplier_max=5)
    dual = ascend(*clipped_violation(Dual.start(limits, now), costs, limits, 30), settings)
    assert_close(dual.multipliers, [1.1, 0.9, 1.2, 0, 5, 1.2, 1])


def test_rare_spikes_count_in_full_but_a_long_violation_leaves_no_debt():
    def violations(costs):
        def step(dual, cost):
            return clipped_violation(dual, cost, jnp.ones(1), 30)

        return jax.lax.scan(step, Dual.start(jnp.ones(1), 0), jnp.array(costs)[:, None])[1]

    # The mean cost is the limit, though nine batches in ten cost nothing.
    assert violations([0.0] * 10 + 5 * [10, *[0] * 9])[10:].sum() == 0
    assert violations([1e6] * 20 + [0])[-1] == -1


def test_actions_are_mapped_into_any_box():
    space = spaces.Box(jnp.array([10, 5, -np.inf]), jnp.array([30, np.inf, np.inf]), (3,))
    actor = Actor.create(KEY, Architecture((1,), (3,), None, ()), space, 0, limits=None)
    actions = actor.to_action(jnp.array([[0.5] * 3, [7.0] * 3, [-7.0] * 3]))
    assert_close(actions, [[25, 6.5, 0.5], [30, 13, 7], [10, 5, -7]])


def test_a_feature_that_has_stopped_varying_is_ignored_and_a_rare_one_is_not():
    moments, update = Moments.empty(3), jax.jit(Moments.update)
    for number in range(400):
        batch = np.tile([0.37, 0.0, 0.0], (1000, 1))
        batch[: 500 * (number == 0), 1] = batch[: number % 10 == 0, 2] = 1
        moments = update(moments, batch)
    assert moments.normalise(jnp.array([0.4, 0.01, 1.0])).tolist() == [0, 0, 5]


def test_a_new_actor_can_be_biased_towards_an_action():
    env, params = jaxsafe.make("ASU1")
    learner = jaxsafe.make_learner(env, params, "ppo", hidden=(2,), idle_start=0)
    space, obs = env.action_space(params), jnp.zeros(483)
    actor = Actor.create(KEY, learner.architecture, space, 0.0, learner.limits)
    idle = jnp.array([0, 0, 0.5, 1, 1])
    acted = actor.biased_towards(idle, 0.5)(KEY, actor.init(KEY), obs)[0]
    assert_close(acted, [0.25, 0.25, 0.5, 0.75, 0.75], atol=1e-3)


def test_lingering_noise_is_correlated_and_each_action_is_still_the_normals():
    space = spaces.Box(-1.0, 1.0, (2,))
    actor = Actor.create(KEY, Architecture((1,), (2,), None, ()), space, 0, limits=None)
    explorer = Explorer(actor, noise_steps=5)

    def step(memory, key):
        memory = explorer(key, memory, jnp.zeros(1))[1]
        return memory, memory[0]

    chosen = jax.lax.scan(step, explorer.init(KEY), jax.random.split(KEY, 20_000))[1]
    draws = np.asarray(chosen.sample)
    assert_close(draws.std(axis=0), np.ones(2), atol=0.04)
    assert np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1] == pytest.approx(0.8, abs=0.02)
    assert_close(chosen.log_prob, stats.norm.logpdf(draws).sum(axis=1), atol=1e-4)
