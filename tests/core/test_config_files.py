"""Config files as people save them, and as they get them wrong."""

import json

import pytest
from helpers import assert_same_trees

import jaxsafe
from jaxsafe.core import config

TEXT = json.dumps(jaxsafe.generate("SupplyChain-v0"), indent=2)


def load(tmp_path, content):
    path = tmp_path / "mon réseau.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return jaxsafe.make("SupplyChain-v0", config=str(path))


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace('"T": 30', '"T": 30.0').replace(".0,", ","),
        TEXT.replace('"(2,1)"', '"( 2, 1 )"'),
        json.dumps(json.loads(TEXT)["env_init_cfgs"]),
    ],
    ids=["byte-order mark", "UTF-16", "CRLF", "whole numbers", "blanks", "no envelope"],
)
def test_harmless_differences_change_nothing(tmp_path, content):
    assert_same_trees(load(tmp_path, content)[1], jaxsafe.make("SupplyChain-v0")[1])


MISTAKES = {
    "is empty": "",
    "line 3, column 14: JSON has no comments": TEXT.replace('"T": 30,', '"T": 30, // days'),
    "no comma before a closing bracket": '{"T": 30,}',
    "straight double quotes": "{'T': 30}",
    "not valid JSON": TEXT[:200],
    "not UTF-8": '{"né": 1}'.encode("cp1252"),
    "one JSON object": "[1]",
    "T: is given twice": TEXT.replace('"T": 30,', '"T": 30, "T": 5,'),
    "nested past": '{"T":' + "[" * 40 + "]" * 40 + "}",
    "past the limit of 32 levels": "[" * 200_000,
    "lead_time: unknown key. Did you mean 'lead_times'": TEXT.replace("lead_times", "lead_time"),
    "T: is missing": TEXT.replace('"T": 30,', ""),
    "T: must be a number, not true": TEXT.replace('"T": 30', '"T": true'),
    "T: should be a valid integer": TEXT.replace('"T": 30', '"T": 30.5'),
    "T: should be less than or equal to 100000": TEXT.replace('"T": 30', '"T": 1000000000000'),
    r"demand_parameters\[mean\]: should be a finite": TEXT.replace('"mean": 24', '"mean": NaN'),
    "past the limit of 1e": TEXT.replace('"mean": 24', '"mean": 1e300'),
    "below the limit of 1e-15": TEXT.replace(
        '"production_yield": {', '"production_yield": {"9": 1e-50,'
    ),
    "spelt differently": TEXT.replace('"lead_times": {', '"lead_times": {"(2, 1)": 4,'),
    "T: stands beside env_init_cfgs": TEXT.replace("{", '{"T": 5,', 1),
    "num_gen: unknown key": json.dumps(jaxsafe.generate("UC-v0")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_an_error_names_the_file_and_the_cause(tmp_path, message):
    with pytest.raises(jaxsafe.ConfigError, match=f"(?s)mon réseau.json:.*{message}"):
        load(tmp_path, MISTAKES[message])


def test_unreadable_and_oversized_files(tmp_path, monkeypatch):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(jaxsafe.ConfigError, match="cannot be read"):
            jaxsafe.make("UC-v0", config=path)
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 100)
    with pytest.raises(jaxsafe.ConfigError, match="past the limit"):
        load(tmp_path, TEXT)
