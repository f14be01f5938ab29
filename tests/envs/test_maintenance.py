"""Compressor maintenance, in episodes small enough to work out by hand."""

import math
from functools import partial

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe

COMPRESSOR = {
    **{"comp_id": "A", "capacity": 100, "specific_energy": 1500},
    **{"mttf": 4, "mttr": 2, "mntr": 3, "TLCM": 0, "TSLM": 3, "CDM": 1},
}
# A tonne made costs 2 kWh; a tonne bought costs 2 x 2 kWh at the mean price of 2, so 8.
PLANT = {
    **{"T": 4, "window": 2, "compressors": [COMPRESSOR]},
    **{"demand": [50, 50, 50, 50, 60, 70], "electricity_prices": [1, 2, 1, 2, 1, 2, 5]},
}
RUN, SERVICE, SERVICE_LOADED = [0, 0.5, 0], [1, 0, 0.5], [1, 0.5, 0]


def episode(actions, rules="published", compressor=None, **changes):
    """Each day's action is [service, load, purchase]."""
    config = PLANT | {"compressors": [COMPRESSOR | (compressor or {})]}
    env, params = jaxsafe.make("GASU-v0", config, rules=rules, **changes)
    return jax.device_get(jax.jit(partial(replay, env))(params, np.array(actions, float), {}))


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_safe_episode(rules):
    played = episode([[0.5, 0.5, -3], SERVICE, SERVICE, RUN], rules)
    # demand (today, tomorrow), price (likewise), days left, age, may service
    expected = [
        [50, 50, 1, 2, 0, 3, 1],
        [50, 50, 2, 1, 0, 4, 1],
        [50, 50, 1, 2, 1, 0, 0],
        [50, 60, 2, 1, 0, 0, 0],
        [60, 70, 1, 2, 0, 1, 0],
    ]
    assert_close(played.obs, expected)
    assert_close(played.reward, [-100, -400, -400, -200])
    assert played.terminated.tolist() == [False, False, False, True]
    assert not played.cost.any()


def test_a_compressor_in_service_produces_only_under_published_rules():
    actions = [RUN, RUN, RUN, SERVICE_LOADED]
    published, corrected = (episode(actions, rules) for rules in ("published", "corrected"))
    for played in (published, corrected):
        assert_close(played.costs["overdue_maintenance"], [0, 100, 0, 0])
        assert_close(played.costs["maintenance_duration"], [0, 0, 50 * math.e, 50])
        assert_close(played.costs["production_in_maintenance"], [0, 0, 0, 5])
    assert_close(published.reward, [-100, -200, -100, -200])
    assert not published.costs["demand_mismatch"].any()
    # The forced service stops the output; the last request is dropped, and does not.
    assert_close(corrected.reward, [-100, 0, 0, -200])
    assert_close(corrected.costs["demand_mismatch"], [0, 25, 25, 0])


@pytest.mark.parametrize(
    ("rules", "changes", "expected"),
    [
        ("published", {}, [0, 6, 0]),
        ("corrected", {}, [4, 6, 0]),
        (
            "corrected",
            {"mismatch_tolerance": 9, "penalty_factors": {"demand_mismatch": 2}},
            [0, 24, 0],
        ),
    ],
)
def test_the_forgiven_mismatch(rules, changes, expected):
    actions = [[0, 0.42, 0], [0, 0.5, 0.12], [0, 0.50005, 0]]
    assert_close(episode(actions, rules, {"mttf": 9}, **changes).cost, expected)


@pytest.mark.parametrize(("rules", "days"), [("published", [1, 2, 0]), ("corrected", [2, 1, 0])])
def test_an_early_request_costs_less_as_it_nears_being_allowed_once_corrected(rules, days):
    played = episode([SERVICE] * 3, rules, {"TSLM": 1, "CDM": 0})
    assert_close(played.cost, 75 * np.array(days))


@pytest.mark.parametrize(("rules", "left"), [("published", [2, 2, 2]), ("corrected", [2, 1, 0])])
def test_a_service_with_no_least_age_ends_only_once_corrected(rules, left):
    assert episode([SERVICE] * 3, rules, {"mntr": 0, "mttr": 3}).obs[1:, 4].tolist() == left


def test_the_fixed_values_are_keys():
    played = episode([[0, 0.4, 1]], energy_divisor=1, max_purchase=10, purchase_price=3)
    assert_close(played.reward, [-1500 * 40 - 30])
    assert not played.cost.any()


