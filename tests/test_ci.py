"""`.ci/run` lets the parity tests skip only where their recordings are known to be absent."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CI = Path(__file__).parents[1] / ".ci"
PARITY, SKIPPED = '<properties><property name="parity" value="1"/></properties>', "<skipped/>"


def run(*command, **variables):
    variables = {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("cases", "reference", "status", "words"),
    [
        (["", PARITY], "here", 0, "1 parity tests ran"),
        (["", PARITY + SKIPPED], "", 0, "1 parity tests were SKIPPED"),
        (["", PARITY + SKIPPED], "here", 1, "has to run"),
        ([SKIPPED, PARITY + SKIPPED], "", 1, "has to run"),
        ([""], "here", 1, "No parity test"),
    ],
)
def test_which_skips_pass(cases, reference, status, words, tmp_path):
    report = tmp_path / "report.xml"
    report.write_text(f"<suite>{''.join(f'<testcase>{x}</testcase>' for x in cases)}</suite>")
    found, printed = run(sys.executable, CI / "skips.py", report, JAXSAFE_REFERENCE=reference)
    assert (found, words in printed) == (status, True)


@pytest.mark.parametrize(
    ("variables", "flags", "has_recordings", "expected"),
    [
        ({}, [], False, "none"),
        ({}, [], True, "/../shared/reference"),
        ({"CI": "true"}, [], True, "/../shared/reference"),
        ({"CI": "true"}, [], False, "or pass --without-reference."),
        ({"CI": "true"}, ["--without-reference"], False, "none"),
        ({"JAXSAFE_REFERENCE": "absent"}, [], True, "or pass --without-reference."),
    ],
)
def test_where_the_recordings_are_looked_for(variables, flags, has_recordings, expected, tmp_path):
    """In place of Python stands a script that names the folder, and ends the run."""
    script = shutil.copytree(CI, tmp_path / "checkout/.ci") / "run"
    if has_recordings:
        (tmp_path / "shared/reference").mkdir(parents=True)
    (python := tmp_path / "python").write_text("#!/bin/sh\necho ${JAXSAFE_REFERENCE:-none}; exit 1")
    python.chmod(0o755)
    assert run("bash", script, *flags, PYTHON=python, **variables)[1].strip().endswith(expected)
