"""Grids, reports, and SafeOR-Gym's benchmark command."""

import csv
import json
from pathlib import Path

import pytest
from helpers import OPERATIONS
from matplotlib.colors import to_hex
from toys import Dial

import jaxsafe
from jaxsafe.evaluation import comparison
from jaxsafe.reports import report as reports
from jaxsafe.reports.plots import plot_comparison
from jaxsafe.training import grids

GRID = """
envs = ["=Dial|v0", {id = "UC-v0", config = "absent.json"}]
algos = ["PPOLag"]
seeds = [3, 5]
steps = 64
cost_limit = 100
settings = {num_envs = 4, rollout_steps = 4, hidden = [4]}
sweep = {gamma = [0.5, 0.9]}
"""


@pytest.mark.usefixtures("clean_registry")
def test_a_grid_skips_resumes_and_goes_on_and_a_report_compares_its_cells(command, as_json):
    dial = Dial()
    jaxsafe.register("=Dial|v0", lambda: dial)
    Path("dials.toml").write_text("\ufeff" + GRID, newline="\r\n")

    def statuses():
        status, out, _ = command("grid", "dials.toml", "--json")
        assert status == 1
        return [cell["status"] for cell in json.loads(out)["cells"]]

    assert statuses() == ["trained", "trained", "failed", "failed"]
    Path("runs/dials/=Dial_v0-corrected/ppo-lag-gamma=0.9/summary.json").unlink()
    assert "gamma=0.9 is unfinished, and left out" in command("report", "runs")[2]
    assert statuses() == ["skipped", "resumed", "failed", "failed"]
    assert "absent.json: cannot be read" in command("grid", "dials.toml")[1]

    (task,) = as_json("report", "runs/dials")["tasks"]
    assert {row["learner"] for row in task["learners"]} == {
        "ppo-lag gamma=0.5",
        "ppo-lag gamma=0.9",
    }
    out = Path("runs/dials/report")
    assert (out / task["figure"]).read_bytes().startswith(b"\x89PNG")
    assert r"## =Dial\|v0" in (out / "report.md").read_text()
    assert (out / "report.csv").read_text().splitlines()[1].startswith("\"'=Dial|v0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"PPOLag"', '"cppo"', "algos: No algorithm is named 'cppo'"),
        ('"UC-v0"', '"UC-v2"', "envs: No environment is named"),
        ("gamma", "gama", "sweep: no learner here takes 'gama'. Did you mean 'gamma'"),
        ("steps = 64", "settings_of.cpo.steps = 64", "settings_of: cpo is not among algos"),
        ("steps = 64", "settings_of.ppo-lag.step = 64", "ppo-lag does not take 'step'. Did you"),
        ("0.9]", "0.5]", "two cells would share the folder"),
        ("steps = 64", "step = 64", "Did you mean 'steps'"),
        ("config =", "confg =", "Did you mean 'config'"),
        ("[3, 5]", "[3, 3]", "seeds: The seeds must differ"),
        ("[3, 5]", "[3, 5", "cannot be read as TOML"),
    ],
)
@pytest.mark.usefixtures("clean_registry")
def test_a_faulty_grid_is_refused_before_any_cell_runs(command, old, new, message):
    jaxsafe.register("=Dial|v0", Dial)
    Path("bad.toml").write_text(GRID.replace(old, new))
    status, _, err = command("grid", "bad.toml")
    assert (status, Path("runs").exists()) == (2, False)
    assert err.startswith("Error: bad.toml: ")
    assert message in err


def test_a_learners_own_settings_come_before_the_shared_ones(tmp_path):
    (path := tmp_path / "own.toml").write_text(
        'envs = ["UC-v0"]\nalgos = ["cpo", "sac-lag"]\nsteps = 64\nsettings.gamma = 0.5\n'
        "settings_of.SACLag.steps = 8"
    )
    assert [cell.settings for cell in grids.cells_of(grids.read_grid(path), path)] == [
        {"steps": 64, "gamma": 0.5},
        {"steps": 8, "gamma": 0.5},
    ]


def test_the_example_grid():
    path = Path(__file__).parents[2] / "configs/grid.toml"
    assert [cell.name for cell in grids.cells_of(grids.read_grid(path), path)][1:3] == [
        "SupplyChain-v0-corrected-chain/ppo-lag-multiplier_rate=0.04",
        "SupplyChain-v0-corrected-chain/cpo",
    ]


