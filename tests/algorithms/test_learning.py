"""PPO and PPO-Lagrangian on problems whose optimum is known in closed form."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close
from toys import Dial, Pension, made

import jaxsafe

DIAL, PARAMS = made(Dial)
SMALL = {"steps": 128 * 300, "num_envs": 16, "rollout_steps": 8, "hidden": [8], "minibatches": 2}


def train(params=PARAMS, algo="ppo-lag", **arguments):
    return jaxsafe.train(DIAL, params, algo, progress=False, **{"seeds": 2} | SMALL | arguments)


def mean_dials(run, unit=1):
    return np.array([list(s["costs"].values()) for s in run.summary["seeds"]]) / 4 / unit


@pytest.mark.parametrize(("reward_unit", "cost_unit"), [(1, 1), (1e6, 1e-4), (1e-4, 1e5)])
def test_a_binding_limit_is_reached_in_any_units(reward_unit, cost_unit):
    params = PARAMS.replace(reward_unit=reward_unit, cost_unit=cost_unit)
    run = train(params, cost_limit=3.2 * cost_unit)
    assert_close(mean_dials(run, cost_unit), np.full((2, 2), 0.4), atol=0.05)


def test_a_slack_limit_sends_the_multiplier_to_zero():
    run = train(cost_limit=100)
    assert (run.progress["multiplier"][:, -1] == 0).all()
    assert mean_dials(run).min() > 0.95


def test_a_limit_of_zero_is_met():
    assert [seed["cost"] for seed in train(cost_limit=0).summary["seeds"]] == [0, 0]


def test_plain_ppo_ignores_the_limit():
    run = train(algo="ppo", cost_limit=1)
    assert mean_dials(run).min() > 0.95
    assert not any(seed["within_limit"] for seed in run.summary["seeds"])


def test_each_named_limit_binds_even_when_rollouts_are_shorter_than_episodes():
    limits = {"second": 2.4, "first": 1.2}
    run = train(cost_limit=limits, num_envs=64, rollout_steps=3, steps=192 * 400)
    assert_close(mean_dials(run), [[0.3, 0.6]] * 2, atol=0.05)
    assert np.isnan(run.progress["return"][:, 0]).all()
    assert (run.progress["length"][:, 1:4] == 4).all()


def test_discrete_actions_bootstrap_a_truncation_but_not_a_termination():
    run = jaxsafe.train(*made(Pension), progress=False, seeds=3, gamma=0.9, **SMALL)
    assert [run.policy(seed)(KEY, jnp.zeros(1)) for seed in range(3)] == [0, 0, 0]


def test_a_seed_gives_the_same_run_in_any_company():
    first, second = (train(seeds=seeds).progress["return"] for seeds in ([3, 7], [7, 1]))
    np.testing.assert_array_equal(first[1], second[0])
    assert (first[0] != first[1]).any()


def test_a_nan_from_the_environment_stops_training():
    with pytest.raises(jaxsafe.TrainingDiverged, match="seed 0, by step 128, the environment"):
        train(PARAMS.replace(reward_unit=np.nan))


def test_a_nan_in_the_weights_stops_training():
    with pytest.raises(jaxsafe.TrainingDiverged, match="lower learning_rate"):
        train(learning_rate=1e15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algo": "ppolag"}, "Did you mean 'ppo-lag'"),
        ({"cost_limit": -1}, "0 or more"),
        ({"cost_limit": {"frist": 1}}, "Did you mean 'first'"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "must differ"),
        ({"steps": 0}, "steps: should be greater"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"minibatches": 129}, "minibatches: is more than"),
        ({"num_envs": 2**20, "rollout_steps": 2**20}, "Lower seeds"),
    ],
)
def test_mistakes_are_named_before_training(arguments, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        train(**arguments)