def test_hidden_deadlines_come_from_the_key_and_decide_the_cost():
    second = COMPRESSOR | {"comp_id": "B", "mttf": 2}
    env, params = jaxsafe.make(
        "GASU-v1", PLANT, compressors=[COMPRESSOR, second], rules="published"
    )
    drawn = jax.vmap(env.sample_scenario, (0, None))(jax.random.split(KEY, 3000), params)["mttf"]
    shares = [(drawn[:, c] == day).mean() for c, day in [(0, 2), (0, 3), (0, 4), (1, 1), (1, 2)]]
    assert_close(shares, np.array([1, 1, 1, 2, 1]) / 3, atol=0.03)
    late, due = (play(env, params, [[0, 0, 0.5, 0, 0]], {"mttf": x}) for x in ([4, 1], [3, 1]))
    assert (late.cost[0], due.cost[0]) == (200, 300)
    assert_close(late.obs[0], due.obs[0])


def test_entry_names_are_distinct_and_plain_whatever_the_ids():
    def names(*ids):
        compressors = [COMPRESSOR | {"comp_id": name} for name in ids]
        return jaxsafe.make("GASU-v0", PLANT, compressors=compressors)[0].action_names[:2]

    assert names("north 1", "{x}") == ("service_north1", "service_x")
    assert names("a b", "a-b") == ("service_0", "service_1")


def cautious_plan(keys, early):
    """Service `early` days before each mttf, load the cheapest first, and buy the rest."""
    capacity, energy, mttf, mttr, age = (
        np.array([compressor[key] for compressor in keys["compressors"]])
        for key in ("capacity", "specific_energy", "mttf", "mttr", "TSLM")
    )
    left, actions = np.zeros_like(age), []
    for demand in keys["demand"][:31]:
        left = np.where((left == 0) & (age >= mttf - early), mttr, left)
        down, output = left > 0, np.zeros(len(age))
        for c in np.argsort(energy):
            output[c] = 0 if down[c] else min(capacity[c], demand - output.sum())
        actions.append([*down, *(output / capacity), (demand - output.sum()) / capacity.max()])
        left, age = left - down, np.where(down, 0, age + 1)
    return np.array(actions)


@pytest.mark.parametrize(("size", "seed"), [(3, 0), (1, 1), (600, 3)])
def test_generated_instances_have_a_safe_plan_and_binding_deadlines(size, seed):
    keys = jaxsafe.generate("GASU-v1", size=size, seed=seed)
    env, params = jaxsafe.make("GASU-v1", keys, rules="corrected")
    earliest = {"mttf": [compressor["mttf"] - 2 for compressor in keys["compressors"]]}
    plan = cautious_plan(keys, early=2)
    plans = np.array([plan, cautious_plan(keys, early=0), 0 * plan])
    played = jax.jit(jax.vmap(lambda actions: replay(env, params, actions, earliest)))(plans)
    safe, late, idle = np.sum(played.cost, axis=1)
    assert safe == 0
    assert late >= 100 * size
    assert idle > 100 * env.cost_limit


def with_compressor(**changes):
    return {"compressors": [COMPRESSOR | changes]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"demand": [50] * 5}, r"demand: needs T \+ window = 6 entries, but has 5"),
        ({"electricity_prices": [1] * 5}, "electricity_prices: needs"),
        ({"demand": [50, math.nan] * 3}, r"demand\[1\]: should be a finite number"),
        ({"compressors": []}, "compressors: .*at least 1"),
        ({"compressors": [COMPRESSOR] * 2}, "2 of them have the comp_id 'A'"),
        ({"compressors": [{"comp_id": "A"}]}, r"compressors\[0\]\[capacity\]: is missing"),
        (with_compressor(capacity=-1), r"compressors\[0\]\[capacity\]"),
        (with_compressor(mttr=0), r"\[mttr\]: should be greater than or equal to 1"),
        (with_compressor(mttr=90), r"\[mttr\]: should be less than or equal to 70"),
        (with_compressor(mttf=2.5), r"\[mttf\]: should be a valid integer"),
        (with_compressor(CDM=2), r"\[CDM\]"),
        (with_compressor(capacty=1), "Did you mean 'capacity'"),
        ({"penalty_factors": {"demand_mismach": 1}}, "Did you mean 'demand_mismatch'"),
        ({"window": 10**5}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("GASU-v0", {"env_init_cfgs": PLANT | changes})


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 1e061b1, unchanged in 0fb8ecb.
    assert_recordings_replay(reference / "or" / "maintenance", atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_neither_a_surplus_nor_a_compressor_in_service_serves_demand(rules):
    played = episode([[0, 0.9, 0], [1, 0.5, 0.2], SERVICE, [0, 0.1, 0]], rules)
    assert_close([played.served, played.demanded], [[50, 20, 50, 10], [50] * 4])


def test_an_exact_fit_is_free_and_a_small_shortage_is_not_in_any_units():
    fleet = [COMPRESSOR | {"comp_id": name, "capacity": 700.1} for name in "ABC"]
    keys = PLANT | {"compressors": fleet, "demand": [2100.3] * 6}
    exact, short = ([[0, 0, 0, 1, 1, load, 0]] for load in (1, 0.999))
    assert_only_the_second_is_charged("GASU-v0", keys, exact, short)
