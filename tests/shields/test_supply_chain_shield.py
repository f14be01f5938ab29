"""Repairs of the supply chain, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY

import jaxsafe
from jaxsafe.solver.plan import replay

ROUTES, CAPACITY = ("(2,1)", "(3,2)", "(4,3)"), 50


def chain(lead_times=(1, 1, 1), **keys):
    """Supplier 4, producer 3, distributor 2, retailer 1 and market 0, in a row."""
    tiers = ("markets", "retailers", "distributors", "producers", "raw_distributors")
    config = {
        "T": 10,
        **{f"num_{tier}": 1 for tier in tiers},
        "initial_inv": {},
        "inventory_holding_cost": dict.fromkeys("123", 0.1),
        "inv_capacity": dict.fromkeys("123", 100),
        "unit_price": {"(1,0)": 10},
        "material_holding_cost": dict.fromkeys(ROUTES, 0),
        "lead_times": dict(zip(ROUTES, lead_times, strict=True)),
        "reordering_route_capacity": dict.fromkeys(ROUTES, CAPACITY),
        "operating_cost": {"3": 1},
        "production_yield": {"3": 0.8},
        "unfulfilled_utility_penalty": {},
        "demand_parameters": {"mean": 10, "std": 0},
        "j_in": {"1": [2], "2": [3], "3": [4]},
        "j_out": {"1": [0], "2": [1], "3": [2], "4": [3]},
    }
    return jaxsafe.make("SupplyChain-v0", config | keys)


def repaired(made, stock, totals, orders, time=5):
    env, params = made
    obs = jnp.array([*stock, *totals, 0, 0, 10, time], float)
    action = jax.jit(env.repair)(obs, 2 * jnp.array(orders) / CAPACITY - 1, params)
    return pytest.approx(np.asarray(action + 1) / 2 * CAPACITY, abs=1e-3)


def test_a_node_ships_its_stock_and_what_arrives_less_the_yield():
    assert repaired(chain(), [0, 5, 20], [0, 10, 5], [50, 50, 30]) == [15, 20, 30]


def test_space_counts_goods_in_transit_and_what_leaves_at_every_tier():
    # The retailer has 5 free and sells 10. The distributor then has 15, and the producer 15 / 0.8.
    assert repaired(chain(), [75, 90, 100], [20, 10, 0], [50, 50, 50]) == [15, 15, 18.75]


@pytest.mark.parametrize(
    ("totals", "time", "due"), [((30, 30), 5, 0), ((80, 60), 5, 30), ((20, 30), 2, 20)]
)
def test_a_slow_route_counts_for_the_least_that_its_totals_allow(totals, time, due):
    assert repaired(chain((1, 2, 1)), [0, 0, 0], [0, *totals, 0], [50, 0, 0], time) == [due, 0, 0]


def test_goods_that_arrive_at_once_are_sent_on():
    assert repaired(chain((0, 0, 0)), [0, 0, 0], [], [50, 50, 25]) == [20, 20, 25]


def test_an_order_fits_the_pipeline():
    made = chain((1, 1, 2), pipeline_capacity={"(4,3)": 40})
    assert repaired(made, [0, 0, 0], [0, 0, 0, 30], [0, 0, 50], time=1) == [0, 0, 10]


def test_a_store_that_opens_overfull_shows_its_cost():
    env, params = chain(initial_inv={"3": 120})
    env, key = jaxsafe.shield(env), jax.random.key(0)
    state = env.reset_env(key, params)[1]
    info = jax.jit(env.step_env)(key, state, jnp.array([-1.0, -1, 1]), params)[-1]
    assert info["costs"]["stock_over_capacity"] == pytest.approx(200)


@pytest.mark.heavy
def test_a_plan_that_holds_slow_goods_for_a_period_passes_and_is_nearly_optimal():
    """The optimal plan sends them on as they arrive, which no observation shows to be safe."""
    env, params = jaxsafe.make("SupplyChain-v0")
    scenario, leads = env.sample_scenario(KEY, params), env.config.lead_times
    slower = {f"({i},{j})": x + (x > 1 and j > 1) for (i, j), x in leads.items()}
    best, careful = (
        jaxsafe.solve(*made, scenario, progress=False)
        for made in ((env, params), jaxsafe.make("SupplyChain-v0", lead_times=slower))
    )
    played = replay(jaxsafe.shield(env), params, scenario, careful.actions)
    assert played.cost.sum() == 0
    assert played.reward.sum() >= 0.99 * best.value
