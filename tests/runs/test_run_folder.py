"""Run folders, written and read from Python."""

import csv
import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same_trees
from toys import Dial, made

import jaxsafe
from jaxsafe.evaluation.reevaluation import evaluate_subject
from jaxsafe.evaluation.subject import load_run_subject
from jaxsafe.reports.plots import plot_progress
from jaxsafe.storage.manifest import describe_environment

TINY = {"steps": 200, "num_envs": 4, "hidden": [4], "progress": False}


@pytest.fixture(scope="module")
def task():
    env, params = jaxsafe.make("UC-v0", T=6, scale_action=False)
    return env, params.replace(C_LS=7.5)


@pytest.fixture(scope="module")
def trained(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "première course"
    return jaxsafe.train(*task, seeds=2, seed=5, cost_limit=3, out=folder, **TINY), folder


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "copy")


def test_a_moved_folder_stands_alone(trained, copy):
    assert (
        evaluate_subject(load_run_subject(copy))["seeds"]
        == json.loads((copy / "summary.json").read_text())["seeds"]
    )
    assert_same_trees(jaxsafe.load_policy(copy, seed=6), trained[0].policy(6))
    stored = json.loads((copy / "run.json").read_text())
    assert (stored["format_version"], stored["id"], stored["rules"]) == (1, "UC-v0", "corrected")
    assert (stored["instance"]["T"], stored["changed_params"]) == (6, {".C_LS": 7.5})
    assert [path.name for path in trained[1].parent.iterdir()] == [trained[1].name]


def test_a_loaded_policy_is_deterministic_and_stays_in_the_action_space(task, copy):
    env, params = task
    policy = jaxsafe.load_policy(copy)
    obs = 1e4 * jax.random.normal(KEY, (50, len(env.observation_names)))
    actions = jax.vmap(policy)(jax.random.split(KEY, 50), obs)
    assert env.action_space(params).contains(actions)
    assert_close(policy(KEY, policy.init(KEY), obs[7])[0], actions[7])
    summary = json.loads((copy / "summary.json").read_text())["seeds"][0]
    assert_close(jaxsafe.evaluate(env, params, policy, KEY).returns[0], summary["return"])
    with pytest.raises(jaxsafe.InputError, match=r"Its seeds are \[5, 6\]"):
        jaxsafe.load_policy(copy, seed=0)


def test_progress_has_a_row_for_each_seed_and_update(copy):
    with (copy / "progress.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    # 200 steps are rounded up to 9 updates of 4 lanes and 6 steps.
    expected = [(str(seed), str(24 * update)) for seed in (5, 6) for update in range(1, 10)]
    assert [(row["seed"], row["steps"]) for row in rows] == expected
    assert {(row["episodes"], float(row["length"])) for row in rows} == {("4", 6)}


def test_the_plot_draws_each_seed_and_the_limit(trained):
    run = trained[0]
    returns, costs = plot_progress(run).axes
    assert_close(returns.lines[0].get_ydata(), run.progress["return"][0])
    assert_close(costs.lines[2].get_ydata(), run.progress["cost"][1])
    assert list(costs.lines[-1].get_ydata()) == [3, 3]


def test_a_run_is_replaced_only_when_asked_and_other_folders_never(task, copy, tmp_path):
    with pytest.raises(jaxsafe.InputError, match="already holds a run"):
        jaxsafe.train(*task, out=copy)
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "run.json").write_text('{"tool": "another"}')
    for precious in (tmp_path, copy / "run.json"):
        with pytest.raises(jaxsafe.InputError, match="is no run folder"):
            jaxsafe.train(*task, out=precious, overwrite=True)


