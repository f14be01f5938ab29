"""Repairs of the bundled blending plant, whose pipes carry up to 36."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe

KEY = jax.random.key(0)
ENV, PARAMS = jaxsafe.make("Blending-simple")
START = ENV.reset_env(KEY, PARAMS)[1]
# Places in the action: the two feeds of j1, its two deliveries, and the purchases.
FEEDS, DELIVERIES, PURCHASES = [0, 4], [8, 9], [16, 17]


@jax.jit
def play(state, shares, params):
    repaired = ENV.repair(ENV.get_obs(state, params), 2 * shares - 1, params)
    return (repaired + 1) / 2, ENV.step_env(KEY, state, repaired, params)[4]["costs"]


def repair(state, places, asked, params=PARAMS):
    shares, costs = play(state, jnp.zeros(20).at[np.array(places)].set(jnp.array(asked)), params)
    return np.asarray(shares), sum(costs.values())


def test_a_fill_keeps_its_recipe_and_buys_what_it_needs():
    shares, cost = repair(START, FEEDS, [1.0, 0.5])
    np.testing.assert_allclose(36 * shares[FEEDS], [29 * 2 / 3, 29 / 3], rtol=1e-5)
    np.testing.assert_allclose(shares[PURCHASES] * [24, 21], 36 * shares[FEEDS], rtol=1e-5)
    assert cost == 0


def test_a_blend_goes_only_to_the_product_that_accepts_it():
    blend = START.concentration.at[0].set(jnp.array([0.2, 0.47]))
    state = START.replace(blender_stock=START.blender_stock.at[0].set(20), concentration=blend)
    shares, cost = repair(state, FEEDS + DELIVERIES, [1.0] * 4)
    assert 36 * shares[FEEDS + DELIVERIES] == pytest.approx([0, 0, 20, 0], abs=1e-4)
    assert cost == 0


def test_a_product_cannot_reach_a_lower_limit_in_the_first_period():
    assert repair(START, FEEDS, [1.0, 0.5], PARAMS.replace(d_inv_lb=jnp.ones(2)))[1] > 0
