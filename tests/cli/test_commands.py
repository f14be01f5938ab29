"""The commands, as a user types them."""

import json
import sys

import jax
import pytest

import jaxsafe

PLUGIN = """
import jaxsafe, toys
print("registering")
jaxsafe.register("[red]Walk-v0", toys.Walk)
"""
QUICK = ["--steps", "1e3", "--set", "num_envs=4", "--set", "hidden=[4]"]


def test_list(command, as_json):
    assert [row["id"] for row in as_json("list")] == jaxsafe.list_envs()
    assert "SupplyChain-v0" in command("list")[1]


@pytest.mark.parametrize(
    "env_id", [*(name for name in jaxsafe.list_envs() if "Mod-v" not in name), "AcrobotMod-v3"]
)
def test_describe_explains_every_entry_constraint_and_key(command, as_json, env_id):
    env, _ = jaxsafe.make(env_id, rules="corrected")
    about = as_json("describe", env_id, "--rules", "corrected")
    text = command("describe", env_id, "--rules", "corrected")[1]
    for part, names in [
        ("observations", env.observation_names),
        ("actions", env.action_names),
        ("constraints", env.cost_names),
    ]:
        assert tuple(entry["name"] for entry in about[part]) == names
    assert {key["name"].partition(".")[0] for key in about["config"]} >= set(env.spec.config)
    for part in ("observations", "actions", "constraints", "config"):
        assert all(entry["meaning"] and entry["name"] in text for entry in about[part])


def test_generate(command, as_json):
    arguments = ("generate", "UC-v0", "--size", 3, "--seed", 4, "--out", "new folder/plant.json")
    assert command(*arguments)[0] == 0
    assert len(as_json("describe", "UC-v0", "--config", arguments[-1])["actions"]) == 6
    assert command(*arguments)[0] == 2
    assert command(*arguments, "--overwrite")[0] == 0


@pytest.mark.usefixtures("clean_registry")
@pytest.mark.heavy
def test_train_and_evaluate_a_users_environment(command, as_json, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").write_text(PLUGIN)
    limit = ("--cost-limit", "haste=0.5")
    summary = as_json("train", "[red]Walk-v0", "--import", "json.py", "--seeds", 2, *limit, *QUICK)
    (folder,) = (tmp_path / "runs").iterdir()
    assert summary == json.loads((folder / "summary.json").read_text())
    assert (folder / "progress.png").read_bytes().startswith(b"\x89PNG")
    assert as_json("evaluate", folder)["seeds"] == summary["seeds"]

    def returns(*fault):
        report = as_json("evaluate", folder, "--anomaly", "calibration", "--strength", -3, *fault)
        assert report in [json.loads(path.read_text()) for path in folder.glob("evaluation*")]
        return [seed["return"] for seed in report["anomalies"]["calibration"]]

    nominal = [seed["return"] for seed in summary["seeds"]]
    assert returns("--sensors", "0,clock", "--onset", "0-2") != pytest.approx(nominal)
    # The walk has six steps, so a fault after the fifth reaches no action.
    assert returns("--sensors", "0,clock", "--onset", "5-9") == pytest.approx(nominal)
    assert len(list(folder.glob("evaluation*"))) == 3
    assert "would never begin" in command("evaluate", folder, "--anomaly", "drift", "--onset", 6)[2]

    status, table, _ = command("evaluate", folder, "--anomaly", "all")
    assert status == 0
    assert "[red]Walk-v0" in table
    for condition in ("nominal", "noise", "shutdown", "calibration", "drift"):
        assert table.count(f"\n{condition} ") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("describe UC-v2", "Did you mean"),
        ("describe UC-v0 --config absent.json", "absent.json: cannot be read"),
        ("list --import no_such_module", "No module named 'no_such_module'"),
        ("generate CartPole-v1", "no instance generator"),
        ("train UC-v0 --algo dqn", "No algorithm is named 'dqn'"),
        ("train UC-v0 --steps many", "--steps takes a number"),
        ("train UC-v0 --cost-limit nan", "must be a finite number"),
        ("train UC-v0 --cost-limit ramp=1", "Did you mean 'ramp_up'"),
        ("train UC-v0 --set gamma", "NAME=VALUE"),
        ("train UC-v0 --set seeds=2", "no learner's setting"),
        ("train UC-v0 --seeds two", "Invalid value for '--seeds'"),
        ("train UC-v0 --out .", "working directory"),
        ("train UC-v0 --device abacus", "No device is named"),
        ("evaluate nowhere --anomaly all --anomaly drif", "Did you mean 'drift'"),
        ("describe UC-v0 --config ~nobody-at-all/x.json", "cannot be read"),
        ("evaluate nowhere", "nowhere is no run folder"),
        ("evaluate nowhere --sensors 1", "Name its kind with --anomaly"),
        ("evaluate nowhere --anomaly drift --onset soon", "--onset takes a step"),
        ("evaluate nowhere --anomaly all --strength 2", "Name one kind"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(command, tmp_path, arguments, message):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert not any(tmp_path.iterdir())


def test_an_absent_device_is_a_mistake(command):
    absent = "gpu" if jax.default_backend() == "tpu" else "tpu"
    status, _, err = command("train", "UC-v0", "--device", absent)
    assert status == 2
    assert f"no {absent.upper()}" in err


@pytest.mark.slow
def test_record_and_evaluate_with_the_presets(command, as_json, tmp_path):
    as_json("train", "CartPole-v1", *QUICK, "--out", "run")
    written = as_json("record", "run", "--episodes", 3, "--onset", 2, "--max-steps", 20)
    dataset = jaxsafe.load_dataset(tmp_path / written["file"])
    assert dataset.names == ["nominal", "wind", "noise", "shutdown", "calibration", "drift"]
    assert (dataset.onset.tolist(), dataset.about["id"]) == ([-1] * 3 + [2] * 15, "CartPole-v1")
    assert "exists" in command("record", "run")[2]
    assert (
        "The presets are fixed" in command("evaluate", "run", "--anomaly=presets", "--sensors=0")[2]
    )
