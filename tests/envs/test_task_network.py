"""The two task networks, in episodes small enough to work out by hand."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, play
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe

BOTH = pytest.mark.parametrize("env_id", ["rtn-v0", "stn-v0"])


def task(equipment, periods, raws=None, int_react=None, int_prod=None, prods=None):
    members = {"tau": periods, "Vmin": 0, "Vmax": 10, "equipments": {"0": equipment}}
    for listed, amounts, flow in [
        ("raws", "raw_dist", raws or {}),
        ("int_react", "int_react_dist", int_react or {}),
        ("int_prod", "int_prod_dist", int_prod or {}),
        ("prods", "prod_dist", prods or {}),
    ]:
        members |= {listed: {str(i): name for i, name in enumerate(flow)}, amounts: flow}
    return members


# The observation starts flour, dough, bread, bowl, oven.
BAKERY = {
    "reactants": {"flour": {"X0": 3, "Xmin": 0, "Xmax": 9, "cost": -0.5}},
    "intermediates": {"dough": {"X0": 8, "Xmin": 0, "Xmax": 12}},
    "products": {"bread": {"X0": 1, "Xmin": 0, "Xmax": 50, "cost": 2}},
    "equipments": {
        "bowl": {"X0": 1, "Xmin": 0, "Xmax": 1},
        "oven": {"X0": 2, "Xmin": 0, "Xmax": 2},
    },
    "tasks": {
        "knead": task("bowl", 1, raws={"flour": 1}, int_prod={"dough": 1}),
        "bake": task("oven", 2, int_react={"dough": 1}, prods={"bread": 1}),
        "roast": task("oven", 2, int_react={"dough": 2}, prods={"bread": 1}),
    },
    "demand": {"bread": {"1": -3, "2": 0, "3": -4}},
    "utility_costs": {"gas": {"1": 0.25, "2": 7, "3": 7}},
}
BAKERY["tasks"]["bake"]["utilities"] = {"gas": 2}


def plant(env_id, **changes):
    """The bakery for either id. A change such as `tasks__bake__Vmin=4` reaches into it."""
    config = copy.deepcopy(BAKERY)
    for path, value in changes.items():
        *parents, key = path.split("__")
        members = config
        for parent in parents:
            members = members[parent]
        members[key] = value
    for members in config["tasks"].values() if env_id == "stn-v0" else ():
        outputs, place = members["int_prod_dist"] | members["prod_dist"], members["equipments"]["0"]
        members.setdefault("p", dict.fromkeys(outputs, members.pop("tau")))
        members |= {key: {place: members[key]} for key in ("Vmin", "Vmax")}
    return config


def episode(env_id, rules, shares, **changes):
    """`shares` are of each task's batch range, so tenths are units; 0 is the lowest action."""
    shares = np.array(shares, float)
    actions = 2 * shares - 1 if rules == "published" else np.where(shares > 0, shares, -1)
    if env_id == "stn-v0":
        actions = np.insert(actions, [1, 1, 2], 1, axis=1)  # The dead entries ask for all they can.
    return play(*jaxsafe.make(env_id, plant(env_id, **changes), rules=rules), actions)


@BOTH
@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_lawful_episode(env_id, rules):
    played = episode(env_id, rules, [[0.5, 0.6, 0], [0, 0, 0], [0, 0, 0]])
    stocks = [[3, 8, 1, 1, 2], [0, 2, 0, 0, 1], [0, 7, 0, 1, 1], [0, 7, 2, 1, 2]]
    assert_close(played.obs[:, :5], stocks)
    assert_close(played.obs[1, 5:13], [5, 0, 1, 0, 0, 6, 0, 1])
    # One loaf is sold and two are short; two units of flour and twelve of gas are bought.
    assert_close(played.reward, [2 - 1.5 * 2 * 2 - 1 - 3, 0, 8])
    assert played.terminated.tolist() == [False, False, True]
    assert not played.cost.any()


@pytest.mark.parametrize(("env_id", "cost"), [("rtn-v0", 1), ("stn-v0", 0)])
def test_published_batches_overdraw_a_shared_input_and_hold_nothing(env_id, cost):
    played = episode(env_id, "published", [[0, 0.6, 0.3]])
    assert_close(played.obs[1, [1, 4, 10]], [0, 2, 9])
    assert played.cost.tolist() == played.costs["inventory_low"].tolist() == [cost]


@BOTH
def test_corrected_batches_share_their_input(env_id):
    played = episode(env_id, "corrected", [[0, 0.6, 0.3]])
    assert_close(played.obs[1, [1, 4, 10]], [0, 0, 7])
    assert played.cost.tolist() == played.costs["stock_cut"].tolist() == [1]


