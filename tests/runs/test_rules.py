"""Corrected rules are the default, and what was begun under other rules goes on under them."""

import json
import shutil
from pathlib import Path

import pytest
from toys import Dial

import jaxsafe
from jaxsafe.storage import manifest
from jaxsafe.training import grids
from jaxsafe.training import train as training

OLD = Path(__file__).with_name("format_1")


def test_make_and_the_commands_take_the_corrected_rules(as_json):
    assert jaxsafe.make("Battery-v0")[0].spec.rules == "corrected"
    assert as_json("describe", "Battery-v0")["rules"] == "corrected"


@pytest.mark.usefixtures("clean_registry")
def test_a_factory_needs_no_rules_and_passes_them_on_to_make():
    jaxsafe.register("dial", Dial)
    jaxsafe.register("grid", lambda **keywords: jaxsafe.make("UC-v0", **keywords))
    jaxsafe.register("paper", lambda: jaxsafe.make("UC-v0", rules="published"))
    for rules in (None, "published", "corrected"):
        assert not jaxsafe.make("dial", rules=rules)[0].spec.has_rules
        built, expected = (jaxsafe.make(name, rules=rules)[0] for name in ("grid", "UC-v0"))
        assert (built.spec.rules, built.cost_names) == (expected.spec.rules, expected.cost_names)
        assert jaxsafe.make("paper", rules=rules)[0].spec.rules == "published"
    assert jaxsafe.make("UC-v0")[0].spec.rules == "corrected"


def begun(folder, **changes):
    folder.mkdir(parents=True)
    stored = json.loads((OLD / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(stored | changes))


def test_a_grid_without_rules_keeps_those_of_its_runs(tmp_path):
    (path := tmp_path / "grid.toml").write_text(
        'envs = ["UC-v0", "UC-v1", {id = "ASU1", name = "air"}]\nalgos = ["ppo"]'
    )
    for name in ("UC-v0-published", "air"):
        begun(tmp_path / "runs" / name / "cpo", rules="published")
    cells = grids.cells_of(grids.read_grid(path), path, tmp_path / "runs")
    assert [(cell.name, cell.env.rules) for cell in cells] == [
        ("UC-v0-published/ppo", "published"),
        ("UC-v1-corrected/ppo", "corrected"),
        ("air/ppo", "published"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Battery-v0", "CartPole-v1"])
def test_a_run_resumes_under_the_rules_that_it_began_with(command, as_json, env_id):
    train = ["train", env_id, "--steps", 64, "--set", "num_envs=2", "--solves", 0, "--out", "run"]
    first = as_json(*train, "--rules", "published")
    Path("run/summary.json").unlink()
    shutil.rmtree("run/checkpoints")
    again = as_json(*train, "--resume")
    assert (again["rules"], again["seeds"]) == ("published", first["seeds"])
    status, _, err = command(*train, "--resume", "--rules", "corrected")
    assert ("--rules published" in err, status) == ((False, 0) if "Cart" in env_id else (True, 2))


def stored_as_version_1(env, params):
    learner = jaxsafe.make_learner(env, params)
    about = manifest.describe_environment(env, params)
    now = training.describe(learner, about, "ppo-lag", None, [0])
    return now.model_copy(update={"instance_version": 1}), now


def test_a_stored_policy_keeps_the_action_range_that_it_was_trained_with():
    instance = json.loads((OLD / "run.json").read_text())["instance"]
    then, now = stored_as_version_1(*jaxsafe.make("SupplyChain-v0", instance))
    assert then.reads_instance_as(now)
    unlimited = dict.fromkeys(instance["reordering_route_capacity"], 1e9)
    task = jaxsafe.make("SupplyChain-v0", instance, reordering_route_capacity=unlimited)
    then, now = stored_as_version_1(*task)
    assert then.rebuild()[1].reordering_route_capacity.min() == 1e9
    assert now.rebuild()[1].reordering_route_capacity.max() < 1e5
    with pytest.raises(jaxsafe.InputError, match="read this instance's unlimited ranges"):
        then.require_same(now, "run")


def test_a_stored_task_network_keeps_the_demand_that_it_was_trained_with():
    then, _ = stored_as_version_1(*jaxsafe.make("rtn-v0"))
    demand = {"product_1": {"May": -5, "June": -7}}
    then = then.model_copy(update={"instance": then.instance | {"demand": demand}})
    assert then.rebuild()[1].demand.tolist() == [[5, 0], [7, 0]]
