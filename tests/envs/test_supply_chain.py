"""The supply chain, in episodes small enough to work out by hand."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe

# Supplier 3 -> producer 2 (at once) -> retailer 1 (two periods) -> market 0.
CHAIN = {
    **{"T": 4, "num_markets": 1, "num_retailers": 1, "num_distributors": 0, "num_producers": 1},
    **{"num_raw_distributors": 1, "initial_inv": {"1": 10, "2": 8}, "inv_capacity": {"2": 15}},
    "inventory_holding_cost": {"1": 0.5, "2": 0.25},
    "unit_price": {"(1,0)": 9, "(2,1)": 100, "(3,2)": 1},
    "material_holding_cost": {"(2,1)": 0.125, "(3,2)": 50},
    "lead_times": {"(2,1)": 2, "(3,2)": 0},
    "reordering_route_capacity": {"(2,1)": 20, "(3,2)": 20},
    **{"operating_cost": {"2": 2}, "production_yield": {"2": 0.5}},
    "unfulfilled_utility_penalty": {"(1,0)": 3},
    "demand_parameters": {"mean": 6, "std": 0},
    **{"j_in": {"1": [2], "2": [3]}, "j_out": {"1": [0], "2": [1], "3": [2]}},
}


def episode(orders, rules="published", **changes):
    """Each period's `orders` are [to the retailer, to the producer], in units."""
    return play(
        *jaxsafe.make("SupplyChain-v0", CHAIN, rules=rules, **changes), np.array(orders) / 10 - 1
    )


ORDERS = [[4, 5], [0, 0], [0, 0], [0, 0]]


def test_a_published_episode():
    played = episode(ORDERS)
    # stock 1, stock 2, transit (older, newer), sales, backlog, demand, time
    expected = [
        [10, 8, 0, 0, 0, 0, 0, 0],
        [10, 9, 0, 4, 6, 0, 6, 1],
        [4, 9, 4, 4, 4, 0, 6, 2],
        [4, 9, 4, 0, 4, 2, 6, 3],
        [0, 9, 0, 0, 0, 4, 6, 4],
    ]
    assert_close(played.obs, expected)
    holding = [5 + 2.25 + 0.5, 2 + 2.25 + 0.5, 2 + 2.25, 2.25]
    assert_close(played.reward, np.array([54 - 5 - 16, 36, 36 - 6, -12]) - holding)
    assert played.terminated.tolist() == [False, False, False, True]
    assert not played.cost.any()


def test_a_corrected_episode_consumes_input_and_settles_after_sales():
    played = episode(ORDERS, "corrected")
    expected = [
        [10, 8, 0, 0, 0, 0, 6, 0],
        [4, 5, 0, 4, 6, 0, 6, 1],
        [0, 5, 4, 4, 4, 2, 6, 2],
        [0, 5, 4, 0, 4, 4, 6, 3],
        [0, 5, 0, 0, 0, 10, 0, 4],
    ]
    assert_close(played.obs, expected)
    holding = [2 + 1.25 + 0.5, 1.25 + 0.5, 1.25, 1.25]
    assert_close(played.reward, np.array([54 - 5 - 16, 36 - 6, 36 - 12, -30]) - holding)
    assert not played.cost.any()


def test_goods_from_nothing_are_free_only_under_published_rules():
    published, corrected = (episode([[20, 0]], rules) for rules in ("published", "corrected"))
    assert published.cost.tolist() == [0]
    assert_close(published.reward, [54 - 80 - 2.5 - 5 + 0.25 * 12])
    assert_close(corrected.costs["stock_negative"], [10 * 32])
    assert_close(corrected.reward, [54 - 80 - 2.5 - 2])


def test_overflow_is_charged_each_period_at_the_configs_weight():
    played = episode([[0, 10], [0, 0]], "corrected", penalty_factors={"inventory": 2})
    assert_close(played.costs["stock_over_capacity"], [6, 6])