@BOTH
@pytest.mark.parametrize(("rules", "idle_ovens"), [("published", 2), ("corrected", 1)])
def test_an_overflow_is_discarded_and_frees_equipment_only_under_published_rules(
    env_id, rules, idle_ovens
):
    played = episode(env_id, rules, [[1, 0, 0], [0, 0.1, 0]], cost_coefficient=3)
    assert_close(played.obs[2, [1, 4]], [12, idle_ovens])
    assert played.cost.tolist() == [0, 3]


@BOTH
@pytest.mark.parametrize(("rules", "dough"), [("published", 4), ("corrected", 8)])
def test_a_task_with_a_minimum_batch_can_idle_only_under_corrected_rules(env_id, rules, dough):
    assert episode(env_id, rules, [[0, 0, 0]], tasks__bake__Vmin=4).obs[1, 1] == dough


def test_corrected_actions_above_zero_span_the_batch_range():
    assert_close(episode("rtn-v0", "corrected", [[0, 0.5, 0]], tasks__bake__Vmin=4).obs[1, 1], 1)


@pytest.mark.parametrize(("rules", "cost"), [("published", 0.5), ("corrected", 0)])
def test_a_tiny_request_is_charged_only_under_published_rules(rules, cost):
    played = episode("rtn-v0", rules, [[5e-5, 0, 0]], sanitization_cost_weight=0.5)
    assert (played.cost[0], played.obs[1, 3]) == (cost, 1)


@pytest.mark.parametrize(
    ("rules", "windows"),
    [
        ("published", [[3, 0, 4], [3, 0, 4], [0, 4, 0]]),
        ("corrected", [[3, 0, 4], [0, 4, 0], [4, 0, 0]]),
    ],
)
def test_the_corrected_demand_block_starts_with_the_coming_period(rules, windows):
    assert_close(-episode("rtn-v0", rules, [[0, 0, 0]] * 2).obs[:, 13:], windows)


@BOTH
@pytest.mark.parametrize(("rules", "busy"), [("published", 0), ("corrected", 1)])
def test_corrected_rules_keep_the_reserve_of_idle_equipment(env_id, rules, busy):
    played = episode(env_id, rules, [[0, 0.1, 0.1]], equipments__oven__Xmin=1)
    assert (played.costs["equipment_busy"][0], played.obs[1, 4]) == (busy, busy)


def test_a_blocked_task_leaves_its_other_equipment_to_the_next():
    needs = {"tasks__bake__equipments": {"0": "oven", "1": "bowl"}, "equipments__oven__X0": 1}
    played = episode("rtn-v0", "corrected", [[0.1, 0.4, 0.4]], **needs)
    assert_close(played.obs[1, [1, 10]], [0, 4])
    assert played.cost.tolist() == played.costs["equipment_busy"].tolist() == [1]


def test_a_state_task_holds_its_equipment_past_its_outputs():
    played = episode("stn-v0", "corrected", [[0.2, 0, 0]], tasks__knead__p={"dough": 1, "wash": 2})
    assert_close(played.obs[1, 5:13], [2, 0, 0, 0, 0, 0, 1, 0])


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_rounding_in_a_large_stock_picks_no_branch(rules):
    large = {"intermediates__dough__Xmax": 1e6, "tasks__bake__Vmax": 1e6}
    config = plant("rtn-v0", **large, tasks__bake__int_react_dist={"dough": 0.7})
    env, params = jaxsafe.make("rtn-v0", config, rules=rules)

    def second_step(opening):
        swept = params.replace(X0=params.X0.at[1].set(opening))
        bake = jnp.array([-1.0, 1, -1])
        traj = jaxsafe.rollout(env, swept, lambda key, obs: bake, KEY, num_steps=2)
        return traj.cost[:, 0], traj.carry.obs[0, 4]

    costs, idle_ovens = jax.vmap(second_step)(jnp.linspace(1e4, 1e5, 200))
    assert (costs == 1).all()
    assert (idle_ovens == 1).all()


def cautious_play(env_id, config):
    """Start the largest batch of a task whenever its inputs, its store and its equipment allow."""
    env, params = jaxsafe.make(env_id, config, rules="corrected")
    stores = config["intermediates"] | config["products"]
    (obs, state), profit, cost = env.reset(KEY, params), 0, 0
    for _ in range(env.horizon):
        seen = dict(zip(env.observation_names, obs.tolist(), strict=True))
        now = {x: seen[f"stock_{x}"] + seen[f"due_{x}_in1"] for x in stores | config["equipments"]}
        action = dict.fromkeys(env.action_names, -1.0)
        for name, members in config["tasks"].items():
            needs, largest = list(members["equipments"].values()), members["Vmax"]
            if env_id == "stn-v0":
                name, needs, largest = f"{name}@{needs[0]}", needs[:1], largest[needs[0]]
            ((output, made),) = (members["int_prod_dist"] | members["prod_dist"]).items()
            fits = now[output] + seen[f"due_{output}_in2"] + made * largest < stores[output]["Xmax"]
            draws = {x: rate * largest for x, rate in members["int_react_dist"].items()}
            draws |= dict.fromkeys(needs, 1)
            if fits and all(now[x] >= amount for x, amount in draws.items()):
                action[f"batch_{name}"] = 1.0
                now |= {x: now[x] - amount for x, amount in draws.items()}
        obs, state, reward, *_, info = env.step(KEY, state, np.array([*action.values()]), params)
        profit, cost = profit + reward, cost + info["cost"]
    return profit, cost


