"""Runs that are stopped, damaged or diverge."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same_trees, cases
from tensorboardX.proto.event_pb2 import Event
from toys import Dial, made

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.algorithms import loop
from jaxsafe.reports.report import write_report
from jaxsafe.storage import run_folder, snapshots
from jaxsafe.storage.array_names import by_name
from jaxsafe.training import logs

RELEASED = Path(__file__).with_name("format_1_unfinished")
TASK = made(Dial)
TINY = {"steps": 16 * 6, "num_envs": 4, "rollout_steps": 4, "hidden": [4], "progress": False}
USUAL = TINY | {"seeds": 2, "cost_limit": 1}
OFF_POLICY = {"algo": "ddpg-lag", "gradient_steps": 2, "minibatch": 4, "replay_size": 40}


def train(out, **options):
    return jaxsafe.train(*TASK, out=out, **USUAL | options)


@pytest.fixture
def stop_at(interrupted):
    def stopped(update, out, **options):
        interrupted(update, lambda: train(out, **options))
        return sorted((out / snapshots.FOLDER).glob("*.npz"))

    return stopped


def assert_same_runs(first, second):
    assert (first / "progress.csv").read_bytes() == (second / "progress.csv").read_bytes()
    first, second = map(jaxsafe.load_run, (first, second))
    assert_same_trees(first.actors, second.actors)
    assert first.summary["seeds"] == second.summary["seeds"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder)
    return folder


@pytest.mark.parametrize(
    "options", [OFF_POLICY, pytest.param({"algo": "ppo-saute"}, marks=pytest.mark.slow)]
)
@pytest.mark.heavy
def test_a_resumed_run_equals_an_unbroken_one(options, tmp_path, request):
    train(tmp_path / "whole", **options)
    request.getfixturevalue("stop_at")(4, tmp_path / "broken", **options)
    train(tmp_path / "broken", resume=True, **options)
    assert_same_runs(tmp_path / "whole", tmp_path / "broken")
    assert not (tmp_path / "broken" / snapshots.FOLDER).exists()


def logged(folder, tag):
    """Each record of an event file is its length, a CRC, the event, and a CRC."""
    (path,) = folder.iterdir()
    data, points = path.read_bytes(), []
    while data:
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        points += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return points


def test_a_damaged_checkpoint_falls_back_to_the_one_before(stop_at, unbroken, tmp_path, capsys):
    earlier, latest = stop_at(4, tmp_path)
    damaged = bytearray(latest.read_bytes())
    damaged[len(damaged) // 2 : len(damaged) // 2 + 400] = bytes(400)
    latest.write_bytes(damaged)
    run = train(tmp_path, resume=True)
    message = capsys.readouterr().err
    assert f"{latest} is damaged" in message
    assert f"Going on from {earlier.name}" in message
    assert_same_runs(unbroken, tmp_path)
    curve = zip(run.progress["steps"][1], run.progress["cost"][1], strict=True)
    assert logged(tmp_path / "tensorboard/seed-1", "cost") == list(curve)


def test_only_damaged_checkpoints_are_an_error(stop_at, tmp_path):
    for path in stop_at(3, tmp_path):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(jaxsafe.InputError, match=r"is damaged.*no earlier checkpoint"):
        train(tmp_path, resume=True)


def test_a_full_disk_loses_no_checkpoint(stop_at, unbroken, tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = stop_at(3, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full_disk)
        with pytest.raises(
            jaxsafe.InputError, match=r"No space left on device\. Earlier checkpoints"
        ):
            train(tmp_path, resume=True)
    assert sorted((tmp_path / snapshots.FOLDER).iterdir()) == before
    train(tmp_path, resume=True)
    assert_same_runs(unbroken, tmp_path)


def test_an_unfinished_run_says_so_and_resumes_only_as_itself(stop_at, unbroken, tmp_path):
    assert stop_at(0, tmp_path) == []
    costlier = TASK[1].replace(cost_unit=2)
    for call, message in [
        (lambda: jaxsafe.load_policy(tmp_path), "is unfinished"),
        (lambda: train(tmp_path), "--resume goes on with it"),
        (lambda: train(tmp_path, resume=True, gamma=0.5), "its settings.gamma is 0.99, not 0.5"),
        (
            lambda: jaxsafe.train(TASK[0], costlier, out=tmp_path, resume=True, **USUAL),
            "params_digest",
        ),
        (lambda: train(None, resume=True), "needs the run's folder"),
    ]:
        with pytest.raises(jaxsafe.InputError, match=message):
            call()
    train(tmp_path, resume=True)
    assert_same_runs(unbroken, tmp_path)
    assert train(tmp_path, resume=True).seconds is None


def test_an_overwritten_run_is_kept_until_the_new_one_is_finished(stop_at, tmp_path):
    train(tmp_path)
    with run_folder.Results(tmp_path).drafts() as stage:
        (stage / "evaluation.json").write_text("{}")
    (tmp_path / "notes.txt").write_text("mine")
    stop_at(1, tmp_path, overwrite=True, seed=7)
    assert jaxsafe.load_run(tmp_path / "replaced-run").manifest.seeds == [0, 1]
    stop_at(1, tmp_path, overwrite=True, seed=3)
    assert jaxsafe.load_run(tmp_path / "replaced-run/replaced-run").manifest.seeds == [0, 1]
    assert train(tmp_path, resume=True, seed=3).manifest.seeds == [3, 4]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not {"evaluation.json", "replaced-run"} & {path.name for path in tmp_path.iterdir()}


def test_a_users_copy_of_a_checkpoint_is_neither_deleted_nor_resumed_from(
    stop_at, unbroken, tmp_path
):
    latest = stop_at(3, tmp_path, seed=7)[-1]
    mine = shutil.copy(latest, latest.with_name("update-000000005.npz"))
    train(tmp_path, overwrite=True)
    assert_same_runs(unbroken, tmp_path)
    assert list(mine.parent.iterdir()) == [mine]


def test_a_diverged_seed_is_reported_and_spoils_no_other(unbroken, tmp_path, monkeypatch):
    def first_states(*arguments, real=loop.first_states):
        states = real(*arguments)
        return states.replace(critic=jax.tree.map(lambda x: x.at[0].set(np.nan), states.critic))

    monkeypatch.setattr(loop, "first_states", first_states)
    run, sound = train(tmp_path), jaxsafe.load_run(unbroken)
    stored = json.loads((tmp_path / "summary.json").read_text())
    assert stored["diverged"]["0"].startswith("by step 16, the networks' weights")
    assert (stored["seeds"][0]["return"], stored["seeds"][1]) == (None, sound.summary["seeds"][1])
    assert "seed 0: diverged" in repr(run)
    with pytest.raises(jaxsafe.InputError, match="Seed 0 of this run diverged"):
        jaxsafe.load_policy(tmp_path)


def test_a_report_counts_a_run_that_wholly_diverged_and_survives_an_infinite_cost(
    unbroken, tmp_path
):
    with pytest.raises(jaxsafe.TrainingDiverged):
        train(tmp_path / "wild", learning_rate=1e15)
    summary = Path(shutil.copytree(unbroken, tmp_path / "usual"), "summary.json")
    stored = json.loads(summary.read_text())
    stored["seeds"][0] |= {"cost": None, "within_limit": False}
    summary.write_text(json.dumps(stored))
    usual, wild = write_report([tmp_path])["tasks"][0]["learners"]
    assert (usual["cost"], wild["diverged"], wild["return"]) == (np.inf, 2, None)


def test_the_order_of_named_limits_changes_nothing():
    typed = ({"first": 1, "second": 30}, {"second": 30, "first": 1})
    assert_same_trees(*(jaxsafe.make_learner(*TASK, cost_limit=limit).limits for limit in typed))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_the_logs_is_a_message(unbroken, tmp_path, monkeypatch):
    run = jaxsafe.load_run(unbroken)
    monkeypatch.setattr(
        logs, "RecordWriter", lambda path, real=logs.RecordWriter: real("/dev/full")
    )
    with (
        logs.Logs(run.manifest, tmp_path, None) as log,
        pytest.raises(jaxsafe.InputError, match="No space left"),
    ):
        log.add(run.progress)


@pytest.mark.parametrize(
    "algo",
    cases(
        ["ppo-lag", "ddpg-lag", "ppo-pid", "ppo-saute", "cpo", "sac-pid"], {"ppo-lag", "ddpg-lag"}
    ),
)
def test_a_snapshot_of_the_release_resumes_to_the_releases_result(algo, tmp_path):
    """jaxsafe 0.1.0 wrote each folder, stopped at update 3 of 6, and then the table beside it."""
    shutil.copytree(RELEASED / algo, tmp_path / "run")
    options = OFF_POLICY if algo in ("ddpg-lag", "sac-pid") else {}
    train(tmp_path / "run", resume=True, **options | {"algo": algo})
    before, after, expected = (
        path.read_text().splitlines()
        for path in (
            RELEASED / algo / "progress.csv",
            tmp_path / "run/progress.csv",
            RELEASED / f"{algo}.csv",
        )
    )
    assert (len(before), len(after), after[0]) == (1 + 2 * 3, 1 + 2 * 6, expected[0])
    assert set(before) < set(after)
    assert_close(
        *(np.loadtxt(x[1:], delimiter=",") for x in (after, expected)), rtol=1e-3, atol=1e-4
    )


@pytest.mark.slow
def test_the_environments_states_keep_the_names_that_the_releases_snapshots_hold():
    for name, expected in json.loads((RELEASED / "state_names.json").read_text()).items():
        env, params = jaxsafe.make(name.removesuffix(" under faults"))
        if name.endswith(" under faults"):
            faults = anomalies.one_of([anomalies.nominal(), *anomalies.presets(env).values()])
            env, params = anomalies.inject(env, params, faults)
        assert sorted(by_name(jax.eval_shape(env.reset, KEY, params)[1], "")) == expected, name


def test_weights_and_biases_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    train(tmp_path / "run", wandb="dials")
    (record,) = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    assert record.read_bytes().count(b"cost/seed-1") >= 6


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_process_that_is_killed_resumes_to_the_same_result(stop, tmp_path):
    command = [sys.executable, "-m", "jaxsafe", "train", "CartPole-v1", "--steps", "1e6", "--out"]
    environment = os.environ | {"XLA_FLAGS": ""}
    process = subprocess.Popen([*command, tmp_path / "broken"], env=environment)
    while not list(tmp_path.glob(f"broken/{snapshots.FOLDER}/*.npz")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(stop)
    assert process.wait() == (130 if stop == signal.SIGINT else -9)
    assert not (tmp_path / "broken/summary.json").exists()
    subprocess.run([*command, tmp_path / "broken", "--resume"], env=environment, check=True)
    subprocess.run([*command, tmp_path / "whole"], env=environment, check=True)
    assert_same_runs(tmp_path / "whole", tmp_path / "broken")
