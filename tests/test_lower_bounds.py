"""The product works with the oldest version of every package that pyproject.toml allows."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def oldest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    requirements = [Requirement(line) for group in groups for line in group]
    bounds = {
        need.name: [bound.version for bound in need.specifier if bound.operator == ">="]
        for need in requirements
        # Extras that only name other extras take their bounds from there.
        if not need.extras
    }
    return [f"{name}=={version}" for name, (version,) in bounds.items()]


def test_every_requirement_has_a_lower_bound():
    assert "jax==0.10.2" in oldest_versions()


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest versions need Python 3.11")
def test_the_quick_tests_and_the_benchmarks_peers_run(tmp_path):
    def run(*arguments):
        variables = {name: x for name, x in os.environ.items() if not name.startswith("PYTEST")}
        command = [tmp_path / "bin/python", *arguments]
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8_000:] + done.stderr[-4_000:]

    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    (pins := tmp_path / "oldest.txt").write_text("\n".join(oldest_versions()))
    run("-m", "pip", "install", "--no-compile", "-c", pins, "-e", ".[dev,bench]")
    run("-m", "pytest", "-q", "-n", "2")
    run("-m", "pytest", "-q", "-m", "slow", "tests/test_notebooks.py", "-k", "rollouts")
    peers = ("lander", "locomotion", "text", "peers")
    run("bench/run.py", "--quick", "--only", *peers, "--out", tmp_path / "benchmark")
    run("-m", "ruff", "check", "--no-cache", ".")
    # The oldest mypy reads today's libraries: the oldest Pillow and wandb run, but lack types.
    run("-m", "mypy", "--cache-dir", tmp_path / "mypy", "--python-executable", sys.executable)