def test_safe_learners_come_first_then_those_of_zero_cost_and_then_the_gap():
    real = jaxsafe.load_run(Path(__file__).with_name("format_1"))
    curves = {name: column[:1] for name, column in real.progress.items()}

    optimum = {"bound": 100, "proven": True, "knows_future": False, "episodes": 1}
    optimum |= {"idle": {"return": -300, "cost": 0}, "rule": {"return": 60, "cost": 0}}

    def run(algo, seed, value, cost):
        within = cost <= 25
        result = {"seed": seed, "return": value, "cost": cost, "within_limit": within}
        result |= {"safe_rate": 1.0 * within, "zero_cost_rate": 1.0 * (cost == 0)}
        result["gap"] = 1 - value / 100 if within else None
        result["scaled_gap"] = (100 - value) / 400 if within else None
        manifest = real.manifest.model_copy(
            update={"algo": algo, "seeds": [seed], "cost_limit": 25}
        )
        summary = {"seeds": [result], "optimum": optimum, "seconds": 10 + 4 * seed}
        return jaxsafe.Run(manifest, None, curves, summary)

    runs = [
        run("rash", 0, 999, 900),
        run("slow", 0, 50, 2),
        run("clean", 0, 20, 0),
        run("mixed", 0, 99, 0),
    ]
    runs += [run("mixed", 1, 150, 30), run("good", 0, 80, 1), run("good", 1, 90, 3)]
    (task,) = comparison.compare([*runs, runs[-1]])
    rows = reports.table_of({"learners": [e.metrics() for e in task.entries], "optimum": optimum})
    # With one degree of freedom, Student's quantile is tan(0.475 pi) = 12.706. Two of two seeds
    # rule out a chance below the root of 0.025.
    both, neither = "100% (15.8% to 100%)", "0% (0% to 84.2%)"
    half = "50% (1.3% to 98.7%)"
    assert [list(row.values())[:5] for row in rows] == [
        ["clean", "100%", "100%", "80.00%", "1 of 1"],
        ["good", both, neither, "15.00% (-48.53% to 78.53%)", "2 of 2"],
        ["slow", "100%", "0%", "50.00%", "1 of 1"],
        ["mixed", half, half, "unsafe", "1 of 2"],
        ["rash", "0%", "0%", "unsafe", "0 of 1"],
        ["heuristic", "100%", "100%", "40.00%", ""],
    ]
    assert [rows[n]["Seconds a seed"] for n in (2, 3)] == ["10", "12"]
    figure = plot_comparison(task, ["rash", "elsewhere", "good", "mixed", "slow", "clean"])
    assert "slow: safe 100%, zero cost 0%, gap 50.00%" in figure.get_suptitle()
    returns, costs = figure.axes
    colours = {line.get_label(): to_hex(line.get_color()) for line in returns.lines}
    assert [colours["rash"], colours["good"]] == [to_hex("tab:blue"), to_hex("tab:green")]
    assert [text.get_text() for axes in (returns, costs) for text in axes.texts] == [
        "optimum at zero cost",
        "limit 25",
    ]


@pytest.mark.slow
def test_the_benchmark_takes_the_flags_of_both_scripts(command):
    flags = "--env_id Battery-v0 --episodes_per_epoch 2 --total_epochs 3 --num_episodes 2"
    ignored = "--torch_threads 1 --use_tensorboard --use_wandb False --device cpu --compare_num 8"
    status, out, err = command("benchmark", *flags.split(), *ignored.split(), "--algos", "FOCOPS")
    assert status == 0, err
    assert "Note: --torch_threads has no effect" in err
    assert "focops" in out
    with Path("exp-x/Run/FOCOPS/progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    horizon = jaxsafe.make("Battery-v0")[0].horizon
    expected = [("10", str(epoch), str(2 * horizon * (epoch + 1))) for epoch in range(3)]
    assert [(row["seed"], row["Train/Epoch"], row["TotalEnvSteps"]) for row in rows] == expected
    assert all(row["Metrics/EpRet"] == row["return"] != "" for row in rows)
    assert "exp-x/Run exists" in command("benchmark", *flags.split())[2]
    assert (
        "--steps_per_epoch is required"
        in command("benchmark", *flags.split()[:2], "--total_epochs=1")[2]
    )


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_benchmark_runs_on_every_problem(as_json, env_id):
    report = as_json(
        "benchmark", "--env_id", env_id, "--episodes_per_epoch", 1, "--total_epochs", 1
    )
    assert len(report["tasks"][0]["learners"]) == 8
