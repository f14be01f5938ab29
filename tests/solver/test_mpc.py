"""The rolling-horizon controller."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, replay
from instances import bundled

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.core.evaluation import episode_scenarios
from jaxsafe.solver.mpc import Controller

SHORTER = {"ASU1": {"T": 48}, "UC-v0": {"T": 14}, "UC-v1": {"T": 14}}


def controller(env, params, **options):
    return jaxsafe.mpc_policy(env, params, progress=False, **options)


@pytest.mark.parametrize(
    "env_id",
    [
        pytest.param(x, marks=[] if x == "GASU-v0" else [pytest.mark.slow])
        for x in OPERATIONS
        if x != "GASU-v1"  # Its deadlines are hidden, even when its series are not.
    ],
)
def test_with_exact_forecasts_it_follows_the_optimum_and_calls_no_jax(env_id, monkeypatch):
    """A plan that is solved anew from each state that it reaches loses nothing."""
    decide = Controller._decide

    def without_jax(*arguments):
        with jax.transfer_guard("disallow_explicit"):
            return decide(*arguments)

    monkeypatch.setattr(Controller, "_decide", without_jax)
    env, params = jaxsafe.make(env_id, scenarios={"spread": 0}, **SHORTER.get(env_id, {}))
    best = jaxsafe.solve(env, params, env.sample_scenario(KEY, params), time_limit=30)
    policy = controller(env, params, lookahead=env.horizon, gap=2e-4)
    played = jaxsafe.evaluate(env, params, policy, KEY, episodes=1)
    assert played.cost[0] == 0
    assert best.bound >= played.returns[0] - 1e-5 * abs(best.bound)
    # Blending's controller searches less widely than its optimum.
    share = 0.01 if env_id == "Blending-simple" else 0.002
    assert played.returns[0] == pytest.approx(best.value, rel=share)
    assert policy.controller.decisions == env.horizon


@pytest.mark.heavy
def test_it_knows_only_what_it_observes():
    env, params = jaxsafe.make("GASU-v0", scenarios="synthetic", T=8)
    scenario = env.sample_scenario(KEY, params)
    both = jax.tree.map(lambda x: jnp.stack([x, x]), scenario)
    both["demand"] = both["demand"].at[1, 4:].multiply(0.5)
    policy = controller(env, params)

    def actions(one):
        def step(carry, _):
            obs, state, memory = carry
            action, memory = policy(KEY, memory, obs)
            return (*env.step_env(KEY, state, action, params)[:2], memory), action

        return jax.lax.scan(step, (*env.reset_to(one, params), policy.init(KEY)), length=8)[1]

    first, second = jax.jit(jax.vmap(actions))(both)
    np.testing.assert_array_equal(first[:4], second[:4])
    assert (first[4] != second[4]).any()

    fault = anomalies.calibration(1.1, sensors="demand_ahead0", onset=0)
    faulty = anomalies.inject(env, params, fault)
    assert jaxsafe.evaluate(env, params, policy, KEY, episodes=1).cost[0] == 0
    assert jaxsafe.evaluate(*faulty, controller(*faulty), KEY, episodes=1).cost[0] > 100


@pytest.mark.heavy
def test_it_plans_a_plant_that_has_no_utilities():
    plant = bundled("rtn-v0")
    for task in plant["tasks"].values():
        task["utilities"] = {}
    env, params = jaxsafe.make("rtn-v0", plant)
    policy = copy.deepcopy(controller(env, params, lookahead=4))
    assert jaxsafe.evaluate(env, params, policy, KEY, episodes=1).cost[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_it_survives_any_reading(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic", **SHORTER.get(env_id, {}))
    noise = anomalies.stack([anomalies.noise(std=std, onset=1) for std in (3.0, 1e4, 1e12)])
    env, params = anomalies.inject(env, params, noise.at(0))
    policy = controller(env, params, time_limit=0.5)
    for member in range(3):
        faulty = params.replace(anomaly=noise.at(member))
        played = jaxsafe.evaluate(env, faulty, policy, KEY, episodes=1)
        assert played.lengths[0] == env.horizon or played.failed[0]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_mean_days_plan_does_clearly_worse_than_the_controller(env_id):
    mean_env, mean = jaxsafe.make(env_id, scenarios={"spread": 0})
    day = mean_env.sample_scenario(KEY, mean)
    plan = jaxsafe.solve(mean_env, mean, day, time_limit=20, progress=False)
    env, params = jaxsafe.make(env_id, scenarios="synthetic", split="test")
    days = episode_scenarios(env, params, KEY, jnp.arange(16))
    blind = jax.vmap(lambda one: replay(env, params, jnp.asarray(plan.actions), one))(days)
    blind_return, blind_rate = blind.reward.sum(1).mean(), (blind.cost.sum(1) == 0).mean()
    played = jaxsafe.evaluate(env, params, controller(env, params), KEY, scenarios=days)
    loss = (played.returns.mean() - blind_return) / abs(played.returns.mean())
    print(
        env_id, f"blind {blind_rate:.0%}, loss {loss:.1%}; controller {played.zero_cost_rate:.0%}"
    )
    assert played.zero_cost_rate >= 0.75
    assert blind_rate <= played.zero_cost_rate - 0.25 or (
        blind_rate <= played.zero_cost_rate and loss > 0.05
    )


@pytest.mark.parametrize(
    ("env_id", "rules", "options", "message"),
    [
        ("CartPole-v1", None, {}, "has no MPC policy"),
        ("UC-v0", "published", {}, "needs the corrected rules"),
        ("UC-v0", None, {"lookahead": 0}, "lookahead"),
        ("UC-v0", None, {"time_limit": 0}, "time_limit must be above 0"),
    ],
)
def test_mistakes_are_named(env_id, rules, options, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.mpc_policy(*jaxsafe.make(env_id, rules=rules), **options)
