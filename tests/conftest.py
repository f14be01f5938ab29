import gc
import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest
import shapes

shapes.install(["jaxsafe", "textenv"])

from jaxsafe import cli  # noqa: E402
from jaxsafe.core import registry  # noqa: E402


def pytest_configure(config):
    """Quick tests spend their time compiling, and unoptimised code compiles far sooner."""
    # Tracing makes millions of objects that live on, which the collector would keep going through.
    gc.set_threshold(100_000, 50, 100)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Or the commands that tests start would fill the user's own cache.
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "0"
    if config.option.markexpr.startswith("not slow"):
        flags = "--xla_backend_optimization_level=0"
        if version("jaxlib").startswith("0.10."):
            flags += " --xla_cpu_use_fusion_emitters=false"
        os.environ.setdefault("XLA_FLAGS", flags)


def pytest_collection_modifyitems(items):
    """Marks the parity tests in the JUnit report, for .ci/skips.py."""
    for item in items:
        if "reference" in item.fixturenames:
            item.user_properties.append(("parity", True))


@pytest.fixture
def reference():
    """The folder of upstream's configs and recordings."""
    folder = os.environ.get("JAXSAFE_REFERENCE")
    if not folder:
        pytest.skip("set JAXSAFE_REFERENCE to the folder of upstream's recordings")
    assert Path(folder).is_dir(), f"JAXSAFE_REFERENCE is {folder}, which is no folder"
    return Path(folder)


@pytest.fixture
def program():
    """What `command` runs."""
    return cli.main


@pytest.fixture
def command(program, capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, main=program):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def clean_registry(monkeypatch):
    """Forgets the ids that a test registers."""
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))


@pytest.fixture
def own_algorithms():
    """Forgets the algorithms that a test registers."""
    from jaxsafe.algorithms.registry import LEARNERS, NETWORKS

    before = dict(LEARNERS), dict(NETWORKS)
    yield
    for table, entries in zip((LEARNERS, NETWORKS), before, strict=True):
        table.clear()
        table.update(entries)


@pytest.fixture(autouse=True)
def _room_for_programs():
    from jaxsafe.core.runtime.devices import release_programs

    release_programs()


@pytest.fixture
def as_json(command):
    def run(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture(autouse=True)
def _clean_detectors():
    """Any command that is given a user's detector registers it."""
    from jaxsafe.detection import DETECTORS

    before = dict(DETECTORS)
    yield
    DETECTORS.clear()
    DETECTORS.update(before)
