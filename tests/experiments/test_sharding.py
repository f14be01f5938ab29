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


def start(devices, *arguments):
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={devices}"
    return subprocess.Popen(
        [sys.executable, "-m", "jaxsafe", *TRAIN, *map(str, arguments)],
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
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


def on_two_hosts(*folders_and_flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2]
    own = enumerate(folders_and_flags)
    return outcomes(*(start(2, *flags, "--process-id", n, "--out", *rest) for n, rest in own))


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
    first, second = on_two_hosts([tmp_path / "first"], [tmp_path / "second"])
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
