"""The gap to the optimum in results, and the cache of solves."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import KEY, assert_same_trees

import jaxsafe
from jaxsafe.core.evaluation import episode_scenarios
from jaxsafe.evaluation import cache, optima

CHAIN = Path(__file__).parents[2] / "configs/chain.json"


def test_the_scenarios_that_are_solved_are_those_that_are_played():
    env, params = jaxsafe.make("SupplyChain-v0", CHAIN)
    policy = jaxsafe.random_policy(env, params)
    scenarios = episode_scenarios(env, params, KEY, np.arange(3))
    assert_same_trees(
        jaxsafe.evaluate(env, params, policy, KEY, episodes=3),
        jaxsafe.evaluate(env, params, policy, KEY, scenarios=scenarios),
    )


def test_equal_scenarios_are_solved_once_and_a_damaged_file_anew(tmp_path, monkeypatch):
    calls = []

    def counted(env, params, scenario, **options):
        calls.append(tuple(scenario["mttf"].tolist()))
        return jaxsafe.solve(env, params, scenario, **options)

    monkeypatch.setattr(optima, "solve", counted)
    env, params = jaxsafe.make("GASU-v1", deadline_spread=1, T=12)
    first = optima.find_optima(env, params, KEY, 300, run_folder=tmp_path)
    assert len(calls) == len(set(calls)) == 8
    assert (first.summary["episodes"], first.summary["knows_future"]) == (300, True)
    unmet = params.penalty_demand_mismatch * params.demand[:12].sum()
    assert first.summary["idle"]["return"] == first.summary["rule"]["cost"] == 0
    assert first.summary["idle"]["cost"] >= 0.999 * unmet
    assert first.summary["rule"]["return"] < first.summary["bound"]
    cache.RECENT.clear()
    next((tmp_path / "optima").iterdir()).write_text('{"format_')
    assert optima.find_optima(env, params, KEY, 300, run_folder=tmp_path).summary == first.summary
    assert len(calls) == 9
    premium = params.replace(purchase_price=9)
    optima.find_optima(env, premium, KEY, 300, solves=1, run_folder=tmp_path)
    assert len(calls) == 10


def test_the_gap_is_taken_on_solved_episodes_and_only_within_the_limit():
    found = optima.Optima({"bound": -200.0, "idle": {"return": -600}}, np.array([0, 2]))
    assert list(found.compare([-210, 0, -230], True).values()) == [-220, 0.1, 0.05]
    assert list(found.compare([-10, 0, -10], False).values()) == [-10, None, None]


@pytest.mark.heavy
def test_solve_train_and_evaluate_commands(command, as_json, tmp_path):
    instance = ["SupplyChain-v0", "--config", CHAIN, "--rules", "corrected"]
    status, out, _ = command("solve", *instance, "--out", "plan.json")
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert status == 0
    assert f"Return  {plan['value']:,.2f} at cost 0" in out
    assert "knows the scenario of seed 0 in advance" in out
    assert np.shape(plan["actions"]) == (20, 3)
    assert command("solve", *instance, "--out", "plan.json")[0] == 2

    quick = ["--steps", 100, "--set", "num_envs=4", "--set", "hidden=[4]", "--solves", 2]
    summary = as_json("train", *instance, *quick, "--cost-limit", 0, "--out", "run")
    assert summary["optimum"]["episodes"] == len(list((tmp_path / "run/optima").iterdir())) == 2
    assert (summary["seeds"][0]["within_limit"], summary["seeds"][0]["gap"]) == (False, None)
    out = command("evaluate", "run", "--solves", 2)[1]
    assert "unsafe" in out
    assert f"on 2 of these episodes is {summary['optimum']['value']:,.1f}, proven" in out
    assert "knows each episode's future" in out


def test_an_instance_without_a_safe_plan(command, tmp_path):
    instance = jaxsafe.generate("Capacity-Expansion")
    instance["env_init_cfgs"]["gencap"] = {"large": 0.1, "small": 0.1}
    (tmp_path / "weak.json").write_text(json.dumps(instance))
    status, _, err = command("solve", "Capacity-Expansion", "--config", "weak.json")
    assert (status, err) == (
        1,
        "Error: No plan of this Capacity-Expansion instance has zero cost.\n",
    )
    found = optima.find_optima(*jaxsafe.make("Capacity-Expansion", instance), KEY, 4)
    assert found.summary["unavailable"] == "No plan has zero cost."
    assert found.compare(np.zeros(4), True) == {}
