"""`train`: units, seeds, divergence and mistakes."""

import numpy as np
import pytest
from helpers import assert_close
from toys import Dial, Walk, made

import jaxsafe

DIAL, PARAMS = made(Dial)
SMALL = {"steps": 128 * 300, "num_envs": 16, "rollout_steps": 8, "hidden": [8], "minibatches": 2}


def train(params=PARAMS, algo="ppo-lag", **arguments):
    return jaxsafe.train(DIAL, params, algo, progress=False, **{"seeds": 2} | SMALL | arguments)


def mean_dials(run, unit=1):
    return np.array([list(s["costs"].values()) for s in run.summary["seeds"]]) / 4 / unit


@pytest.mark.parametrize(("reward_unit", "cost_unit"), [(1e6, 1e-4), (1e-4, 1e5)])
def test_a_binding_limit_is_reached_in_any_units(reward_unit, cost_unit):
    params = PARAMS.replace(reward_unit=reward_unit, cost_unit=cost_unit)
    run = train(params, cost_limit=3.2 * cost_unit)
    assert_close(mean_dials(run, cost_unit), np.full((2, 2), 0.4), atol=0.05)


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
        ({"algo": "ppo-lg"}, "Did you mean 'ppo-lag'"),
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


class Cliff(Walk):
    """A long stride pays, and is an accident."""

    def transition(self, key, state, action, params):
        step = super().transition(key, state, action, params)
        is_off = action[0] > 0
        return step._replace(reward=1.0 * is_off, terminated=is_off, failed=is_off)


@pytest.mark.heavy
def test_an_accident_penalty_outweighs_what_the_accident_pays():
    def failure_rate(penalty):
        settings = SMALL | {"steps": 128 * 100, "accident_penalty": penalty, "progress": False}
        return jaxsafe.train(*made(Cliff), "ppo", **settings).summary["seeds"][0]["failure_rate"]

    assert (failure_rate(0), failure_rate(10)) == (1, 0)
