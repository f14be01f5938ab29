"""What the sdist holds, and the wheel that is built from it."""

import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import jaxsafe

ROOT = Path(__file__).parents[1]


def build(project, target, out):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out / target]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    (built,) = (out / target).iterdir()
    return built


def test_a_wheel_from_the_sdist_holds_every_file_of_both_packages(tmp_path):
    with tarfile.open(build(ROOT, "sdist", tmp_path)) as sdist:
        sdist.extractall(tmp_path, filter="data")
    project = tmp_path / f"jaxsafe-{jaxsafe.__version__}"
    assert f"\nversion: {jaxsafe.__version__}\n" in (project / "CITATION.cff").read_text()
    with zipfile.ZipFile(build(project, "wheel", tmp_path)) as wheel:
        held = {re.sub(r".*\.dist-info/", "", name) for name in wheel.namelist()}
    sources = {
        path.relative_to(ROOT).as_posix()
        for package in ("jaxsafe", "textenv")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert {"jaxsafe/py.typed", "textenv/py.typed"} <= sources
    assert sources | {"licenses/LICENSE", "licenses/NOTICE"} <= held