def test_damage_is_named(copy):
    for path in (copy / "checkpoints").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(jaxsafe.InputError, match="missing or damaged"):
        jaxsafe.load_policy(copy)
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(jaxsafe.InputError, match="format_version is 99"):
        jaxsafe.load_policy(copy)
    with pytest.raises(jaxsafe.InputError, match=r"it has no run\.json"):
        jaxsafe.load_policy(copy.parent)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: [], "it is empty"),
        (lambda lines: lines[:1], "it has a header and no rows"),
        (lambda lines: lines[1:], "it has no column 'seed'"),
        (lambda lines: [*lines[:-1], "6,216"], r"row 18 has 2 cells for \d+ columns"),
        (lambda lines: lines[:-1], "17 rows cannot be as many for each of 2 seeds"),
        (lambda lines: lines[:9], "it ends at step 96 of 216"),
        (lambda lines: [*lines[:-1], lines[-1][1:]], "'seed' needs a whole number"),
        (lambda lines: [*lines[:-1], "x" + lines[-1]], "could not convert string to float: 'x6'"),
    ],
)
def test_a_spoilt_progress_is_one_message(copy, command, spoil, cause):
    path = copy / "progress.csv"
    path.write_text("\n".join(spoil(path.read_text().splitlines())))
    status, _, message = command("report", copy)
    assert status == 2
    assert re.fullmatch(rf"Error: {re.escape(str(path))}: cannot be read .*{cause}.*\n", message)
    assert not (copy / "report").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seeds": [1, 2]}, r"seeds\[0\]: should be"),
        ({"seeds": [{}, {}]}, r"seeds\[0\]\[return\]: is missing"),
        ({"seconds": "long"}, "seconds: should be a valid number"),
        ({"optimum": {"bound": 1}}, "optimum: episodes: is missing"),
    ],
)
def test_a_spoilt_summary_is_named(copy, change, cause):
    path = copy / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(jaxsafe.InputError, match=rf"summary\.json:\s+{cause}"):
        jaxsafe.load_run(copy)


def test_infinite_figures_survive_the_manifest(trained):
    env, params = jaxsafe.make("SupplyChain-v0")
    params = params.replace(inv_capacity=params.inv_capacity.at[2].set(np.inf))
    fields = json.loads(json.dumps(describe_environment(env, params), allow_nan=False))
    assert_same_trees(trained[0].manifest.model_copy(update=fields).rebuild()[1], params)


@pytest.mark.usefixtures("clean_registry")
@pytest.mark.parametrize("value", [Path("data"), np.ones(2), np.inf, {1: 2}])
def test_a_keyword_that_json_cannot_hold_is_named_and_not_guessed(trained, value):
    jaxsafe.register("Dial-v0", lambda odd, plain: Dial())
    fields = describe_environment(*jaxsafe.make("Dial-v0", odd=value, plain=(1, 2)))
    assert json.loads(json.dumps(fields))["instance"] == {"plain": [1, 2]}
    with pytest.raises(jaxsafe.InputError, match="with a value for odd"):
        trained[0].manifest.model_copy(update=fields).rebuild()


def test_an_environment_made_in_code_is_never_silently_swapped(task, trained, tmp_path):
    name = "=$cost_{1"
    env, params = made(Dial)
    env = jaxsafe.with_cost(env, name, lambda state, action, *_: action[0])
    run = jaxsafe.train(env, params, cost_limit={name: 1}, out=tmp_path, **TINY)
    assert_same_trees(jaxsafe.load_policy(tmp_path), run.policy())
    assert f",cost/{name}," in (tmp_path / "progress.csv").read_text()
    with pytest.raises(jaxsafe.InputError, match="which a run folder cannot hold"):
        evaluate_subject(load_run_subject(tmp_path))
    wrapped = describe_environment(jaxsafe.with_cost(task[0], "x", abs), task[1])
    with pytest.raises(jaxsafe.InputError, match=r"through with_cost\(x\)"):
        trained[0].manifest.model_copy(update=wrapped).rebuild()


def test_a_stored_folder_of_format_1_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")
    stored = json.loads((folder / "summary.json").read_text())["seeds"]
    for now, then in zip(
        evaluate_subject(load_run_subject(folder), solves=1)["seeds"], stored, strict=True
    ):
        assert_close([now["return"], now["cost"]], [then["return"], then["cost"]], rtol=1e-3)