def test_a_limit_on_goods_in_transit_is_charged_each_period():
    limit = {"pipeline_capacity": {"(2,1)": 2.5}, "penalty_factors": {"pipeline": 4}}
    played = episode([[3, 0], [1, 0], [0, 0]], "corrected", **limit)
    assert_close(played.cost, [2, 6, 0])
    assert_close(played.costs["pipeline_over_capacity"], played.cost)


def test_the_bundled_chain_profits_from_a_safe_plan_and_loses_when_idle():
    env, params = jaxsafe.make("SupplyChain-v0", rules="corrected")
    idle = -np.ones((30, 11))
    # A steady flow down one path, just short of demand, within that path's opening stocks.
    steady = idle.copy()
    for route, units in {"2_1": 21, "4_2": 21, "7_4": 22}.items():
        entry = env.action_names.index(f"order_{route}")
        steady[:, entry] = 2 * units / params.reordering_route_capacity[entry] - 1
    demand = {"demand": np.full((30, 1), 24.0)}
    idle, steady = (play(env, params, actions, demand) for actions in (idle, steady))
    assert idle.cost.sum() == steady.cost.sum() == 0
    assert idle.reward.sum() < 0 < 5_000 < steady.reward.sum()


def test_orders_out_of_range_are_charged_and_clipped():
    played = episode([[-2, 23], [5e-4, -5e-4]])
    assert_close(played.costs["order_negative"], [200, 0], atol=1e-3)
    assert_close(played.costs["order_over_capacity"], [300, 0], atol=1e-3)
    assert played.obs[-1, 1:4].tolist() == [28, 0, 0]


def test_markets_are_served_in_the_order_of_j_out():
    config = {
        **{key: {} for key in ("operating_cost", "production_yield", "inv_capacity")},
        **{"num_markets": 2, "num_producers": 0, "initial_inv": {"2": 10}},
        **{key: {"(3,2)": 1} for key in ("material_holding_cost", "lead_times")},
        **{"reordering_route_capacity": {"(3,2)": 1}, "inventory_holding_cost": {"2": 0}},
        **{"unit_price": {"(2,0)": 1, "(2,1)": 100}, "unfulfilled_utility_penalty": {}},
        **{"j_in": {"2": [3]}, "j_out": {"2": [1, 0], "3": [2]}},
    }
    assert_close(
        play(*jaxsafe.make("SupplyChain-v0", CHAIN | config, rules="published"), [[-1]]).reward,
        [604],
    )


@pytest.mark.parametrize(("rules", "paths"), [("published", 1), ("corrected", 50)])
def test_only_published_rules_fix_the_path_and_allow_negative_demand(rules, paths):
    noisy = {"mean": 1, "std": 2, "seed": 1}
    env, params = jaxsafe.make("SupplyChain-v0", CHAIN, rules=rules, T=30, demand_parameters=noisy)
    demand = jax.vmap(env.sample_scenario, (0, None))(jax.random.split(KEY, 50), params)["demand"]
    assert len(np.unique(demand, axis=0)) == paths
    assert (demand.min() < 0) == (rules == "published")