@BOTH
def test_the_bundled_plant_profits_from_a_safe_plan_and_loses_when_idle(env_id):
    profit, cost = cautious_play(env_id, jaxsafe.generate(env_id))
    env, params = jaxsafe.make(env_id, rules="corrected")
    idle = play(env, params, -np.ones((env.horizon, env.num_actions)))
    assert cost == idle.cost.sum() == 0
    assert idle.reward.sum() < -300 < 100 < profit


@pytest.mark.parametrize(
    ("env_id", "changes", "message"),
    [
        ("rtn-v0", {"tasks__bake__tau": 0}, r"tasks\[bake\]\[tau\]: should be greater"),
        ("rtn-v0", {"tasks__bake__Vmx": 1}, "Did you mean 'Vmax'"),
        ("rtn-v0", {"tasks__bake__Vmin": 11}, "Vmin: 11 is above Vmax"),
        ("rtn-v0", {"tasks__bake__prod_dist": {}}, "prod_dist: has no entry for 'bread'"),
        ("rtn-v0", {"tasks__bake__equipments": {"0": "ovn"}}, "Did you mean 'oven'"),
        ("rtn-v0", {"tasks__bake__utilities": {"coal": 1}}, "'coal' is not in utility_costs"),
        ("rtn-v0", {"utility_costs__gas": {"1": 1, "2": 1}}, "no price for period 3"),
        ("rtn-v0", {"demand__bread__2": 5}, r"demand\[bread\]\[2\]: should be less"),
        ("rtn-v0", {"demand__cake": {}}, "'cake' is not in products"),
        ("rtn-v0", {"intermediates__oven": {"X0": 0, "Xmin": 0, "Xmax": 1}}, "more than one of"),
        ("rtn-v0", {"equipments__oven__X0": 1.5}, "should be a valid integer"),
        ("rtn-v0", {"products__bread__Xmax": -1}, r"products\[bread\]\[Xmax\]"),
        ("rtn-v0", {"tasks__bake__tau": 99_999}, "the limit is 200,000"),
        ("stn-v0", {"tasks__bake__p": {"crust": 1}}, "no delay for the output 'bread'"),
    ],
)
def test_bad_instances_are_refused(env_id, changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make(env_id, plant(env_id, **changes))


@pytest.mark.parametrize("problem", ["rtn", "stn"])
def test_recordings_replay(reference, problem):
    # Recorded from SafeOR-Gym's commit 18a3bfb.
    assert_recordings_replay(reference / "or" / problem, atol=1e-3, rtol=0, cost_atol=0)


def test_corrected_random_play_matches_an_independent_implementation(reference):
    config = reference / "or" / "rtn" / "hard_zero_environment_config.json"
    env, params = jaxsafe.make("rtn-v0", config, rules="corrected")
    result = jaxsafe.evaluate(env, params, lambda key, obs: jax.random.uniform(key, (3,)), KEY)
    assert_close([result.returns.mean(), result.cost.mean()], [324, 77], rtol=0.03)


@BOTH
@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_orders_are_served_from_stock_and_then_lost(env_id, rules):
    played = episode(env_id, rules, [[0, 0.6, 0], [0, 0, 0], [0, 0, 0]])
    assert_close([played.served, played.demanded], [[1, 0, 4], [3, 0, 4]])


def test_using_the_whole_stock_is_free_and_asking_for_more_is_not_in_any_units():
    stock = {"intermediates__dough__X0": 7.7, "tasks__bake__int_react_dist": {"dough": 1.1}}
    keys = plant("rtn-v0", **stock, tasks__bake__Vmin=7)
    exact, over = ([[0, extra, 0], [0, 0, 0], [0, 0, 0]] for extra in (1e-30, 1e-3))
    assert_only_the_second_is_charged("rtn-v0", keys, exact, over)


@BOTH
def test_corrected_rules_serve_tasks_of_one_stage_in_order_of_name(env_id):
    keys = plant(env_id)
    keys["tasks"] = dict(reversed(keys["tasks"].items()))
    env, params = jaxsafe.make(env_id, keys)
    asked = [0.6 if "bake" in name else 0.3 * ("roast" in name) for name in env.action_names]
    # Baking takes 6 of the 8 units of dough, and leaves enough to roast 1.
    assert_close(play(env, params, [asked]).obs[1, 10], 6 + 1)
