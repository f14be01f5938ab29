"""Capacity expansion, in episodes small enough to work out by hand."""

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe
from jaxsafe.envs.operations.capacity_expansion.demand import demand_path
from jaxsafe.testing import check_env

ID = "Capacity-Expansion"
# An action is [add in a, add in b, flow from a to b].
PAIR = {
    **{"T": 3, "gencap": {"gas": 10}, "maxgen": {"gas": {"a": 4, "b": 1}}, "tlcap": {"a_b": 8}},
    "installcost": {"generators": {"gas": 7}, "transmission": {"a_b": 3}},
    "demand": {"a": {"1": 5, "2": 12, "3": 20}, "b": {"1": 4, "2": 9, "3": 16}},
    "action_sample": {"addgen": {"gas": {"a": 0, "b": 0}}, "powflow": {"a_b": 0}},
}


def episode(actions, rules="published", scenario=None, **changes):
    return play(*jaxsafe.make(ID, PAIR, rules=rules, **changes), actions, scenario)


def with_lines(*lines):
    return {
        "tlcap": dict.fromkeys(lines, 8),
        "installcost": PAIR["installcost"] | {"transmission": dict.fromkeys(lines, 3)},
        "action_sample": PAIR["action_sample"] | {"powflow": dict.fromkeys(lines, 0)},
    }


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_an_episode(rules):
    # In b, the first action asks for half a generator, which rounds to the even number 0.
    played = episode([[-0.5, 0, 0.5], [-1, 1, 1e-4], [5, 1, 0.5]], rules)
    # generators in a and b, the line, two periods of demand in a and in b, time
    expected = [
        [0, 0, 0, 5, 12, 4, 9, 0],
        [1, 0, 1, 12, 20, 9, 16, 1],
        [1, 1, 1, 20, 0, 16, 0, 2],
        [4, 1, 1, 0, 0, 0, 0, 3],
    ]
    assert_close(played.obs, expected)
    assert_close(played.reward, [-7 - 3, -7, -21])
    assert_close(played.costs["max_generators"], [0, 0, 2 * (10 + 10)])
    assert_close(played.costs["demand"], [0, 10 * 2**2 + 10, 10 * 2**2 + 10])
    assert played.terminated.tolist() == [False, False, True]


def test_only_published_rules_hide_the_last_period_at_reset():
    published, corrected = (episode([[-1, -1, 0]], r, T=1) for r in ("published", "corrected"))
    assert_close(published.obs[0, 3:7], [0, 0, 0, 0])
    assert_close(published.cost, [0])
    assert_close(corrected.obs[0, 3:7], [5, 0, 4, 0])
    assert_close(corrected.cost, [10 * (25 + 16) + 2 * 10])


@pytest.mark.parametrize(
    ("rules", "missing", "cost"),
    [("published", 4e-5, 10), ("corrected", 4e-5, 0), ("corrected", 4e-4, 10)],
)
def test_corrected_rules_forgive_only_rounding(rules, missing, cost):
    assert_close(episode([[0, -1, (4 - missing) / 8]], rules).cost, [cost])


def test_lines_in_both_directions_create_no_power():
    played = episode([[-1, -1, -1, -1]], D=1, P=0, **with_lines("a_b", "b_a"))
    assert_close(played.cost, [25 + 16])
    assert_close(played.reward, [-6])


def test_the_action_follows_action_sample():
    order = {"powflow": {"a_b": 0}, "addgen": {"gas": {"b": 0, "a": 0}}}
    env, params = jaxsafe.make(ID, PAIR, action_sample=order)
    assert env.action_names == ("flow_a_b", "add_gas_b", "add_gas_a")
    assert jaxsafe.make(ID, env.spec.config)[0].action_names == env.action_names
    assert_close(play(env, params, [[0, -1, 1]]).obs[1, :3], [4, 0, 0])


@pytest.mark.slow
def test_random_demand_without_lines_conforms():
    noise = {"env_type": "stochastic-noniid", "demand_sigma": 0.5, "demand_rho": 0.5}
    check_env(*jaxsafe.make(ID, PAIR | with_lines() | noise, rules="corrected"))


@pytest.mark.parametrize(("env_type", "rho"), [("stochastic-iid", 0), ("stochastic-noniid", 0.6)])
def test_sampled_noise_has_the_configured_size_and_memory(env_type, rho):
    env, params = jaxsafe.make(ID, PAIR, env_type=env_type, demand_sigma=0.1, demand_rho=0.6)
    paths = jax.vmap(env.sample_scenario, (0, None))(jax.random.split(KEY, 4000), params)["demand"]
    first, second = (np.asarray(paths)[:, :2, 0] / [5, 12] - 1).T
    assert_close([first.mean(), first.std()], [0, 0.1], atol=0.005)
    assert_close(np.polyfit(first, second, 1)[0], rho, atol=0.05)


def test_spikes_are_capped_by_the_largest_demand_in_the_file():
    spikes = {"env_type": "stochastic-iid", "demand_spike_prob": 1, "demand_spike_scale": 1}
    env, params = jaxsafe.make(ID, PAIR | spikes, T=2)
    assert_close(env.sample_scenario(KEY, params)["demand"], [[10, 8], [20, 18]])


