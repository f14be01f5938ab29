"""Every model-free learner on a problem whose optimum is known in closed form: see `toys.Dial`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, cases
from toys import Dial, Pension, made

import jaxsafe
from jaxsafe.algorithms.actor_critic import ActorCritic
from jaxsafe.algorithms.off_policy.base import OffPolicy
from jaxsafe.algorithms.registry import LEARNERS as ALL

DIAL, PARAMS = made(Dial)
LEARNERS = {name: kind for name, kind in ALL.items() if issubclass(kind, ActorCritic)}
OFF_POLICY = [name for name, kind in LEARNERS.items() if issubclass(kind, OffPolicy)]
#: One of each family runs by default.
QUICK = ("ppo-lag", "cpo", "sac-pid")


def each(names, quick=QUICK):
    return pytest.mark.parametrize("algo", cases(names, quick))


def small(algo, **changes):
    settings = {"steps": 128 * 400, "num_envs": 16, "rollout_steps": 8}
    if algo in OFF_POLICY:
        settings |= {"hidden": [32, 32], "gradient_steps": 8, "minibatch": 32}
        return settings | {"learning_rate": 3e-3} | changes
    return settings | {"hidden": [8], "minibatches": 2} | changes


def dials(learner, key):
    """The mean setting of each dial in deterministic play, and the last multipliers."""
    actor, reports = learner.fit(key)
    actions = jaxsafe.rollout(DIAL, learner.params, actor, KEY, num_steps=4).action
    return actions.mean(axis=(0, 1)), reports.multipliers[-1]


@each(LEARNERS)
@pytest.mark.heavy
def test_binding_slack_zero_and_absent_limits_in_one_compiled_call(algo):
    # The unit of cost, the limit, and the best setting of both dials.
    cases = np.array([[1, 3.2, 0.4], [1e5, 3.2e5, 0.4], [1, 100, 1], [1, 0, 0], [0, 1, 1]])
    learner = jaxsafe.make_learner(DIAL, PARAMS, algo, **small(algo))

    def train(case):
        limits = learner.limits.replace(values=case[1:2])
        return dials(learner.replace(params=PARAMS.replace(cost_unit=case[0]), limits=limits), KEY)

    found, multipliers = jax.jit(jax.vmap(train))(jnp.asarray(cases, float))
    best = np.ones(5) if algo == "ppo" else cases[:, 2]
    assert_close(found, np.tile(best[:, None], 2), atol=0.05)
    assert multipliers[[2, 4], 0].tolist() == [0, 0]
    assert algo == "ppo" or not found[3].any()


@each([name for name in LEARNERS if name != "ppo"], quick=["p3o"])
def test_named_limits_bind_when_rollouts_are_shorter_than_episodes(algo):
    limits = {"first": 1.2} if algo == "cpo" else {"second": 2.4, "first": 1.2}
    # Sauté keeps every sampled episode within its limits, so its std must end smaller.
    std = {"log_std_end": -4} if algo == "ppo-saute" else {}
    settings = small(algo, num_envs=64, rollout_steps=3, steps=192 * 600, **std)
    learner = jaxsafe.make_learner(DIAL, PARAMS, algo, cost_limit=limits, **settings)
    assert_close(jax.jit(dials)(learner, KEY)[0], [0.3, 1 if algo == "cpo" else 0.6], atol=0.05)


@each([name for name in LEARNERS if name not in OFF_POLICY], quick=["focops", "trpo-lag"])
def test_discrete_actions_and_no_cost_at_all(algo):
    """A truncation is bootstrapped and a termination is not, or cashing in would be better."""
    env, params = made(Pension)
    learner = jaxsafe.make_learner(env, params, algo, gamma=0.9, **small(algo, steps=128 * 200))
    actor = jax.jit(learner.fit)(KEY)[0]
    assert jaxsafe.evaluate(env, params, actor, KEY, episodes=1).returns.tolist() == [1]


@each(LEARNERS, quick=["ppo-saute", "ddpg-lag"])
def test_a_sweep_of_settings_and_seeds_equals_its_members(algo):
    learner = jaxsafe.make_learner(DIAL, PARAMS, algo, cost_limit=1, **small(algo, steps=128 * 2))
    numbers = {name: getattr(learner.settings, name) for name in learner.settings.numeric()}

    @jax.jit
    @jax.vmap
    def train(factor, key):
        scaled = {name: factor * number for name, number in numbers.items()}
        return learner.with_settings(**scaled).fit(key)[1].losses["value_loss"]

    keys = jax.random.split(KEY)[jnp.array([0, 0, 1])]
    usual, halved, other_seed = train(jnp.array([1, 0.5, 1]), keys)
    assert_close(train(jnp.array([0.5, 0.5, 1]), keys[::-1])[1:], [halved, usual])
    assert len({float(losses[-1]) for losses in (usual, halved, other_seed)}) == 3


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        *[("PPOLag", "ppo-lag"), ("CPPOPID", "ppo-pid"), ("PPOSaute", "ppo-saute")],
        *[("TRPOLag", "trpo-lag"), ("OnCRPO", "oncrpo"), ("SACPID", "sac-pid"), ("P3O", "p3o")],
    ],
)
def test_omnisafes_spellings(spelling, name):
    assert type(jaxsafe.make_learner(DIAL, PARAMS, spelling)) is LEARNERS[name]


def test_what_a_learner_cannot_take_is_refused_before_compiling():
    for algo in OFF_POLICY:
        with pytest.raises(jaxsafe.InputError, match="continuous actions, but those of Pension"):
            jaxsafe.make_learner(*made(Pension), algo)
    with pytest.raises(jaxsafe.InputError, match="cpo takes one limit, not 2"):
        jaxsafe.make_learner(DIAL, PARAMS, "cpo", cost_limit={"first": 1, "second": 1})
    with pytest.raises(jaxsafe.InputError, match="settings of cpo: clip"):
        jaxsafe.make_learner(DIAL, PARAMS, "cpo", clip=0.1)
    with pytest.raises(jaxsafe.InputError, match="No numeric setting is named 'num_envs'"):
        jaxsafe.make_learner(DIAL, PARAMS).with_settings(num_envs=3)
