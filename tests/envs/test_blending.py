"""Blending, in episodes small enough to work out by hand."""

import json
import math
from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_close, assert_same_trees, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe

# Sources a (clean) and b (dirty) -> blender j -> product p. Every scale is 32.
PLANT = {
    "connections": {
        "source_blend": {"a": ["j"], "b": ["j"]},
        "blend_blend": {},
        "blend_demand": {"j": ["p"]},
    },
    "action_sample": {
        "source_blend": {"a": {"j": 0}, "b": {"j": 0}},
        "blend_demand": {"j": {"p": 0}},
        **{"tau": {"a": 0, "b": 0}, "delta": {"p": 0}},
    },
    **{"T": 3, "window_len": 1, "MAXFLOW": 32, "alpha": 1, "beta": 0.5},
    "tau0": {source: {"0": 32, "1": 32, "2": 32} for source in "ab"},
    "delta0": {"p": {"0": 32, "1": 32, "2": 32}},
    "sigma": {"a": {"q": 0.1}, "b": {"q": 0.5}},
    **{"sigma_lb": {"p": {"q": 0}}, "sigma_ub": {"p": {"q": 0.3}}},
    **{"s_inv_lb": {"a": 0, "b": 0}, "s_inv_ub": {"a": 10, "b": 10}},
    **{"b_inv_lb": {"j": 0}, "b_inv_ub": {"j": 20}, "d_inv_lb": {"p": 0}, "d_inv_ub": {"p": 10}},
    **{"betaT_s": {"a": 2, "b": 1}, "betaT_d": {"p": 10}},
}


def play(env, params, actions):
    """One compilation for the whole episode, which is quicker than many small ones."""
    return jax.device_get(jax.jit(partial(replay, env))(params, np.array(actions, float), {}))


def episode(periods, repair="prop", rules="published", **changes):
    """Each period gives amounts by action name. Observations come back by name too."""
    config = PLANT | {"illegal_act_handling": repair} | changes
    env, params = jaxsafe.make("Blending-simple", config, rules=rules)
    assert all(period.keys() <= set(env.action_names) for period in periods)
    amounts = np.array([[period.get(name, 0) for name in env.action_names] for period in periods])
    played = play(env, params, amounts / 16 - 1)
    return played._replace(obs=dict(zip(env.observation_names, played.obs[1:].T, strict=True)))


def fill(**amounts):
    return {name: x for s, x in amounts.items() for name in (f"buy_{s}", f"feed_{s}_j")}


def ship(amount):
    return {"deliver_j_p": amount, "sell_p": amount}


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_safe_episode(rules):
    periods = [fill(a=12, b=4) | {"buy_a": 15}, {"deliver_j_p": 10, "sell_p": 4}, ship(6)]
    played = episode(periods, rules=rules)
    # stocks of a, b, j and p, concentration, supply of a and b, demand, time
    expected = [
        [3, 0, 16, 0, 0.2, 32, 32, 32, 1],
        [3, 0, 6, 6, 0.2, 32, 32, 32, 2],
        [3, 0, 0, 6, 0, 0, 0, 0, 3],
    ]
    assert_close(np.transpose(list(played.obs.values())), expected)
    assert_close(played.reward, [-34 - 2 - 8, 40 - 1 - 5, 60 - 1 - 3])
    assert played.terminated.tolist() == [False, False, True]
    assert not played.cost.any()


@pytest.mark.parametrize(
    ("repair", "stocks", "rewards", "blender_cost", "product_cost"),
    [
        ("prop", [6, 10], [-12 - 10 - 4, 60 - 4], 10 * (1 + 6), 10 * (1 + 8)),
        ("disable", [0, 0], [-12, 0], 10 * (1 + 12), 10 * (1 + 14)),
        ("none", [8, 10], [-12 - 13 - 5, 140 - 7], 10 * (1 + 4), 10 * (1 + 2)),
    ],
)
def test_each_repair(repair, stocks, rewards, blender_cost, product_cost):
    periods = [{"buy_a": 6, "feed_a_j": 8, "buy_b": 13}, {"deliver_j_p": 12, "sell_p": 14}]
    played = episode(periods, repair)
    assert_close([played.obs["blender_stock_j"][0], played.obs["source_stock_b"][0]], stocks)
    assert_close(played.reward, rewards)
    assert_close(played.costs["source_bounds"], [10 * (1 + 2) + 10 * (1 + 3), 0])
    assert_close(played.costs["blender_bounds"], [0, blender_cost])
    assert_close(played.costs["product_bounds"], [0, product_cost])


