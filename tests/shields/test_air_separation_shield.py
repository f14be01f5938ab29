"""Repairs of the bundled air separation unit, whose first day orders 19,377.6 of LIN."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe

KEY = jax.random.key(0)
ENV, PARAMS = jaxsafe.make("ASU1")
OFF, FASTEST = jnp.zeros(5), jnp.eye(5)[0]


@jax.jit
def play(hour, stock, action):
    state = ENV.reset_env(KEY, PARAMS)[1].replace(time=jnp.int32(hour), stock=stock)
    repaired = ENV.repair(ENV.get_obs(state, PARAMS), action, PARAMS)
    return repaired, ENV.step_env(KEY, state, repaired, PARAMS)[4]["costs"]


def test_the_plant_starts_when_the_order_can_wait_no_longer():
    stock = PARAMS.demand[0] - 2.5 * PARAMS.vertices[0]
    np.testing.assert_array_equal(play(20, stock, OFF)[0], OFF)
    assert play(21, stock, OFF)[0].sum() >= PARAMS.run_threshold


def test_a_full_tank_stops_the_plant_except_in_the_last_hour():
    np.testing.assert_array_equal(play(22, PARAMS.IV_u, FASTEST)[0], OFF)
    np.testing.assert_array_equal(play(23, PARAMS.IV_u, FASTEST)[0], FASTEST)


def test_an_order_out_of_reach_is_charged():
    repaired, costs = play(23, 0 * PARAMS.IV_u, OFF)
    assert repaired.sum() >= PARAMS.run_threshold
    assert costs["demand_shortfall"] > 0


def test_a_policy_sees_the_hours_that_it_needs_against_those_that_are_cheaper():
    """At 20:00 prices fall for the day's last three hours, and 2.5 hours of output are missing."""
    stock = PARAMS.demand[0] - 2.5 * PARAMS.vertices[0]
    state = ENV.reset_env(KEY, PARAMS)[1].replace(time=jnp.int32(20), stock=stock)
    features = ENV.policy_features(ENV.get_obs(state, PARAMS))
    needed, urgency, hours_left = features[12], features[18], features[33]
    np.testing.assert_allclose([needed, urgency, hours_left], [2.5, -0.5, 4], rtol=1e-4)
