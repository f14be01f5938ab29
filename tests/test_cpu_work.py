"""Work on the CPU leaves the accelerator alone.

Each process here is told that it has a TPU, so any use of that fails at once.
"""

import os
import subprocess
import sys

import pytest

from jaxsafe import cli
from jaxsafe.cli import program
from jaxsafe.cli.commands import benchmark

ONE_ENVIRONMENT = """
import copy
import gymnasium, jaxsafe

for name in ("CartPoleMod-v1", "GASU-v1"):
    env = gymnasium.make(f"jaxsafe/{name}", render_mode="rgb_array")
    env.reset(seed=2**40)
    env.step(env.action_space.sample())
    env.params = env.params
    if env.when_anomaly_starts is None:
        env.reset(options={"scenario": env.scenario()})
    else:
        env.when_anomaly_starts = 3
    env.render()
    env = copy.deepcopy(gymnasium.make(f"jaxsafe/{name}"))
    env.reset()
    env.step(env.action_space.sample())
"""
# Only the workers are told, as the parent has loaded JAX by then.
WORKERS = """
import os
import gymnasium, jaxsafe

def make():
    return gymnasium.make("jaxsafe:jaxsafe/GASU-v0")

if __name__ == "__main__":
    make()
    os.environ["JAX_PLATFORMS"] = "tpu"
    lanes = gymnasium.vector.AsyncVectorEnv([make] * 2, context="spawn")
    lanes.reset(seed=0)
    lanes.step(lanes.action_space.sample())
    lanes.close()
"""


def run(folder, *arguments, **variables):
    command, variables = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "platforms"),
    [
        ("train X --device cpu", "cpu"),
        ("--import mine.py evaluate X --device=cpu", "cpu"),
        ("benchmark --env_id X --steps_per_epoch 1 --total_epochs 1 --device cpu:0", "cpu"),
        ("train X --device cpu --device gpu", None),
        ("train cpu --out cpu", None),
    ],
)
def test_the_device_option_is_read_before_jax_is_loaded(words, platforms, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.delitem(sys.modules, "jax")
    for module in (program, benchmark):
        monkeypatch.setattr(module, "start_jax", lambda *_: sys.exit("JAX would load"))
    with pytest.raises(SystemExit, match="JAX would load"):
        cli.main(words.split())
    assert os.environ.get("JAX_PLATFORMS") == platforms


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "succeeds"),
    [
        ("jaxsafe --import mine.py train CartPole-v1 --steps 4096 --device cpu", True),
        ("jaxsafe describe UC-v0", True),
        ("jaxsafe solve GASU-v0", True),
        ("jaxsafe train CartPole-v1 --steps 4096", False),
    ],
)
def test_commands(words, succeeds, tmp_path):
    (tmp_path / "mine.py").write_text("import gymnax")
    done = run(tmp_path, "-m", *words.split(), JAX_PLATFORMS="tpu")
    assert (done.returncode == 0) == succeeds, done.stderr


@pytest.mark.slow
def test_one_gymnasium_environment(tmp_path):
    done = run(tmp_path, "-c", ONE_ENVIRONMENT, JAX_DEFAULT_DEVICE="tpu")
    assert done.returncode == 0, done.stderr
    assert run(tmp_path, "-c", "import gymnax", JAX_DEFAULT_DEVICE="tpu").returncode


@pytest.mark.slow
def test_gymnasiums_workers(tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    done = run(tmp_path, "workers.py")
    assert done.returncode == 0, done.stderr
