import json

import pytest


@pytest.fixture
def as_json(command):
    def run(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def clean_detectors():
    from jaxsafe.detection import DETECTORS

    before = dict(DETECTORS)
    yield
    DETECTORS.clear()
    DETECTORS.update(before)
