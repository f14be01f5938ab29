"""An environment's version changes whenever its numbers do, and every result records it."""

import json
from pathlib import Path

import fingerprints
import pytest
from helpers import KEY
from toys import Dial

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.core import registry

RECORDS = json.loads(fingerprints.RECORDS.read_text())
TINY = {"steps": 64, "num_envs": 4, "rollout_steps": 8, "hidden": [4], "progress": False}


def marked(env_id):
    is_slow = "Mod-v" in env_id and not env_id.startswith("CartPole")
    return pytest.param(env_id, marks=pytest.mark.slow if is_slow else pytest.mark.heavy)


def same(found, recorded):
    return found.keys() == recorded.keys() and all(
        found[case] == pytest.approx(sums, rel=1e-5) for case, sums in recorded.items()
    )


@pytest.mark.parametrize("env_id", list(map(marked, jaxsafe.list_envs())))
def test_an_id_plays_the_numbers_of_its_version(env_id):
    version = str(jaxsafe.make(env_id)[0].version)
    assert version in RECORDS.get(env_id, {}), "run python tools/fingerprints.py"
    found, recorded = fingerprints.fingerprint(env_id), RECORDS[env_id][version]
    assert same(found, recorded), f"Raise its version: it plays {found}, not {recorded}."


@pytest.mark.parametrize("change", [{"force_mag": 10.1}, {"safe_theta": 0.1}])
def test_a_slight_change_shows(change, monkeypatch):
    changed = jaxsafe.make("CartPole-v1", **change)
    monkeypatch.setattr(jaxsafe, "make", lambda *_: changed)
    assert not same(fingerprints.fingerprint("CartPole-v1"), RECORDS["CartPole-v1"]["1"])


@pytest.fixture
def dial_at(clean_registry):
    def register(version):
        jaxsafe.register("dial", type("Dial", (Dial,), {"version": version}), overwrite=True)
        return jaxsafe.make("dial")

    return register


def test_wrappers_and_datasets_keep_the_version(dial_at):
    env, params = dial_at(3)
    assert anomalies.inject(env, params, anomalies.noise(1.0))[0].version == 3
    data = jaxsafe.record(env, params, jaxsafe.random_policy(env, params), KEY, {}, episodes=2)
    assert data.about["env_version"] == 3


@pytest.mark.heavy
def test_results_of_two_versions_stay_apart(dial_at, as_json, command):
    old = jaxsafe.train(*dial_at(1), out="runs/old", **TINY)
    as_json("evaluate", "dial", "--policy", "random", "--out", "random")
    new = jaxsafe.train(*dial_at(2), out="runs/new", **TINY)
    assert (old.summary["env_version"], new.summary["env_version"]) == (1, 2)
    assert json.loads(Path("runs/new/run.json").read_text())["env_version"] == 2

    tasks = as_json("report", "runs")["tasks"]
    assert {(x["env_version"], "version 2" in x["title"]) for x in tasks} == {(1, False), (2, True)}
    again = as_json("evaluate", "runs/old")
    assert (again["env_version"], again["trained_on_version"]) == (2, 1)
    status, _, error = command("evaluate", "dial", "--policy", "random", "--out", "random")
    assert (status, "another env_version" in error) == (2, True)
    with pytest.raises(jaxsafe.InputError, match="began on version 1 of dial"):
        jaxsafe.train(*dial_at(2), out="runs/old", resume=True, **TINY)

    del registry._REGISTRY["dial"]
    assert "add --import" in command("evaluate", "runs/new")[2]
