"""Only our own files are replaced or deleted, and a command that fails changes nothing."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import KEY
from toys import Dial, made

import jaxsafe
from jaxsafe.evaluation import cache, optima
from jaxsafe.reports import report as reports
from jaxsafe.storage import ownership, run_folder, unrecorded
from jaxsafe.storage.locks import locked
from jaxsafe.training import train as training

TASK = made(Dial)
USUAL = {"steps": 16 * 6, "num_envs": 4, "rollout_steps": 4, "hidden": [4], "progress": False}
USUAL |= {"seeds": 2, "cost_limit": 1}
#: A run with results and a report, as 0.1.0 wrote them.
RELEASED = Path(__file__).with_name("format_1_unrecorded")


def train(out, **options):
    return jaxsafe.train(*TASK, out=out, **USUAL | options)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")
    return {name: f"my {name}".encode() for name in names}


def write(folder, *names):
    with ownership.drafts(folder) as stage:
        for name in names:
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_text("ours")


def fail(*_, **__):
    raise OSError(28, "No space left on device")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("trained"))
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def test_overwrite_takes_only_what_we_wrote_and_nobody_changed(run, tmp_path):
    write(run, "audit.json", "audit.html", "evaluation.json", "episode.png", "dataset.npz")
    mine = plant(
        run,
        *("audit.html", "audit-20270101.html", "detection.json", "optima/" + "a" * 24 + ".json"),
        *("tensorboard/notes.txt", "tensorboard/seed-0/events.out.tfevents.1", "replaced-run/x"),
        *("checkpoints/policy/notes.txt", "checkpoints/training/update-000000001.npz"),
    )
    shutil.copy(run / "evaluation.json", run / "evaluation-0123abcd.json")
    (run / "episode.png").rename(tmp_path / "moved.png")
    (run / "episode.png").symlink_to(tmp_path / "moved.png")
    mine |= dict.fromkeys(("evaluation-0123abcd.json", "episode.png", "dataset.npz"), b"ours")
    train(run, overwrite=True, seed=7)
    after = contents(run)
    assert mine.items() <= after.items()
    assert not {"audit.json", "evaluation.json"} & after.keys()
    assert [name for name in after if "seed-1" in name or "replaced-run/" in name] == [
        "replaced-run/x"
    ]
    assert jaxsafe.load_run(run).manifest.seeds == [7, 8]


@pytest.mark.parametrize("name", ["progress.png", "summary.json", "checkpoints/policy/_METADATA"])
def test_a_changed_file_that_a_run_needs_stops_it_before_training(run, name, monkeypatch):
    plant(run, name)
    before = contents(run)
    monkeypatch.setattr(training, "learn", pytest.fail)
    with pytest.raises(jaxsafe.InputError, match=f"{name} is in the way.*has changed.*Move"):
        train(run, overwrite=True)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["tensorboard", "checkpoints"])
def test_no_link_is_followed_out_of_the_folder(run, name, tmp_path):
    (run / name).symlink_to((run / name).rename(tmp_path / "elsewhere"))
    before = contents(tmp_path / "elsewhere")
    with pytest.raises(jaxsafe.InputError, match=f"{name} is in the way.*it is a link"):
        train(run, overwrite=True)
    assert contents(tmp_path / "elsewhere") == before
    assert jaxsafe.load_run(run).manifest.seeds == [0, 1]


@pytest.mark.parametrize(
    "place", [(training, "learn"), (training, "judge"), (training, "plot_progress")]
)
def test_a_failed_overwrite_puts_the_run_back(run, place, monkeypatch):
    plant(run, "notes.txt", "tensorboard/notes.txt")
    before = contents(run)
    monkeypatch.setattr(*place, fail)
    with pytest.raises((OSError, jaxsafe.InputError), match="No space left"):
        train(run, overwrite=True, seed=7)
    assert contents(run) == before


def test_a_diverged_overwrite_puts_the_run_back(run):
    before = contents(run)
    with pytest.raises(jaxsafe.TrainingDiverged, match="keeps its earlier run"):
        train(run, overwrite=True, learning_rate=1e15)
    assert contents(run) == before


def test_a_new_run_that_fails_at_once_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "learn", fail)
    with pytest.raises(OSError, match="No space left"):
        train(tmp_path / "new" / "run")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_a_folder_is_held_until_the_run_is_finished(run, options, monkeypatch):
    def finish(*arguments, real=run_folder.finish):
        with pytest.raises(jaxsafe.InputError, match="is in use by another run"):
            train(run, seed=7, **options)
        real(*arguments)

    monkeypatch.setattr(run_folder, "finish", finish)
    train(run, overwrite=True, seed=7)
    assert run_folder.is_finished(run)


def test_a_killed_process_lets_its_lock_go(tmp_path):
    script = (
        "import pathlib; from jaxsafe.storage.locks import locked\n"
        "with locked(pathlib.Path('lock'), ''): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(jaxsafe.InputError, match="taken"), locked(tmp_path / "lock", "taken"):
            pass
        holder.kill()
    with locked(tmp_path / "lock", "taken"):
        assert list(contents(tmp_path)) == ["lock"]
    assert contents(tmp_path) == {}


@pytest.mark.slow
def test_results_of_a_replaced_run_do_not_join_the_new_one(run):
    results = run_folder.Results(run)
    train(run, overwrite=True, seed=7)
    with pytest.raises(jaxsafe.InputError, match="was replaced meanwhile"), results.drafts():
        pass


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda record, _: json.dumps(record)[:50], "not valid JSON"),
        (lambda record, _: json.dumps(record | {"format_version": 2}), "format_version"),
        (lambda record, entry: json.dumps(record | {"files": entry("../mine")}), "no path inside"),
        (lambda record, entry: json.dumps(record | {"files": entry("/mine")}), "no path inside"),
    ],
)
def test_a_damaged_record_deletes_nothing(run, spoil, cause, tmp_path):
    digest = hashlib.sha256(plant(tmp_path, "mine")["mine"]).hexdigest()
    path = run / ownership.RECORD
    path.write_text(spoil(json.loads(path.read_text()), lambda name: {name: [digest]}))
    before = contents(tmp_path)
    with pytest.raises(jaxsafe.InputError, match=rf"(?s)jaxsafe-record: .*{cause}.*Delete it"):
        train(run, overwrite=True)
    assert contents(tmp_path) == before
    assert jaxsafe.load_run(run).manifest.seeds == [0, 1]


def test_files_enter_all_or_none(tmp_path, monkeypatch):
    def replace(path, target, real=Path.replace):
        return fail() if target.name == "c" else real(path, target)

    write(tmp_path, "a", "c")
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "replace", replace)
    with (
        pytest.raises(jaxsafe.InputError, match="No space left"),
        ownership.drafts(tmp_path) as stage,
    ):
        plant(stage, "a", "b/new", "c")
    assert contents(tmp_path) == before


def test_a_report_replaces_its_own_files_and_no_others(run, released, tmp_path, monkeypatch):
    out = tmp_path / "paper"
    mine = plant(out, "2-Dial.png", "9-mine.png")
    with pytest.raises(jaxsafe.InputError, match=r"2-Dial\.png is in the way.*no record"):
        reports.write_report([released, run], out)
    assert contents(out) == mine
    reports.write_report([released], out)
    reports.write_report([run], out)
    before = contents(out)
    assert before.keys() == {*mine, "1-Dial.png", "report.md", "report.csv", ownership.RECORD}
    monkeypatch.setattr(reports.csv, "writer", fail)
    with pytest.raises(jaxsafe.InputError, match="No space left"):
        reports.write_report([released], out)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["audit"], "audit.html"),
        (["detect"], "detection.json"),
        (["render"], "episode.gif"),
        (["record", "--overwrite"], "dataset.npz"),
        pytest.param(["evaluate"], "evaluation.json", marks=pytest.mark.slow),
    ],
)
def test_no_command_replaces_a_file_that_it_was_not_given(command, released, arguments, name):
    plant(released, name)
    before = contents(released)
    status, _, message = command(*arguments, released)
    assert (status, f"{released / name} is in the way" in message) == (2, True), message
    assert contents(released) == before


def test_a_command_that_fails_leaves_no_folder_and_a_dangling_link_is_a_file(command, released):
    assert command("record", released, "--episodes", 0, "--out", "new/data.npz")[0] == 2
    assert not Path("new").exists()
    Path("link.json").symlink_to("unmounted/plant.json")
    assert command("generate", "UC-v0", "--out", "link.json")[0] == 2
    assert Path("link.json").is_symlink()


def test_a_released_run_is_overwritten_and_copies_of_its_files_stay(released):
    copies = {
        "evaluation.json": "evaluation-20270101.json",
        "summary.json": "summary-old.json",
        "checkpoints/policy/_METADATA": "checkpoints/policy/_METADATA.bak",
        next(released.glob("detection-*.json")).name: "detection-20270101.json",
    }
    for source, name in copies.items():
        shutil.copy(released / source, released / name)
    mine = plant(released, "tensorboard/seed-0/events.out.tfevents.5", "episode.gif")
    before = contents(released)
    train(released, overwrite=True, seed=7)
    after = contents(released)
    kept = {name for name, data in before.items() if data and after.get(name) == data}
    unproven = {name for name in before if name.startswith("report/")}
    assert kept == {*mine, *copies.values(), *unproven}


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("report.md", lambda data: data + b"\nMy conclusion.\n"),
        ("report.md", lambda data: data.replace(b"| ppo-lag", b"| Ours")),
        ("report.csv", lambda data: data + b"mine,1\r\n"),
        ("1-CartPole-v1.png", lambda data: b"my drawing"),
    ],
)
@pytest.mark.slow
def test_a_released_report_is_replaced_unless_it_was_edited(released, name, edit):
    path = released / "report" / name
    assert sorted(unrecorded.recognise(path.parent)) == sorted(contents(path.parent))
    path.write_bytes(edit(original := path.read_bytes()))
    before = contents(released)
    with pytest.raises(jaxsafe.InputError, match=f"{name} is in the way|goes for .*{name}"):
        reports.write_report([released])
    assert contents(released) == before
    path.write_bytes(original)
    reports.write_report([released])
    assert ownership.Record(path.parent).owns(name)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry | {"value": entry["value"] + 1},
        lambda entry: {"format_version": 1, "time_limit": 60.0, "infeasible": True},
    ],
    ids=["another figure", "a proof of 0.1.0"],
)
@pytest.mark.slow
def test_a_cached_solve_is_checked_and_made_again(spoil, tmp_path):
    def find():
        cache.RECENT.clear()
        return optima.find_optima(*task, KEY, 1, run_folder=tmp_path, progress=False).summary

    task = jaxsafe.make("SupplyChain-v0", T=2)
    first = find()
    (path,) = (tmp_path / "optima").iterdir()
    sound = path.read_text()
    path.write_text(json.dumps(spoil(json.loads(sound))))
    assert (find(), path.read_text()) == (first, sound)