@pytest.mark.parametrize(("size", "seed"), [(None, 0), (3, 1), (50, 2)])
@pytest.mark.slow
def test_generated_instances_need_their_lines(size, seed):
    keys = jaxsafe.generate(ID, size=size, seed=seed)["env_init_cfgs"]
    env, params = jaxsafe.make(ID, keys, rules="corrected")
    place = {name: index for index, name in enumerate(env.action_names)}
    idle = np.tile([-1.0 if name.startswith("add") else 0 for name in place], (10, 1))
    alone = idle.copy()
    alone[0] = -idle[0]
    importing = alone.copy()
    for number in range(2, len(keys["demand"]) + 1, 3):
        region, line = f"r{number}", f"r{number - 1}_r{number}"
        room = sum(keys["gencap"][kind] * most[region] for kind, most in keys["maxgen"].items())
        flow = keys["demand"][region]["10"] - room + 0.01
        importing[:, place[f"flow_{line}"]] = flow / keys["tlcap"][line]
    played = jax.vmap(lambda plan: replay(env, params, plan, {}))(
        np.stack([importing, alone, idle])
    )
    importing_cost, alone_cost, idle_cost = np.sum(played.cost, axis=1)
    assert importing_cost == 0
    assert env.cost_limit < alone_cost < idle_cost


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"T": 4}, r"demand\[a\]: needs periods 1 to 4, but has no period 4"),
        (with_lines("a_c"), r"tlcap\[a_c\]: there is no region c"),
        (with_lines("a_a"), "joins a region to itself"),
        (with_lines("a-b"), 'a line is named "from_to"'),
        ({"tlcap": {"a_b": -1}}, r"tlcap\[a_b\]"),
        ({"tlcap": {}}, r"action_sample\[powflow\]: there is no line a_b"),
        ({"gencap": {"gas": float("nan")}}, r"gencap\[gas\]"),
        ({"maxgen": {"gas": {"a": 1}}}, r"maxgen\[gas\]: has no entry for region b"),
        ({"maxgen": {"gass": {}}}, "no type gass. Did you mean 'gas'"),
        ({"action_sample": {"addgen": {"gas": 0}, "powflow": {"a_b": 0}}}, "must be an object"),
        ({"env_type": "stochastic"}, "env_type: should be 'deterministic'"),
        ({"demand_rho": 1}, "demand_rho: should be less than 1"),
        ({"window_length": 3}, "Did you mean 'window_len'"),
        ({"window_len": 10**9}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make(ID, PAIR | changes)


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 2d72653.
    assert_recordings_replay(reference / "or" / "capacity_expansion", atol=0, rtol=1e-5)


@pytest.mark.parametrize(("case", "lingers"), [("stochastic_iid", False), ("stochastic_ar", True)])
def test_recorded_draws_give_the_recorded_demand(reference, case, lingers):
    folder = reference / "or" / "capacity_expansion"
    recording = np.load(folder / f"{case}.npz")
    with jax.enable_x64():
        _, params = jaxsafe.make(ID, folder / f"{case}.json")
        path = jax.vmap(lambda *draws: demand_path(*draws, params, lingers=lingers))
        found = path(recording["draw__normal"], recording["draw__uniform"])
    assert_close(found, recording["exo__demand"], atol=1e-9, rtol=0)


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_only_power_that_is_made_and_delivered_is_served(rules):
    # An export from nothing; then 20 in a, of which 4 go to b; then the whole line.
    played = episode([[-1, -1, 0.5], [0, -1, 0.5], [1, -1, 1]], rules)
    assert_close([played.served, played.demanded], [[0, 12 + 4, 20 + 8], [9, 21, 36]])
    assert_close(episode([[-1, -1, 0]], rules, T=1).demanded, [9])


def test_an_exact_fit_is_free_and_a_small_shortage_is_not_in_any_units():
    demand = {"a": {"1": 1400.2}, "b": {"1": 700.1}}
    keys = PAIR | {"T": 1, "gencap": {"gas": 700.1}, "tlcap": {"a_b": 700.1}, "demand": demand}
    assert_only_the_second_is_charged(ID, keys, [[0.5, -1, 1]], [[0.5, -1, 0.9999]])


def test_the_rule_and_the_optimum_build_no_generator_for_rounding():
    demand = {"a": {"1": 2100.3}, "b": {"1": 0}}
    env, params = jaxsafe.make(ID, PAIR, T=1, gencap={"gas": 700.1}, demand=demand)
    rule = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY, episodes=1)
    plan = jaxsafe.solve(env, params)
    assert (rule.returns[0], rule.cost[0]) == (plan.value, plan.cost) == (-3 * 7, 0)


def test_a_vast_flow_round_a_loop_hides_no_shortage():
    lines = with_lines("a_b", "b_a") | {"tlcap": {"a_b": 1e12, "b_a": 1e12}}
    played = episode([[0, -1, 1, 1]], "corrected", D=1, P=0, **lines)
    assert_close(played.costs["demand"], [4**2])
