"""What the sdist holds, the wheel that is built from it, and the examples on that wheel."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import jaxsafe

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.name for path in (ROOT / "examples").glob("*.py"))


def build(project, target, out):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out / target]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    (built,) = (out / target).iterdir()
    return built


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The unpacked sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("built")
    with tarfile.open(build(ROOT, "sdist", folder)) as sdist:
        sdist.extractall(folder, filter="data")
    project = folder / f"jaxsafe-{jaxsafe.__version__}"
    return project, build(project, "wheel", folder)


def test_the_sdist_holds_the_examples(built):
    project, _ = built
    assert "ppo_lag.py" in EXAMPLES
    assert sorted(path.name for path in (project / "examples").glob("*.py")) == EXAMPLES
    assert f"\nversion: {jaxsafe.__version__}\n" in (project / "CITATION.cff").read_text()


def test_the_wheel_holds_every_file_of_both_packages(built):
    with zipfile.ZipFile(built[1]) as wheel:
        held = {re.sub(r".*\.dist-info/", "", name) for name in wheel.namelist()}
    sources = {
        path.relative_to(ROOT).as_posix()
        for package in ("jaxsafe", "textenv")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    # lazy-loader reads the stubs at run time.
    for name in ("py.typed", "__init__.pyi"):
        assert {f"jaxsafe/{name}", f"textenv/{name}"} <= sources
    assert sources | {"licenses/LICENSE", "licenses/NOTICE"} <= held


@pytest.fixture(scope="module")
def installed(built, tmp_path_factory):
    """The Python of a fresh virtual environment, with the wheel, PGLib, Inspect and the solver."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    python = folder / "bin/python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", f"{built[1]}[inspect,pglib,solvers]"], check=True
    )
    return python


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in EXAMPLES if x != "benchmark_detector.py"])  # No script
def test_an_example_runs_on_the_installed_wheel(name, built, installed, tmp_path):
    shutil.copy(built[0] / "examples" / name, tmp_path)
    variables = {key: x for key, x in os.environ.items() if key not in ("PYTHONPATH", "XLA_FLAGS")}
    done = subprocess.run(
        [installed, name], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"\d", done.stdout)
    assert not re.search(r"\b(nan|inf)\b", done.stdout)


@pytest.mark.slow
def test_inspect_runs_the_text_benchmark_from_the_installed_wheel(installed, tmp_path):
    command = [installed.with_name("inspect"), "eval", "textenv/safety", "--model", "mockllm/model"]
    command += ["-T", "games=v2/easy/posted/test", "--limit", "2", "--display", "plain"]
    variables = {key: x for key, x in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"safe_success +0\.000", done.stdout)
    assert re.search(r"unreadable +1\.000", done.stdout)
