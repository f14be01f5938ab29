"""Corrected rules are the default, and what was begun under other rules goes on under them."""

import json
import shutil
from pathlib import Path

import pytest
from toys import Dial

import jaxsafe
from jaxsafe.experiments import grids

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
    manifest = json.loads((OLD / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | changes))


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
