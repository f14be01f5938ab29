"""Scenarios in the commands, run folders, grids and adapters."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import KEY, OPERATIONS

import jaxsafe
from jaxsafe.evaluation import cache, optima
from jaxsafe.solver.mpc import Controller

BRIEF = ("--steps", "512", "--set", "num_envs=8")


def write_load(path, level=60, skipped=0):
    hours = (datetime(2021, 3, 1) + timedelta(hours=n) for n in range(skipped, skipped + 4 * 168))
    rows = (f"{x:%d.%m.%Y %H:%M};{level + x.day + x.hour},5" for x in hours)
    Path(path).write_text("\n".join(["Zeit;Last (MW)", *rows]))


@pytest.mark.heavy
def test_a_run_on_a_file_stands_alone_and_is_judged_beside_its_rivals(command, monkeypatch):
    write_load("load.csv")
    Path("short.json").write_text(json.dumps(jaxsafe.make("UC-v0", T=4)[0].spec.config))
    days = ("--scenarios", "load.csv", "--column", "demand=Last (MW)", "--scale", "demand=5")
    train = ("train", "UC-v0", "--config", "short.json", *days, *BRIEF, "--out", "run")
    status, out, _ = command(*train, "--solves", "2")
    assert status == 0
    assert out.index("solved episodes of test") < out.index("solved episodes of stress")
    assert "In load.csv, demand is 'Last (MW)' times 5. Different windows: 14 for train" in out
    for player in ("policy", "heuristic", "MPC", "optimum with hindsight"):
        assert out.count(f"\n{player}  ") == 2
    summary = jaxsafe.load_run("run").summary
    assert (summary["scenarios"], summary["split"]) == ("load.csv", "test")
    for part in (summary, summary["stress"]):
        best, policy = part["optimum"], part["seeds"][0]["on_solved"]
        assert best["episodes"] == policy["episodes"] == 2
        assert best["rule"]["cost"] == best["mpc"]["cost"] == 0
        assert max(best["rule"]["return"], best["mpc"]["return"]) <= best["bound"]
        assert 0 < policy["seconds_per_decision"] < best["mpc"]["seconds_per_decision"]
    assert summary["stress"]["optimum"]["bound"] < summary["optimum"]["bound"]

    write_load("earlier.csv", skipped=-336)
    refusal = command("evaluate", "run", "--scenarios", "earlier.csv", *days[2:])[2]
    assert "168 hours of its test and stress weeks are ones that this run trained on" in refusal
    write_load("load.csv", level=61)
    assert "its scenarios is load.csv as it was then" in command(*train, "--resume")[2]
    Path("load.csv").unlink()
    cache.RECENT.clear()
    with monkeypatch.context() as patch:
        patch.setattr(optima, "solve", None)
        patch.setattr(Controller, "_decide", None)
        again = json.loads(command("evaluate", "run", "--solves", "2", "--json")[1])
    for part, stored in ((again, summary), (again["stress"], summary["stress"])):
        assert part["seeds"][0]["return"] == stored["seeds"][0]["return"]
        assert part["optimum"]["mpc"] == stored["optimum"]["mpc"]

    alone = ("evaluate", "run", "--split", "stress", "--solves", "0", "--json")
    stress = json.loads(command(*alone, "--out", "other")[1])
    assert stress["seeds"][0]["return"] == summary["stress"]["seeds"][0]["return"]
    assert "Name another --out" in command(*alone, "--out", "run")[2]
    assert "results for another" in command("evaluate", "run", "--out", "other")[2]
    assert command("report", "run")[1].count("MPC  ") == 2
    assert "; stress; cost limit" in Path("run/report/report.md").read_text()


@pytest.mark.heavy
def test_the_rivals_play_even_where_no_plan_is_safe(command):
    plant = jaxsafe.make("GASU-v0", T=3)[0].spec.config | {"demand": [5_000] * 40}
    Path("plant.json").write_text(json.dumps(plant))
    days = ("--config", "plant.json", "--scenarios", "synthetic", "--split", "test")
    out = command("evaluate", "GASU-v0", "--policy", "heuristic", *days, "--solves", "2")[1]
    assert "No plan has zero cost" in out
    assert "\nMPC  " in out
    assert "In 6 of its decisions it found no such plan" in out


@pytest.mark.slow
@pytest.mark.usefixtures("clean_registry")
def test_a_factorys_scenarios_are_named_stored_and_kept_apart(command):
    jaxsafe.register("Mine-v0", lambda scenarios: jaxsafe.make("UC-v0", scenarios=scenarios))
    write_load("load.csv")
    days = ("--scenarios", "load.csv", "--column", "demand=Last (MW)", "--scale", "demand=5")
    assert command("train", "Mine-v0", *days, *BRIEF, "--solves", "0", "--out", "run")[0] == 0
    Path("load.csv").unlink()
    again = ("evaluate", "run", "--solves", "0", "--out", "results")
    assert json.loads(command(*again, "--json")[1])["scenarios"] == "load.csv"
    assert "results for another split" in command(*again, "--split", "train")[2]
    assert "; stress; cost limit" in command("report", "run")[1]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_every_id_trains_and_is_judged(env_id, command):
    train = ("train", env_id, "--scenarios", "synthetic", *BRIEF, "--solves", "1", "--json")
    summary = json.loads(command(*train)[1])
    assert summary["optimum"]["mpc"]["zero_cost_rate"] == 1
    assert summary["stress"]["seeds"][0]["return"] != summary["seeds"][0]["return"]


@pytest.mark.slow
def test_a_policy_of_the_fixed_day_meets_new_days_in_every_command(command):
    assert command("train", "Battery-v0", *BRIEF, "--solves", "0", "--out", "run")[0] == 0
    for name, *options in (
        ("evaluate", "--solves", "1"),
        ("audit", "--episodes", "8", "--detector", "none"),
        ("detect", "--detector", "gaussian"),
    ):
        days = ("--scenarios", "synthetic", "--out", name, "--json")
        report = json.loads(command(name, "run", *days, *options)[1])
        assert (report["scenarios"], report["split"]) == ("synthetic", "test")
    for name in ("render", "record"):
        assert command(name, "run", "--scenarios", "synthetic", "--split", "stress")[0] == 0
    days = ("--scenarios", "synthetic", "--solves", "1", "--json")
    report = json.loads(command("evaluate", "Battery-v0", "--policy", "mpc", *days)[1])
    assert report["seeds"][0]["return"] == pytest.approx(report["optimum"]["mpc"]["return"])


@pytest.mark.slow
def test_a_grid_keeps_tasks_with_other_scenarios_apart(command):
    Path("plans").mkdir()
    write_load("plans/load.csv")
    Path("plans/grid.toml").write_text("""
        algos = ["ppo-lag"]
        steps = 512
        solves = 0
        scenarios = "synthetic"
        settings = {num_envs = 8}
        [[envs]]
        id = "UC-v0"
        [[envs]]
        id = "UC-v0"
        scenarios = {file = "load.csv", columns = {demand = "Last (MW)"}, scale = {demand = "peak"}}
    """)
    cells = json.loads(command("grid", "plans/grid.toml", "--json")[1])["cells"]
    assert [(cell["cell"], cell["status"]) for cell in cells] == [
        ("UC-v0-corrected-synthetic/ppo-lag", "trained"),
        ("UC-v0-corrected-load/ppo-lag", "trained"),
    ]
    assert len(json.loads(command("report", "runs/grid", "--json")[1])["tasks"]) == 4


@pytest.mark.slow
def test_a_detector_learns_on_train_so_days_of_stress_raise_false_alarms():
    env, params = jaxsafe.make("Battery-v0", scenarios="synthetic")
    policy, options = (
        jaxsafe.rule_based_policy(env, params),
        {"kinds": ["noise"], "progress": False},
    )
    test, stress = (
        jaxsafe.detect(
            env, jaxsafe.with_split(params, x), policy, KEY, detectors="linear", **options
        )
        for x in ("test", "stress")
    )
    assert test.report["false_alarm_rate"]["linear"] < 0.1
    assert stress.report["false_alarm_rate"]["linear"] > 0.5
    assert stress.report["nominal_control"]["linear"]["matched_auroc"] == pytest.approx(
        0.5, abs=0.06
    )


def test_training_refuses_the_days_that_it_is_judged_on():
    with pytest.raises(jaxsafe.InputError, match="must never have seen"):
        jaxsafe.train(*jaxsafe.make("UC-v0", scenarios="synthetic", split="test"))


@pytest.mark.heavy
def test_gymnasium_draws_and_replays_scenarios():
    env = gymnasium.make("jaxsafe/GASU-v0", scenarios="synthetic", split="test")
    first, again, other = (env.reset(seed=seed)[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert first[0] != other[0]
    scenario = env.jax_env.sample_scenario(KEY, env.params)
    assert env.reset(options={"scenario": scenario})[0][0] == scenario["demand"][0]
    obs = env.step(env.action_space.sample())[0]
    assert obs[0] == scenario["demand"][1]
    assert obs in env.observation_space
