"""The commands' cache of compiled programs."""

import os
import subprocess
import sys
import zlib

import pytest
from jax._src import compilation_cache

from jaxsafe.cli import caching

# What a command does, and then how many programs JAX took from the cache.
PROGRAM = """
from jaxsafe.cli.caching import enable_cache
enable_cache()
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
    monkeypatch.setattr(compilation_cache, "get_file_cache", compilation_cache.get_file_cache)
    monkeypatch.delitem(sys.modules, "jax")
    return tmp_path / "jaxsafe" / "programs"


def run():
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.slow
def test_a_second_command_reuses_a_program_and_a_damaged_one_is_made_again(folder):
    assert [run(), run()] == [["14", "0"], ["14", "1"]]
    (entry,) = folder.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert [run(), run()] == [["14", "0"], ["14", "1"]]


@pytest.mark.parametrize(
    "spoil", [lambda own, other: b"", lambda own, other: own[:-1] + b"?", lambda own, other: other]
)
def test_an_entry_that_is_not_what_was_stored_is_never_given_to_jax(tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(compilation_cache, "get_file_cache", compilation_cache.get_file_cache)
    caching.check_entries()
    cache, _ = compilation_cache.get_file_cache(str(tmp_path))
    cache.put("a", b"first")
    cache.put("b", b"second")
    own, other = sorted(tmp_path.iterdir())
    own.write_bytes(spoil(own.read_bytes(), other.read_bytes()))
    assert (cache.get("a"), cache.get("b")) == (None, b"second")
    cache.put("a", b"first")
    assert cache.get("a") == b"first"


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.parent.write_text("a file in the way")
    caching.enable_cache()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


@pytest.mark.parametrize(
    "own", [{"JAX_COMPILATION_CACHE_DIR": "mine"}, {"JAX_ENABLE_COMPILATION_CACHE": "False"}]
)
def test_the_users_setting_wins(folder, own):
    os.environ.update(own)
    caching.enable_cache()
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == own.get("JAX_COMPILATION_CACHE_DIR")
    assert not folder.exists()


def test_the_entries_used_longest_ago_make_room_and_other_files_never(folder, monkeypatch):
    monkeypatch.setattr(caching, "MAX_BYTES", 250)
    folder.mkdir(parents=True)
    key, ours = "0" * 64, caching.MARK
    files = [
        (f"a-{key}-checked-cache", ours, 400, 100),
        (f"b-{key}-checked-cache", ours, 200, 200),
        (f"c-{key}-checked-cache", ours, 300, 300),
        (f"d-{key}-cache", zlib.compress(b"without a checksum"), 100, 100),
        (f"e-{key}-cache", b"mine", 100, 100),
        ("my-cache", ours, 100, 100),
    ]
    for name, content, read, written in files:
        (folder / name).write_bytes(content.ljust(100))
        os.utime(folder / name, (read, written))
    caching.enable_cache()
    assert sorted(path.name[0] for path in folder.glob("*-cache")) == ["a", "c", "e", "m"]
