import json

import pytest
from kitchen import kitchen


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TEXTENV_CACHE", str(tmp_path_factory.getbasetemp() / "compiled"))


@pytest.fixture
def game_file(tmp_path):
    path = tmp_path / "kitchen.json"
    path.write_text(json.dumps(kitchen()))
    return path
