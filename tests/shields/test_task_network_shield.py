"""Repairs of the bundled `rtn-v0`: `mix` makes the base, which `react` and `refine` use."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe

KEY = jax.random.key(0)
ENV, PARAMS = jaxsafe.make("rtn-v0")


@jax.jit
def play(time, stores, action):
    """`stores` are the base and the two products."""
    state = ENV.reset_env(KEY, PARAMS)[1]
    state = state.replace(time=jnp.int32(time), stock=state.stock.at[3:6].set(jnp.array(stores)))
    repaired = ENV.repair(ENV.get_obs(state, PARAMS), jnp.array(action), PARAMS)
    return repaired, ENV.step_env(KEY, state, repaired, PARAMS)[4]["costs"]


def test_a_batch_is_cut_to_its_input_and_takes_the_reactor():
    repaired, costs = play(0, [7.3, 0.0, 0.0], [-1.0, 1.0, 1.0])
    np.testing.assert_allclose(repaired, [-1, 10 / 25, 0], atol=1e-5)
    assert sum(costs.values()) == 0


def test_a_batch_makes_room_for_the_one_that_feeds_it():
    repaired, _ = play(0, [50.0, 0.0, 0.0], [1.0, 0.4, -1.0])
    np.testing.assert_allclose(repaired, [(3 + 7.3) / 0.91 / 23, 0.4, -1], atol=1e-5)


def test_only_orders_before_the_arrival_make_room():
    # 13.8 of the first product is sold in period 9, after that period's arrivals.
    for time, room in ((7, 3), (8, 3 + 13.8)):
        repaired, _ = play(time, [50.0, 40.0, 0.0], [-1.0, 1.0, -1.0])
        np.testing.assert_allclose(repaired[1], room / 0.85 / 25, atol=1e-5)


def test_a_store_that_is_overfull_already_is_charged():
    assert play(0, [0.0, 60.0, 0.0], [1.0, 1.0, 1.0])[1]["inventory_bounds"] == 1
