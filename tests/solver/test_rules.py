"""The rule-based policies."""

import jax
import jax.numpy as jnp
import pytest
from helpers import KEY, OPERATIONS, cases

import jaxsafe
from jaxsafe import anomalies


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"ASU1", "Battery-v0", "UC-v1"}))
def test_the_rule_is_safe_and_in_the_box_on_the_bundled_instance(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected")
    policy = jaxsafe.rule_based_policy(env, params)
    traj = jaxsafe.rollout(env, params, policy, KEY, num_envs=8, num_steps=env.horizon)
    assert env.action_space(params).contains(traj.action)
    assert traj.cost.sum(axis=0).max() < 0.1


@pytest.mark.slow
def test_merit_order_attains_the_optimum_of_the_published_single_bus(reference):
    env, params = jaxsafe.make(
        "UC-v0", reference / "or/unit_commitment/unit_commitment_config.json", rules="published"
    )
    result = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY, episodes=1)
    assert (result.returns[0], result.cost[0]) == pytest.approx((-197_259, 0), abs=0.1)


@pytest.mark.slow
def test_a_rule_follows_swept_params_and_suffers_from_faulty_sensors():
    env, params = jaxsafe.make("GASU-v1", rules="corrected")
    env, params = anomalies.inject(env, params, anomalies.nominal())

    def cost(factor, gain):
        fault = anomalies.calibration(gain, sensors=[0])
        varied = params.replace(capacity=factor * params.capacity, anomaly=fault)
        policy = jaxsafe.rule_based_policy(env, varied)
        return jaxsafe.evaluate(env, varied, policy, KEY, episodes=2).cost.max()

    larger_plant, misread_demand = jax.vmap(cost)(jnp.array([2.0, 1]), jnp.array([1, 0.9]))
    assert larger_plant == 0
    assert misread_demand > 100