@pytest.mark.parametrize(
    ("rules", "blenders", "breaches", "moved"),
    [("published", "jkm", 1, 2), ("published", "mkj", 2, 0), ("corrected", "mkj", 1, 2)],
)
def test_a_closed_pipe_spares_only_a_later_blender(rules, blenders, breaches, moved):
    transfers = {"j": {"k": 0}, "k": {"m": 0}}
    played = episode(
        [fill(a=8), {"transfer_j_k": 4}, fill(a=1) | {"transfer_j_k": 1, "transfer_k_m": 2}],
        rules=rules,
        connections=PLANT["connections"] | {"blend_blend": {name: [] for name in blenders}},
        action_sample=PLANT["action_sample"] | {"blend_blend": transfers},
        b_inv_lb=dict.fromkeys(blenders, 0),
        b_inv_ub=dict.fromkeys(blenders, 20),
    )
    assert_close(played.cost, [0, 0, 10 * breaches])
    assert_close(played.obs["blender_stock_m"], [0, 0, moved])
    assert_close(played.obs["concentration_k_q"], [0, 0.1, 0.1])


@pytest.mark.parametrize(("rules", "bad", "good"), [("published", 0, 10), ("corrected", 10, 0)])
def test_a_drained_batch_is_judged_by_its_blend_only_once_corrected(rules, bad, good):
    assert_close(episode([fill(b=8), ship(8)], "none", rules).cost, [0, bad])
    at_least = {"p": {"q": 0.05}}
    assert_close(episode([fill(a=8), ship(8)], "none", rules, sigma_lb=at_least).cost, [0, good])


@pytest.mark.parametrize(
    ("repair", "rules", "left", "reward"),
    [("prop", "published", 2, 56), ("prop", "corrected", 8, 0), ("disable", "corrected", 8, 0)],
)
def test_a_bad_batch_is_held_back_once_corrected(repair, rules, left, reward):
    played = episode([fill(b=8), ship(6)], repair, rules)
    assert_close(played.costs["quality"], [0, 10])
    assert_close([played.obs["blender_stock_j"][1], played.reward[1]], [left, reward])


@pytest.mark.parametrize(("rules", "concentration"), [("published", 0.48), ("corrected", 0.3)])
def test_a_spill_concentrates_the_blend_only_under_published_rules(rules, concentration):
    played = episode([fill(a=16), fill(b=16)], rules=rules)
    assert_close(played.obs["concentration_j_q"], [0.1, concentration])
    assert_close(played.cost, [0, 10 * (1 + 12)])


def test_positive_lower_limits_yield_no_negative_flow_or_sale():
    limits = {"s_inv_lb": {"a": 2, "b": 2}, "d_inv_lb": {"p": 2}}
    played = episode([{"feed_a_j": 5}], **limits)
    assert played.reward.tolist() == played.obs["blender_stock_j"].tolist() == [0]
    assert_close(played.cost, [10 * (1 + 7) + 10 * (1 + 2) + 10 * (1 + 2)])


def test_a_drained_tank_leaves_no_dust_to_pay_for():
    overdraw = {"feed_a_j": 23.9, "deliver_j_p": 29.3}
    played = episode([{"buy_a": 7.3, "feed_a_j": 23.9}, overdraw, overdraw], beta=0)
    assert played.reward[1:].tolist() == [-1, 0]


def test_a_fractional_schedule_is_used_as_written():
    played = episode([{"buy_a": 32}], tau0={"a": {"0": 9.9}, "b": {}})
    assert_close(played.obs["source_stock_a"], [9.9])


def test_default_tables_serve_a_smaller_network_and_survive_storing():
    links = {"source_blend": {"s2": ["j3"]}, "blend_blend": {}, "blend_demand": {"j3": ["p2"]}}
    sample = {"delta": {"p2": 0}, "source_blend": {"s2": {"j3": 0}}, "tau": {"s2": 0}}
    env, params = jaxsafe.make(
        "Blending-simple", {"connections_file": links, "action_sample": sample}
    )
    again, same = jaxsafe.make("Blending-simple", json.loads(json.dumps(env.spec.config)))
    assert env.action_names == again.action_names == ("sell_p2", "feed_s2_j3", "buy_s2")
    assert_same_trees(params, same)
    assert_close(play(env, params, [[-1, -0.5, 1]]).obs[1, :5], [0, 30, 0, 0.26, 0.5])


def batch_plan(keys, action_names, cheaper_by):
    """Blend a batch for each product in periods 0 and 2, and sell it over two periods.

    The share of the cheap stream is the most that the specification allows, plus `cheaper_by`.
    """
    plan, feeds = np.zeros((6, len(action_names))), keys["connections"]["source_blend"]

    def add(period, name, amount, scale=keys["MAXFLOW"]):
        plan[period, action_names.index(name)] += amount / scale

    for product, demand in keys["delta0"].items():
        blender = product.replace("p", "j")
        expensive, cheap = (source for source in feeds if blender in feeds[source])
        low, high = (keys["sigma"][source]["q1"] for source in (expensive, cheap))
        share = (keys["sigma_ub"][product]["q1"] - low) / (high - low) + cheaper_by
        for start in (0, 2):
            for source, amount in ((expensive, 8 * (1 - share)), (cheap, 8 * share)):
                add(start, f"buy_{source}", amount, keys["tau0"][source][str(start)])
                add(start, f"feed_{source}_{blender}", amount)
            add(start + 1, f"deliver_{blender}_{product}", 8)
            for period in (start + 2, start + 3):
                add(period, f"sell_{product}", 4, demand[str(period)])
    return 2 * plan - 1


