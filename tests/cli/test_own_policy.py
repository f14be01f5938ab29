"""ID --policy, in every command that judges a policy."""

import json
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsafe
from jaxsafe import cli

pytestmark = pytest.mark.usefixtures("clean_registry")
EXAMPLES = Path(__file__).parents[2] / "examples"
MINE = """
import numpy as np
import jaxsafe
from jaxsafe import detection

print("loading")
pole = lambda: jaxsafe.make("CartPole-v1", max_steps_in_episode=12)
jaxsafe.register("Pole-v0", pole, overwrite=True)

def act(obs):
    print("acting")
    return obs[:, 2] + 0.5 * obs[:, 3] > 0

def host(env, params):
    return jaxsafe.host_policy(act)

def twin(env, params):
    return lambda key, obs: (obs[2] + 0.5 * obs[3] > 0).astype(int)

def unwrapped(env, params):
    return act

def traced(env, params):
    return lambda key, obs: np.sign(np.asarray(obs)[2])

def bare(key, obs):
    return 0

def broken(env, params):
    return jaxsafe.host_policy(lambda obs: {}["weights"])

def nothing(env, params):
    pass

class Size:
    def fit(self, x):
        pass

    def score(self, x):
        return abs(x).max(axis=1)
"""


@pytest.fixture(autouse=True)
def _mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)


@pytest.mark.heavy
def test_a_host_policy_in_every_command_equals_its_jax_twin(command, as_json):
    def both(*arguments):
        """The folders differ, as does each result's name of its policy."""
        return [
            as_json(arguments[0], "Pole-v0", "--policy", f"mine.py:{n}", "--out", n, *arguments[1:])
            for n in ("host", "twin")
        ]

    host, twin = both("evaluate", "--episodes", 8)
    assert (host["seeds"], host["policy"]) == (twin["seeds"], "mine.py:host")
    assert host["seeds"][0]["return"] == 12
    (stored,) = Path("host").glob("evaluation*.json")
    assert json.loads(stored.read_text()) == host

    few = ("--anomaly", "calibration", "--strengths", "-3.0", "--episodes", 8, "--onset", 1)
    host, twin = both("audit", *few, "--detector", "mine.py:Size", "--fallback", "random")
    assert host["cells"] == twin["cells"]
    assert {cell["sensor"]: cell["detection_rate"] for cell in host["cells"]}["theta_dot"] == 1
    assert {cell["culprit_rate"] for cell in host["cells"]} == {None}
    assert "mine.py:host on Pole-v0" in Path("host", host["files"][1]).read_text(encoding="utf-8")

    before = {path: path.read_bytes() for path in Path("host").iterdir()}
    status, _, err = command(
        "evaluate", "Pole-v0", "--policy", "random", "--import", "mine.py", "--out", "host"
    )
    assert (status, "holds results for another policy" in err) == (2, True)
    assert {path: path.read_bytes() for path in Path("host").iterdir()} == before


@pytest.mark.slow
def test_record_detect_and_render(command, as_json):
    def run(name, policy, *more):
        return as_json(name, "Pole-v0", "--policy", f"mine.py:{policy}", *more)

    files = [run("record", n, "--onset", 3, "--out", f"{n}.npz")["file"] for n in ("host", "twin")]
    jax.tree.map(np.testing.assert_array_equal, *(jaxsafe.load_dataset(x).arrays for x in files))
    detectors = ("--detector", "mine.py:Size", "--detector", "linear", "--set", "Size.half_life=2")
    found = run(
        "detect", "host", *detectors, "--anomaly", "noise", "--spreads", 20, "--out", "found"
    )
    assert found["matched_auroc"]["Size"]["noise"] > 0.9
    assert (list(found["unsaved"]), len(found["files"])) == (["Size"], 2)
    Path("other.py").write_text(MINE.replace("abs(x).max", "-abs(x).max"))
    pair = ["--detector", "mine.py:Size", "--detector", "other.py:Size"]
    pair += ["--set", "Size-2.half_life=0", "--set", "Size-3.half_life=0"]
    both = run("detect", "host", *pair, "--out", "found")
    first, second = (aurocs["noise"] for aurocs in both["matched_auroc"].values())
    assert first + second == pytest.approx(1)
    shown = run("render", "host")
    assert (shown["steps"], Path(shown["file"]).parts[0]) == (12, "runs")
    assert Path(shown["file"]).read_bytes().startswith(b"GIF")
    assert not Path("runs").samefile(Path(shown["file"]).parent)


