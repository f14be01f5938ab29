"""The same command on one device, on four, and in two processes on this machine."""

import json
import os
import socket
import subprocess
import sys

import pytest
from helpers import assert_close

import jaxsafe

TRAIN = ["train", "CartPole-v1", "--steps", "512", "--set", "num_envs=4", "--set", "hidden=[4]"]
TRAIN += ["--seeds", "2", "--json"]
# A checkpoint at every update, and a Ctrl-C after two of the four.
STOP_HALFWAY = """
from jaxsafe.algorithms import loop
from jaxsafe.training import training_loop

training_loop.SECONDS_BETWEEN_CHECKPOINTS = training_loop._SECONDS_IN_A_CHUNK = 0
chunks = iter([loop.run_chunk] * 2)

def run_chunk(*arguments):
    for real in chunks:
        return real(*arguments)
    raise KeyboardInterrupt

loop.run_chunk = run_chunk
"""


def start(devices, *arguments, **variables):
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={devices}"
    return subprocess.Popen(
        [sys.executable, "-m", "jaxsafe", *TRAIN, *map(str, arguments)],
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def outcomes(*processes):
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def on_two_hosts(*folders_and_flags, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2]
    own = enumerate(folders_and_flags)
    return outcomes(
        *(start(2, *flags, "--process-id", n, "--out", *rest, **variables) for n, rest in own)
    )


def assert_like_one_device(folder, printed):
    assert json.loads(printed)["devices"] == 4
    task, settings = jaxsafe.make("CartPole-v1"), {"num_envs": 4, "hidden": [4]}
    alone = jaxsafe.train(*task, seeds=2, steps=512, progress=False, **settings)
    sharded = jaxsafe.load_run(folder)
    for column in ("return", "value_loss"):
        assert_close(sharded.progress[column], alone.progress[column], rtol=1e-3)


@pytest.mark.slow
def test_four_devices(tmp_path):
    ((out, err, status),) = outcomes(start(4, "--out", tmp_path))
    assert status == 0, err
    assert_like_one_device(tmp_path, out)


@pytest.mark.slow
def test_two_processes_of_two_devices_and_only_the_first_writes(tmp_path):
    # No cache is written either: only the first process would find its programs there.
    cache = {"JAX_ENABLE_COMPILATION_CACHE": "1", "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "c")}
    first, second = on_two_hosts([tmp_path / "first"], [tmp_path / "second"], **cache)
    assert (first[2], second[2]) == (0, 0), first[1] + second[1]
    assert (second[0], [path.name for path in tmp_path.iterdir()]) == ("", ["first"])
    assert_like_one_device(tmp_path / "first", first[0])


@pytest.mark.slow
def test_two_processes_resume_from_the_first_ones_folder_and_share_its_errors(tmp_path):
    folders = [[tmp_path / name, "--resume"] for name in ("first", "second")]
    on_two_hosts(*folders)
    expected = (tmp_path / "first/progress.csv").read_text()
    # The next run stops at its very end, as the plot cannot be written.
    (tmp_path / "first/summary.json").unlink()
    (tmp_path / "first/progress.png").unlink()
    (tmp_path / "first/progress.png").mkdir()
    first, second = on_two_hosts(*folders)
    assert (first[2], second[2]) == (2, 2)
    assert "Process 0 has stopped" in second[1]
    (tmp_path / "first/progress.png").rmdir()
    for _ in range(2):
        first, second = on_two_hosts(*folders)
        assert (first[2], second[2]) == (0, 0), first[1] + second[1]
    assert (tmp_path / "first/progress.csv").read_text() == expected


@pytest.mark.slow
@pytest.mark.parametrize("device", [(), ("--device", "cpu")], ids=["default", "cpu"])
def test_two_processes_go_on_from_halfway_as_if_never_stopped(tmp_path, device):
    def train(name, *flags):
        folders = (tmp_path / name, tmp_path / "unused")
        done = on_two_hosts(*([folder, *device, *flags] for folder in folders))
        return [status for *_, status in done], done

    (stop := tmp_path / "stop.py").write_text(STOP_HALFWAY)
    for name, flags, status in [("whole", (), 0), ("broken", ("--import", stop), 130)]:
        statuses, done = train(name, *flags)
        assert statuses == [status] * 2, done
    assert (tmp_path / "broken/checkpoints/training/update-000000002.npz").exists()
    # Two more updates are all that it may take.
    statuses, done = train("broken", "--resume", "--import", stop)
    assert statuses == [0, 0], done
    whole, broken = (tmp_path / name / "progress.csv" for name in ("whole", "broken"))
    assert broken.read_text() == whole.read_text()
