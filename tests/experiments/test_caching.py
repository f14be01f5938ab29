"""The commands' cache of compiled programs."""

import os
import subprocess
import sys

import pytest

from jaxsafe.cli import caching

# What a command does, and then how many programs JAX took from the cache.
PROGRAM = """
from jaxsafe.cli.caching import keep_programs
keep_programs()
import jax, numpy
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
print(jax.jit(lambda x: (x * x).sum())(numpy.arange(4)), sum("cache_hits" in e for e in events))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The cache of a new user."""
    kept = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    monkeypatch.setattr(os, "environ", kept | {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.delitem(sys.modules, "jax")
    return tmp_path / "jaxsafe" / "programs"


def run():
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.slow
def test_a_second_command_reuses_a_program_and_a_damaged_one_only_costs_time(folder):
    assert [run(), run()] == [["14", "0"], ["14", "1"]]
    (entry,) = folder.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run() == ["14", "0"]


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.parent.write_text("a file in the way")
    caching.keep_programs()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


@pytest.mark.parametrize(
    "own", [{"JAX_COMPILATION_CACHE_DIR": "mine"}, {"JAX_ENABLE_COMPILATION_CACHE": "False"}]
)
def test_the_users_setting_wins(folder, own):
    os.environ.update(own)
    caching.keep_programs()
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == own.get("JAX_COMPILATION_CACHE_DIR")
    assert not folder.exists()


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(caching, "MAX_BYTES", 25)
    folder.mkdir(parents=True)
    for name, read, written in [("a", 400, 100), ("b", 200, 200), ("c", 300, 300)]:
        (entry := folder / f"{name}-cache").write_bytes(bytes(10))
        os.utime(entry, (read, written))
    caching.keep_programs()
    assert sorted(path.name for path in folder.glob("*-cache")) == ["a-cache", "c-cache"]
