import os
from pathlib import Path

import pytest

from jaxsafe.core import registry


@pytest.fixture
def reference():
    """The folder of upstream's configs and recordings."""
    folder = os.environ.get("JAXSAFE_REFERENCE")
    if not folder:
        pytest.skip("set JAXSAFE_REFERENCE to the folder of upstream's recordings")
    return Path(folder)


@pytest.fixture
def clean_registry(monkeypatch):
    """Forgets the ids that a test registers."""
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
