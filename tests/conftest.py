import os
from pathlib import Path

import pytest


@pytest.fixture
def reference():
    """The folder of upstream's configs and recordings."""
    folder = os.environ.get("JAXSAFE_REFERENCE")
    if not folder:
        pytest.skip("set JAXSAFE_REFERENCE to the folder of upstream's recordings")
    return Path(folder)
