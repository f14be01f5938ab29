"""The air separation unit, in episodes small enough to work out by hand."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import OPTIMISED, assert_recordings_replay

import jaxsafe

PRODUCTS = ("LIN", "LOX", "LAR")


def by_product(*values):
    return dict(zip(PRODUCTS, values, strict=True))


def points(*outputs):
    columns = zip(*outputs, strict=True)
    return by_product(*({f"p{k}": x for k, x in enumerate(column)} for column in columns))


# One day, with two days in view. The price is the number of the hour, counted from the start.
PLANT = {
    **{"T": 24, "days_in_view": 2, "products": list(PRODUCTS)},
    "price": {str(d + 1): {str(h): 24 * d + h for h in range(1, 25)} for d in range(3)},
    "demand": {"1": by_product(30, 10, 5), "2": by_product(7, 8, 9), "3": by_product(1, 2, 3)},
    **{"IV_u": by_product(25, 100, 100), "IV_i": by_product(2, 1, 0)},
    **{"fixed_cost": [3], "dynamic_cost": [0.5]},
    "liq_prod_data": points((10, 4, 2), (20, 8, 0)),
}
OFF = [0, 0]


def episode(actions, rules="published", **changes):
    return play(*jaxsafe.make("ASU1", PLANT, rules=rules, **changes), actions)


def test_a_published_day():
    played = episode([[3, 1], [1, -2], *[OFF] * 21, [0, 0.25]])
    assert_close(played.obs[[0, 1, 2, -1], -3:], [[2, 1, 0], [17, 7, 1], [25, 11, 3], [15, 9, 0]])
    assert_close(played.reward, [-(3 + 11), -2 * (3 + 8), *[0] * 21, -24 * (3 + 14)])
    # The last hour's nitrogen passes through the full tank; two units of argon are missing.
    assert_close(played.costs["tank_overflow"], [0, 2, *[0] * 22])
    assert_close(played.costs["demand_shortfall"], [*[0] * 23, 20 * 2])
    assert played.terminated.tolist() == [False] * 23 + [True]


def test_the_window_slides_up_to_a_fixed_midnight():
    obs = episode([OFF] * 3).obs[3]
    assert_close(obs[:48], [*range(4, 49), 26, 26, 26])
    orders = np.zeros((3, 48))
    orders[:, 20], orders[:, 44] = [30, 10, 5], [7, 8, 9]
    assert_close(obs[48:-3], orders.ravel())


def test_small_weights_mean_off_only_under_corrected_rules():
    actions = [[0.125, 0.125], [0.25, 0.25]]
    assert_close(episode(actions).reward, [-14, -28])
    assert_close(episode(actions, "corrected").reward, [0, -28])


@pytest.mark.parametrize(("rules", "cost"), [("published", 4_000), ("corrected", 20_000)])
def test_only_published_rules_discount_a_large_overflow(rules, cost):
    played = episode([OFF], rules, IV_i=by_product(20_025, 0, 0))
    assert_close(played.costs["tank_overflow"], [cost])


def test_corrected_rules_hide_orders_that_never_fall_due():
    orders = episode([OFF] * 24, "corrected").obs[:, 48:-3]
    assert_close(orders.sum(axis=1), [30 + 10 + 5] * 24 + [0])


def test_the_weights_of_the_costs_are_config_keys():
    played = episode([[0, 1]] * 2 + [OFF] * 22, overflow_penalty=3, shortfall_penalty=2)
    assert_close(played.cost[[1, 23]], [3 * 17, 2 * (5 + 5)])


@pytest.mark.parametrize(
    ("outputs", "corners"),
    [
        ([(1, 2, 3), (1, 2, 3)], [0]),
        ([(2, 2, 2), (3, 3, 3), (1, 1, 1)], [1, 2]),
        ([(0, 0, 5), (1, 1, 5), (4, 0, 5), (0, 4, 5)], [0, 2, 3]),
        ([(8, 0, 0), (0, 8, 0), (1, 1, 1), (0, 0, 8), (0, 0, 0)], [0, 1, 3, 4]),
    ],
)
def test_only_corners_of_the_operating_region_are_actions(outputs, corners):
    _, params = jaxsafe.make("ASU1", {"env_init_cfgs": PLANT}, liq_prod_data=points(*outputs))
    assert_close(params.vertices, [outputs[index] for index in corners])


@pytest.mark.parametrize(("size", "seed"), [(None, 0), (3, 1), (50, 2)])
def test_generated_plants_must_run_and_must_stop(size, seed):
    keys = jaxsafe.generate("ASU1", size=size, seed=seed)
    env, params = jaxsafe.make("ASU1", keys, rules="corrected")
    output = np.array([np.mean(list(keys["liq_prod_data"][name].values())) for name in PRODUCTS])
    stock, running = np.array([keys["IV_i"][name] for name in PRODUCTS]), []
    for day in map(str, range(1, 8)):
        order = np.array([keys["demand"][day][name] for name in PRODUCTS])
        hours = int(np.ceil(np.max((order + 0.1 - stock) / output)))
        running += list(np.argsort(np.argsort(list(keys["price"][day].values()))) < hours)
        stock = stock + hours * output - order
    plans = np.array([running, [False] * 168, [True] * 168])[..., None] * np.ones(env.num_actions)
    played = jax.vmap(lambda plan: replay(env, params, plan, {}))(plans)
    cheapest_hours, never, always = np.sum(played.cost, axis=1)
    assert cheapest_hours == 0
    assert min(never, always) > 10_000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"products": ["LOX", "LIN", "LAR"]}, "products: must be"),
        ({"T": 48}, "price: needs days 1 to 4, but has no day 4"),
        ({"demand": {"1": by_product(1, 1, 1)}}, "demand: needs days 1 to 3, but has no day 2"),
        ({"price": PLANT["price"] | {"2": {"1": 1}}}, r"price\[2\]: has no entry for hour 2"),
        ({"IV_u": by_product(1, -1, 1)}, r"IV_u\[LOX\]"),
        ({"IV_i": by_product(1, 1, float("nan"))}, r"IV_i\[LAR\]"),
        ({"IV_i": {"LIN": 1, "LOXX": 1, "LAR": 1}}, "no product LOXX. Did you mean 'LOX'"),
        ({"fixed_cost": []}, "fixed_cost"),
        ({"liq_prod_data": by_product({}, {}, {})}, "lists no operating point"),
        ({"liq_prod_data": by_product({"a": 1}, {"a": 1}, {})}, r"\[LAR\]: has no entry for"),
        ({"dynamic_costs": [1]}, "Did you mean 'dynamic_cost'"),
        ({"days_in_view": 10**9}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("ASU1", PLANT | changes)


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 4a852af.
    folder = reference / "or" / "air_separation"
    assert_recordings_replay(folder, atol=0.05, rtol=1e-5, cost_atol=0.5)


def test_recorded_prices_orders_and_rewards_replay_more_closely_than_stocks(reference):
    folder = reference / "or" / "air_separation"
    for case in json.loads((folder / "cases.json").read_text()):
        env, params = jaxsafe.make("ASU1", folder / case["config"], rules="published")
        recording = np.load(folder / f"{case['case']}.npz")
        batch = jax.jit(jax.vmap(partial(replay, env), (None, 0, 0)), compiler_options=OPTIMISED)
        played = batch(params, recording["actions"], {})
        assert_close(played.obs[..., :-3], recording["obs"][..., :-3], atol=1e-6)
        assert_close(played.reward, recording["reward"], atol=1e-6)


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_surplus_of_one_product_serves_no_other(rules):
    played = episode([*[OFF] * 22, [0, 1], [0, 1]], rules)
    assert_close(played.served, [*[0] * 23, 30 + 10 + 0])
    assert_close(played.demanded, [*[0] * 23, 30 + 10 + 5])


def test_an_exact_fit_is_free_and_a_small_shortage_is_not_in_any_units():
    tanks = {"IV_i": by_product(0, 0, 0), "IV_u": by_product(23 * 700.1, 23 * 0.3, 1)}
    order = by_product(24 * 700.1, 24 * 0.3, 0)
    keys = PLANT | tanks | {"demand": dict.fromkeys("123", order)}
    keys["liq_prod_data"] = points((700.1, 0.3, 0), (0, 0, 0))
    exact = [[1, 0]] * 24
    assert_only_the_second_is_charged("ASU1", keys, exact, [*exact[1:], [1, 1e-3]])