def test_a_project_of_several_files(capfd):
    files = {
        "a/task.py": "import jaxsafe, toys; jaxsafe.register('Walk-v0', toys.Walk)",
        "a/policy.py": "import os, task, weights\ndef make(env, params):\n"
        "    os.system('echo from a child'); return weights.policy(env, params)",
        "a/weights.py": "from jaxsafe import random_policy as policy",
        "b/policy.py": "from weights import policy as make",
        "b/weights.py": "def policy(env, params):\n    return 1 / 0",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    mine = "Walk-v0", "--import", "a/task.py", "--policy", "a/policy.py:make", "--json"
    with pytest.raises(SystemExit, match="0"):
        cli.main(["evaluate", *mine, "--episodes", "2"])
    out, err = capfd.readouterr()
    assert (json.loads(out)["id"], "from a child" in err) == ("Walk-v0", True)
    for arguments, message in [
        (["audit", *mine[:1], *mine[3:], "--fallback", "b/policy.py:make"], "Rename one of them"),
        (["evaluate", "Walk-v0", "--policy", "b/policy.py:make"], 'weights.py", line 2'),
    ]:
        Path("a/task.py").write_text("")
        with pytest.raises(SystemExit, match="2"):
            cli.main(arguments)
        assert message in capfd.readouterr().err


def test_the_heuristic_on_an_instance_of_ones_own(command, as_json):
    config = Path(__file__).parents[2] / "configs" / "chain.json"
    task = jaxsafe.make("SupplyChain-v0", config, rules="published")
    arguments = "evaluate", "SupplyChain-v0", "--policy", "heuristic", "--solves", 0
    report = as_json(*arguments, "--config", config, "--rules", "published", "--out", "results")
    expected = jaxsafe.evaluate(*task, jaxsafe.rule_based_policy(*task), jax.random.key(5))
    error = 5 * float(expected.returns.std()) / 16
    assert report["seeds"][0]["return"] == pytest.approx(
        float(expected.returns.mean()), 1e-6, error
    )
    assert (report["instance_name"], report["rules"]) == ("chain.json", "published")
    assert "another instance" in command(*arguments, "--rules", "published", "--out", "results")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CartPole-v1", "name a policy"),
        ("CartPole-v1 --policy mine.py", "mine.py:make_policy"),
        ("CartPole-v1 --policy absent.py:f", "no such file"),
        ("CartPole-v1 --policy mine.py:hots", "Did you mean 'host'"),
        ("CartPole-v1 --policy mine.py:bare", "(env, params)"),
        ("CartPole-v1 --policy mine.py:nothing", "not NoneType"),
        ("CartPole-v1 --policy mine.py:unwrapped", "host_policy(fn)"),
        ("CartPole-v1 --policy mine.py:traced", "host_policy(fn)"),
        ("CartPole-v1 --policy mine.py:broken", "KeyError: 'weights'"),
        ("CartPole-v1 --policy heuristic", "heuristic"),
        ("CartPole-v1 --policy random --out mine.py", "name a folder"),
        ("CartPole-v1 --policy typo.py:f", "line 1"),
        ("CartPole-v1 --policy script.py:f", "__main__"),
        ("CartPole-v2 --policy random", "Did you mean"),
        (". --policy random", "goes with an id"),
        ("run --config mine.json", "its own --config"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(command, arguments, message):
    Path("typo.py").write_text("def f(:")
    Path("script.py").write_text("raise SystemExit(0)")
    before = set(Path().iterdir())
    status, out, err = command("evaluate", *arguments.split(), "--episodes", 2, "--json")
    assert (status, out, message in err, "Traceback" in err) == (2, "", True, False), err
    assert set(Path().iterdir()) == before


@pytest.mark.slow
def test_a_runs_policy_plays_another_instance_and_its_results_can_go_elsewhere(command, as_json):
    summary = as_json(
        "train", "UC-v0", "--steps", 64, "--set", "num_envs=4", "--solves", 0, "--out", "run"
    )
    before = set(Path("run").iterdir())
    for target in (["run", "--out", "a"], ["UC-v0", "--policy", "run", "--out", "b"]):
        assert as_json("evaluate", *target, "--solves", 0)["seeds"] == summary["seeds"]
    assert set(Path("run").iterdir()) == before
    assert "other observations" in command("evaluate", "ASU1", "--policy", "run")[2]
    assert "holds a run" in command("evaluate", "UC-v0", "--policy", "random", "--out", "run")[2]


@pytest.mark.slow
def test_the_example_finds_that_the_unread_sensor_does_not_matter():
    report = runpy.run_path(str(EXAMPLES / "own_policy.py"))["main"]().report
    assert report["nominal"]["return"] == 100
    assert report["sensors"]["theta"]["unsafe_cells"] > 0
    unread = [cell for cell in report["cells"] if cell["sensor"] == "theta_dot"]
    assert {cell["cost"] for cell in unread} == {report["nominal"]["cost"]}


@pytest.mark.slow
def test_the_manuals_stable_baselines_policy_is_trained_and_audited():
    pytest.importorskip("stable_baselines3")
    page = (EXAMPLES.parent / "docs" / "guides" / "policy.md").read_text(encoding="utf-8")
    exec(page.split("## Stable-Baselines3")[1].split("```py\n")[1].split("```")[0], names := {})
    assert names["audit"].report["nominal"]["return"] > 100  # Random play gets about 22.
    assert any(cell["harmful"] for cell in names["audit"].report["cells"])
