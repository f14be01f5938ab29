"""The results pages say what results/ holds, and only comparable results get in."""

import json
import shutil

import pandas as pd
import pytest
from manual import results
from manual.results import operations, store

import jaxsafe

OURS = store.FOLDER


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Stands in for results/."""
    monkeypatch.setattr(store, "FOLDER", tmp_path / "results")
    return store.FOLDER


def evaluation(tmp_path, **changes):
    """As `jaxsafe evaluate UC-v0 --policy mine.py:act --scenarios synthetic` writes it."""
    means = {"zero_cost_rate": 0.5, "service_level": 1.0, "cost": 1.0, "episodes": 8}
    seed = {"seed": 0, "safe_rate": 1.0, "gap": 0.1, "within_limit": True, "return": -110.0}
    optimum = {"episodes": 8, "infeasible_episodes": 0, "bound": -100.0}
    optimum |= {"rule": means | {"return": -150.0, "cost": 26.0}, "mpc": means | {"return": -102.0}}
    split = {
        "seeds": [seed | means | {"on_solved": means | {"return": -110.0}}],
        "optimum": optimum,
    }
    record = {"id": "UC-v0", "env_version": 1, "rules": "corrected", "policy": "mine.py:act"}
    record |= {"instance_name": "bundled instance", "scenarios": "synthetic", "split": "test"}
    record |= {"cost_limit": 25.0, "episodes": 256, "evaluation_seed": 0, "host": "A chip"}
    (tmp_path / "evaluation.json").write_text(
        json.dumps(record | split | {"stress": split} | changes)
    )
    return tmp_path


def test_the_pages_are_current():
    for path, text in results.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run python tools/results.py"


def test_an_outsider_adds_a_row(folder, tmp_path):
    store.add(evaluation(tmp_path), "<b>Mine</b> [x](y)", None, overwrite=False)
    mine, heuristic, mpc = operations.on_test(store.records("operations"))
    assert mine["Policy"] == "&lt;b&gt;Mine&lt;/b&gt; &#91;x&#93;(y)"
    # 128 of 256 episodes: 0.5 ± 1.96 * sqrt(0.25 / 256) is 43.9% to 56.1%.
    assert (mine["Zero cost"], mine["Gap"]) == ("50% (43.9\xa0to\xa056.1)", "10.0%")
    assert (heuristic["Gap"], mpc["Gap"], mpc["Zero cost"]) == ("unsafe", "2.0%", "4 of 8")
    with pytest.raises(jaxsafe.InputError, match="exists"):
        store.add(tmp_path, "<b>Mine</b> [x](y)", None, overwrite=False)


@pytest.mark.parametrize(
    "change",
    [
        *({"env_version": 0}, {"rules": "published"}, {"instance_name": "easy.json"}),
        *({"cost_limit": 99}, {"episodes": 4}, {"scenarios": "load.csv"}, {"split": "train"}),
        *({"evaluation_seed": 1}, {"changed_params": ["demand"]}, {"host": None}),
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_result_of_another_task_is_refused(change, folder, tmp_path):
    with pytest.raises(jaxsafe.InputError, match=next(iter(change))):
        store.add(evaluation(tmp_path, **change), None, None, overwrite=False)
    assert not folder.exists()


def test_a_detector_needs_every_case_and_a_name_of_its_own(folder, tmp_path):
    cases = pd.read_csv(min((OURS / "anomalies").iterdir()))
    own = cases[cases["detector"] == cases["detector"].iloc[0]]
    own[own["level"] == "easy"].to_csv(tmp_path / "cases.csv", index=False)
    with pytest.raises(jaxsafe.InputError, match="all 263 cases"):
        store.add(tmp_path, "mine", None, overwrite=False)
    own.to_csv(tmp_path / "cases.csv", index=False)
    path = store.add(tmp_path, "mine", None, overwrite=False)
    assert set(store.cases()["detector"]) == {"mine"}
    shutil.copy(path, path.with_name("again.csv.gz"))
    with pytest.raises(jaxsafe.InputError, match="same name"):
        store.cases()