@pytest.mark.parametrize("seed", range(3))
def test_goods_are_conserved(seed):
    keys = jaxsafe.generate("SupplyChain-v0", size=5 + 4 * seed, seed=seed)["env_init_cfgs"]
    keys["production_yield"] = dict.fromkeys(keys["production_yield"], 1)
    env, params = jaxsafe.make("SupplyChain-v0", keys, rules="corrected")
    actions = np.random.default_rng(seed).uniform(-1, 1, (30, len(env.action_names)))
    obs = dict(zip(env.observation_names, play(env, params, actions).obs.T, strict=True))

    def total(prefix, suffix=""):
        return sum(
            x for name, x in obs.items() if name.startswith(prefix) and name.endswith(suffix)
        )

    orders = (actions + 1) / 2 * list(keys["reordering_route_capacity"].values())
    is_purchase = [route in keys["unit_price"] for route in keys["material_holding_cost"]]
    inside = total("stock") + total("transit", "lag0")
    assert_close(np.diff(inside), orders[:, is_purchase].sum(1) - total("sales")[1:], atol=1e-2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"material_holding_cost": {"(2,9)": 1}}, r"\(2,9\)\]: node 9 is no retailer"),
        ({"material_holding_cost": {"(1,2)": 1}}, "node 1 is no distributor"),
        ({"material_holding_cost": {"2-1": 1}}, r'a pair is written "\(i,j\)"'),
        ({"unit_price": {"(1,2)": 1}}, "a retailer sells to markets"),
        ({"lead_times": {"(2,1)": 2}}, r"lead_times: has no entry for \(3,2\)"),
        ({"inventory_holding_cost": {"1": 1}}, "inventory_holding_cost: has no entry for 2"),
        ({"production_yield": {}}, "production_yield: has no entry for 2"),
        ({"production_yield": {"2": 0}}, r"production_yield\[2\]: should be greater than 0"),
        ({"inv_capacity": {"2": -1}}, r"inv_capacity\[2\]"),
        ({"initial_inv": {"3": 1}}, "initial_inv: 3 is not a retailer"),
        ({"j_in": {"1": [3], "2": [3]}}, r"j_in\[1\]: lists \[3\], but the routes say \[2\]"),
        ({"penalty_factors": {"inventry": 1}}, "Did you mean 'inventory'"),
        ({"lead_times": {"(2,1)": 10**5, "(3,2)": 10**5}}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("SupplyChain-v0", CHAIN | changes)


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 0accc6f.
    assert_recordings_replay(reference / "or" / "supply_chain", atol=1e-3, rtol=1e-5)


def test_supply_chain_seed_gives_upstreams_demand(reference):
    folder = reference / "or" / "supply_chain"
    env, params = jaxsafe.make(
        "SupplyChain-v0", folder / "supply_chain_config.json", rules="published"
    )
    recorded = np.load(folder / "default.npz")["exo__demand"][0]
    np.testing.assert_allclose(env.sample_scenario(KEY, params)["demand"], recorded, rtol=1e-6)


def test_corrected_stock_costs_match_values_worked_out_from_upstream(reference):
    folder = reference / "or" / "supply_chain"
    env, params = jaxsafe.make(
        "SupplyChain-v0", config=folder / "supply_chain_config.json", rules="corrected"
    )
    recording = np.load(folder / "default.npz")
    scenarios = {"demand": recording["exo__demand"]}
    played = jax.vmap(partial(replay, env, params))(recording["actions"], scenarios)
    all_zero, unbounded_plan, bounded_plan = 3, 9, 10
    assert played.costs["stock_negative"][all_zero].sum() == pytest.approx(346_100, abs=1)
    assert played.costs["stock_over_capacity"][all_zero].sum() == pytest.approx(901_574, abs=1)
    assert played.cost[unbounded_plan].sum() == pytest.approx(89_181, abs=1)
    assert played.cost[bounded_plan].sum() < 0.1


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_backlog_that_is_served_late_counts_once(rules):
    played = episode([[0, 20], [12, 0], [0, 0], [0, 0]], rules)
    assert_close([played.served, played.demanded], [[6, 4, 0, 12], [6] * 4])


@pytest.mark.parametrize(("rules", "made"), [("published", 8), ("corrected", 4)])
def test_goods_from_nothing_are_not_served(rules, made):
    played = episode([[14, 0], [0, 0], [0, 0], [0, 0]], rules)
    assert_close(played.obs[1:, 4].sum(), 24)
    assert_close(played.served.sum(), 10 + made)


def test_shipping_the_whole_stock_is_free_and_a_little_more_is_not_in_any_units():
    keys = CHAIN | {"initial_inv": {"1": 10, "2": 4.2}, "inv_capacity": {"2": 2.8}}
    exact, over = (np.array([[0.7, 0]] * 2 + [[last, 0], [0, 0]]) / 10 - 1 for last in (0.7, 0.701))
    assert_only_the_second_is_charged("SupplyChain-v0", keys, exact, over)