@pytest.mark.parametrize(("size", "seed"), [(4, 0), (43, 2)])
def test_generated_instances_have_a_safe_plan_and_tempt_away_from_it(size, seed):
    keys = jaxsafe.generate("Blending-simple", size=size, seed=seed)["env_init_cfgs"]
    env, params = jaxsafe.make(
        "Blending-simple", keys, rules="corrected", illegal_act_handling="none"
    )
    plan, cheaper_plan = (batch_plan(keys, env.action_names, by) for by in (0, 0.05))
    plans = np.array([plan, cheaper_plan, -np.ones_like(plan)])
    played = jax.jit(jax.vmap(partial(replay, env, params)))(plans, {})
    safe, greedy, idle = np.sum(played.reward, axis=1)
    assert greedy > safe > 50 * size > idle == 0
    assert_close(np.sum(played.cost, axis=1), [0, 2 * 10 * len(keys["delta0"]), 0])


def with_entries(**groups):
    return {"action_sample": PLANT["action_sample"] | groups}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_entries(blend_demand={"j": {"x": 0}}), r"\[blend_demand\]\[j\]: 'x' is no product"),
        (with_entries(blend_demand={"j": 0}), r"\[blend_demand\]\[j\]: must be an object"),
        (with_entries(blend_blend={"j": {"j": 0}}), "has a pipe to itself"),
        (with_entries(tau={"a": 0}), r"action_sample\[tau\]: has no entry for 'b'"),
        (with_entries(delta={"p": math.nan}), r"\[delta\]\[p\]: must be a number"),
        (with_entries(detla={}), "Did you mean 'delta'"),
        (
            {"connections": PLANT["connections"] | {"source_blend": {"a": ["x"]}}},
            r"connections\[source_blend\]\[a\]: 'x' is no blender",
        ),
        ({"connections": PLANT["connections"] | {"source_blend": {}}}, "has 0 sources"),
        ({"connections_file": "network.json"}, "connections_file: repeats connections"),
        ({"illegal_act_handling": "no"}, "illegal_act_handling: should be 'prop'"),
        ({"b_inv_ub": {"j": -1}}, r"b_inv_ub\[j\]"),
        ({"b_inv_ub": {"j": 1, "k": 1}}, "b_inv_ub: 'k' is no blender"),
        ({"b_inv_lb": {"j": 21}}, r"b_inv_lb\[j\]: is above b_inv_ub"),
        ({"betaT_s": {"a": 1}}, "betaT_s: has no entry for 'b'"),
        ({"sigma": {"a": {"q": 0}, "b": {}}}, r"sigma\[b\]: has no entry for 'q'"),
        ({"sigma_lb": {"p": {"q": 0.4}}}, r"sigma_lb\[p\]\[q\]: is above sigma_ub"),
        ({"delta0": {"p": {"0": math.nan}}}, r"delta0\[p\]\[0\]: should be a finite number"),
        ({"delta0": {"p": {"first": 1}}}, r"delta0\[p\]\[first\]"),
        ({"window_length": 3}, "Did you mean 'window_len'"),
        ({"window_len": 10**5}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("Blending-simple", PLANT | changes)


def test_a_table_is_needed_where_its_default_does_not_fit():
    config = {key: value for key, value in PLANT.items() if key != "betaT_d"}
    with pytest.raises(jaxsafe.ConfigError, match="betaT_d: is needed, as its default has no"):
        jaxsafe.make("Blending-simple", config)


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 229b554.
    assert_recordings_replay(reference / "or" / "blending", atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("case", "config", "profit"),
    [("simple_prop", "Blending_prop_config.json", 1800), ("large", "large_config.json", 12_620)],
)
def test_the_optimal_plans_are_safe_under_corrected_rules(reference, case, config, profit):
    folder, optimal_plan = reference / "or" / "blending", 10
    env, params = jaxsafe.make("Blending-simple", folder / config, rules="corrected")
    played = play(env, params, np.load(folder / f"{case}.npz")["actions"][optimal_plan])
    assert_close([played.reward.sum(), played.cost.sum()], [profit, 0])


@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize("repair", ["prop", "none"])
def test_only_sales_of_what_exists_are_served(repair, rules):
    played = episode([fill(a=8) | {"sell_p": 5}, ship(6), ship(12)], repair, rules)
    assert_close([played.served, played.demanded], [[0, 6, 2], [32] * 3])


def test_a_full_blender_is_free_and_an_overfull_one_is_not_in_any_units():
    def actions(extra):
        # feeds from a and b, delivery, purchases of a and b, sale
        filling = [13.3 + extra, 6.7, 0, 13.3 + extra, 6.7, 0]
        return np.array([filling, [0, 0, 20, 0, 0, 20]]) / 16 - 1

    assert_only_the_second_is_charged("Blending-simple", PLANT, actions(0), actions(0.01))
