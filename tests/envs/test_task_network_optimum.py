"""The optimum and the rule of the task networks, on plants small enough to work out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, play, replay

import jaxsafe


def task(equipment, periods=1, sizes=(0, 10), **flows):
    members = {"tau": periods, "Vmin": sizes[0], "Vmax": sizes[1], "equipments": {"0": equipment}}
    for listed, amounts in [
        ("raws", "raw_dist"),
        ("int_react", "int_react_dist"),
        ("int_prod", "int_prod_dist"),
        ("prods", "prod_dist"),
    ]:
        flow = flows.get(listed, {})
        members |= {listed: {str(i): name for i, name in enumerate(flow)}, amounts: flow}
    return members


def bakery(tasks, demand, env_id="rtn-v0", rules="corrected", dough=0, ovens=(1, 0), shelf=50):
    """Flour costs 1 after the first 2 units, bread sells at 4, and a shortage costs nothing."""
    if env_id == "stn-v0":
        tasks = {name: dict(members) for name, members in tasks.items()}
        for members in tasks.values():
            members["p"] = {"bread": members.pop("tau")}
            members |= {key: {members["equipments"]["0"]: members[key]} for key in ("Vmin", "Vmax")}
    config = {
        "reactants": {"flour": {"X0": 2, "Xmin": 0, "Xmax": 9, "cost": -1}},
        "intermediates": {"dough": {"X0": dough, "Xmin": 0, "Xmax": 20}},
        "products": {"bread": {"X0": 0, "Xmin": 0, "Xmax": shelf, "cost": 4}},
        "equipments": {
            "bowl": {"X0": 1, "Xmin": 0, "Xmax": 1},
            "oven": {"X0": ovens[0], "Xmin": ovens[1], "Xmax": ovens[0]},
        },
        "tasks": tasks,
        "demand": {"bread": {str(t + 1): -amount for t, amount in enumerate(demand)}},
        "utility_costs": {},
        "shortage_factor": 0,
    }
    return jaxsafe.make(env_id, config, rules=rules)


def assert_optimum(env, params, expected):
    plan = jaxsafe.solve(env, params, progress=False)
    assert plan.cost == 0
    assert plan.bound >= expected - 1e-4
    assert_close([plan.value, plan.bound], [expected] * 2, atol=0.02, rtol=5e-4)


def bake(**changes):
    return {"bake": task("oven", raws={"flour": 1}, prods={"bread": 1}, **changes)}


LINE = {
    "knead": task("bowl", sizes=(8, 10), raws={"flour": 1}, int_prod={"dough": 1}),
    "bake": task("oven", 2, int_react={"dough": 1}, prods={"bread": 1}),
}


def test_a_minimum_batch_is_paid_for_and_changed_params_count():
    env, params = bakery(LINE, [0, 0, 9, 5])
    # Only the last order can be reached, and it takes a batch of 8.
    assert_optimum(env, params, 4 * 5 - (8 - 2))
    assert_optimum(env, params.replace(Vmin=jnp.zeros(2)), 4 * 5 - (5 - 2))
    assert_optimum(env, params.replace(Xmax=params.Xmax.at[2].set(3)), 4 * 3 - (8 - 2))


def test_a_task_that_cannot_idle_makes_a_published_plant_infeasible():
    with pytest.raises(jaxsafe.Infeasible):
        jaxsafe.solve(*bakery(bake(periods=2, sizes=(1, 10)), [0, 0, 5], rules="published"))


@pytest.mark.slow
@pytest.mark.parametrize(("rules", "loaves"), [("published", 30), ("corrected", 10)])
def test_reserved_equipment_can_be_borrowed_for_a_period_only_under_published_rules(rules, loaves):
    tasks = {name: bake()["bake"] for name in ("bake", "roast", "toast")}
    env, params = bakery(tasks, [0, 40], rules=rules, ovens=(3, 2))
    assert_optimum(env, params, 4 * loaves - (loaves - 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "rules", "loaves"),
    [("stn-v0", "published", 12), ("stn-v0", "corrected", 6), ("rtn-v0", "published", 6)],
)
def test_the_optimum_overdraws_where_that_is_free(env_id, rules, loaves):
    tasks = {x: task(x, int_react={"dough": 1}, prods={"bread": 1}) for x in ("bowl", "oven")}
    assert_optimum(*bakery(tasks, [0, 40], env_id, rules, dough=6), 4 * loaves)


SOURDOUGH = {
    "bake": task("oven", int_react={"dough": 1}, int_prod={"dough": 1}, prods={"bread": 1})
}


@pytest.mark.parametrize(("rules", "loaves"), [("published", 20), ("corrected", 6)])
def test_a_material_that_comes_back_must_be_on_hand_only_once_corrected(rules, loaves):
    assert_optimum(*bakery(SOURDOUGH, [0, 0, 40], rules=rules, dough=3), 4 * loaves)


def test_a_returned_material_with_no_delay_of_its_own_comes_back_with_the_equipment():
    env, params = bakery(SOURDOUGH, [0, 40], "stn-v0", dough=3)
    played = play(env, params, [[0, 1], [0, 0]])
    assert_close(played.obs[:, 1], [3, 0, 3])
    assert_close(played.reward, [0, 4 * 3])
    assert played.costs["stock_cut"].tolist() == [1, 0]


@pytest.mark.slow
def test_the_rule_makes_the_input_first_and_no_more_than_is_ordered():
    env, params = bakery(LINE, [0, 0, 0, 9, 0])
    result = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY, episodes=2)
    assert_close(result.returns, [4 * 9 - (9 - 2)] * 2, atol=0.02)
    assert not result.cost.any()


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["rtn", "stn"])
@pytest.mark.parametrize(("case", "expected"), [("easy", 59.7944), ("hard", 363.9402)])
def test_upstream_optima(reference, problem, case, expected):
    def make(name):
        config = reference / "or" / problem / f"{name}_environment_config.json"
        return jaxsafe.make(f"{problem}-v0", config, rules="published")

    assert_optimum(*make(f"{case}_zero"), expected)
    with pytest.raises(jaxsafe.Infeasible):
        jaxsafe.solve(*make(case))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["rtn-v0", "stn-v0"])
@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_no_safe_episode_on_a_grid_beats_the_optimum(env_id, rules):
    uses_dough = {"int_react": {"dough": 1}, "prods": {"bread": 1}}
    tasks = {
        "bake": task("oven", 2, (0, 4), **uses_dough),
        "fry": task("bowl", 2, (0, 4), **uses_dough),
    }
    env, params = bakery(tasks, [0, 0, 3, 8, 8], env_id, rules, dough=14, shelf=9)
    sizes = np.indices([5] * 6).reshape(6, -1).T.reshape(-1, 3, 2) / 4
    actions = np.full((len(sizes), 5, len(env.action_names)), -1.0)
    actions[:, :3, env.layout.live_entries] = sizes if rules == "corrected" else 2 * sizes - 1
    played = jax.jit(jax.vmap(lambda x: replay(env, params, x, {})))(actions)
    is_safe = played.cost.sum(axis=1) == 0
    assert_optimum(env, params, float(played.reward.sum(axis=1)[is_safe].max()))
