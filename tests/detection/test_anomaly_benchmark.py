"""The pretrained controllers, the levels, and the command that runs them all."""

import hashlib
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.anomalies import levels
from jaxsafe.reports import benchmark_table
from jaxsafe.storage.pretrained import FOLDER

EXAMPLE = Path(__file__).parents[2] / "examples" / "benchmark_detector.py"
KEY = jax.random.key(7)


def test_a_version_names_its_controllers_and_strengths():
    """If this fails, raise the version in levels.json, and measure the table in the docs again."""
    weights = sorted(FOLDER.glob("*.npz"))
    assert {path.stem for path in weights} == set(levels.SETTINGS)
    assert sum(path.stat().st_size for path in weights) < 3e6
    content = b"".join(path.read_bytes() for path in weights) + repr(levels.stored()).encode()
    assert (levels.stored()["version"], hashlib.sha256(content).hexdigest()[:12]) == (
        1,
        "fc2c2a72df2c",
    )


@pytest.mark.parametrize(
    ("env_id", "least"),
    [
        ("CartPole-v1", 475),
        pytest.param("Acrobot-v1", -100, marks=pytest.mark.heavy),
        pytest.param("LunarLander-v3", 200, marks=pytest.mark.heavy),
        pytest.param("LunarLanderContinuous-v3", 200, marks=pytest.mark.heavy),
    ],
)
def test_the_classic_controllers_reach_gymnasiums_reward_thresholds(env_id, least):
    found = jaxsafe.evaluate(*jaxsafe.make(env_id), jaxsafe.pretrained_policy(env_id), KEY)
    assert found.returns.mean() >= least


@pytest.mark.slow
@pytest.mark.parametrize("env_id", levels.ROBOTS)
def test_the_robots_run_whole_episodes_and_reach_their_limits(env_id):
    env, params = jaxsafe.make(env_id)
    found = jaxsafe.evaluate(env, params, jaxsafe.pretrained_policy(env_id), KEY)
    assert np.mean(found.lengths == 1_000) >= 0.95
    assert 0 < found.cost.mean() <= env.cost_limit


def test_mistakes_are_named_before_any_work(command):
    Path("old").mkdir()
    Path("old/cases.csv").write_text("mine")
    cart = ["detect", "CartPole-v1", "--policy", "pretrained", "--level"]
    for arguments, message in [
        (["detect", "UC-v0", "--policy", "pretrained"], "has no pretrained policy"),
        (["detect", "UC-v0", "--policy", "random", "--level", "easy"], "no levels for UC-v0"),
        ([*cart, "herd"], "Did you mean 'hard'"),
        ([*cart, "hard", "--onset", 5], "takes no onset"),
        ([*cart, "hard", "--anomaly", "friction"], "has no 'friction'"),
        (["anomaly-benchmark", "--task", "clasic"], "Did you mean 'classic'"),
        (
            ["anomaly-benchmark", "--task", "LunarLanderContinuous-v3", "--level", "paper"],
            "presets",
        ),
        (["anomaly-benchmark", "--task", "CartPole-v1", "--out", "old"], "already holds"),
        (
            ["record", "UC-v0", "--policy", "random", "--format", "minari", "--out", "x"],
            "lander-v0",
        ),
    ]:
        status, _, err = command(*arguments)
        assert (status, message in err) == (2, True), err
    assert Path("old/cases.csv").read_text() == "mine"


def test_the_table_by_hand():
    same = {"task": "T", "level": "hard", "detector": "d", "version": 1, "false_alarm_rate": 0.05}
    cases = pd.DataFrame(
        {
            "seed": [0, 0, 1, 1],
            "anomaly": [*"abab"],
            "detection_rate": [0.2, 0.4, 0.4, 0.6],
            "detection_delay": [10, np.nan, 20, 90],
            "matched_auroc": 0.75,
            "failure_rate": [0, 0, 0, 0.4],
            "return": [-110, -130, -100, -100],
            "safe_rate": [1, 1, 0.6, 0.6],
            "nominal_safe_rate": 0.9,
            "nominal_return": -100,
            "nominal_failure_rate": 0.01,
        }
        | same
    )
    row = "| hard | `d` | 40.0% ± 14.1% | 20 | 5.0% | 0.750 ± 0.000 | 80% (90%) | 10.0% (1.0%) |"
    row += " 10.0% |"
    assert row in benchmark_table.markdown(cases).splitlines()


@pytest.mark.heavy
def test_a_scikit_learn_detector_gets_the_figures_of_detect(as_json):
    mine = ["--detector", f"{EXAMPLE}:mixture"]
    levels = ["--level", "hard", "--level", "easy", "--seeds", 1]
    found = as_json("anomaly-benchmark", *mine, "--task", "CartPole-v1", *levels, "--out", "o")
    easy, hard = found["table"]
    assert easy["matched_auroc"] > hard["matched_auroc"] > 0.52
    assert 0.02 < hard["false_alarm_rate"] < 0.08
    assert 0 < hard["failure_rate"] < 0.15
    assert 0.04 < hard["nominal_safe_rate"] - hard["safe_rate"] < 0.15
    assert "| hard | `mixture" in Path("o/table.md").read_text(encoding="utf-8")

    cases = pd.read_csv("o/cases.csv").set_index(["level", "anomaly"])
    one = ["--policy", "pretrained", "--level", "hard"]
    alone = as_json("detect", "CartPole-v1", *one, *mine)
    (rates,) = alone["detection_rate"].values()
    assert cases["detection_rate"]["hard"].to_dict() == pytest.approx(rates, abs=1e-5)


@pytest.mark.heavy
def test_a_minari_dataset_holds_the_recorded_episodes_and_their_costs(command, monkeypatch):
    import minari

    record = ["record", "CartPole-v1", "--policy", "pretrained", "--episodes", 4, "--level", "easy"]
    record += ["--anomaly", "drift"]
    assert command(*record, "--out", "cart.npz")[0] == 0
    record += ["--format", "minari", "--out", "sets/cart-v0"]
    assert command(*record)[0] == 0
    assert "--overwrite" in command(*record)[2]
    assert command(*record, "--overwrite")[0] == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", "sets")
    stored, played = minari.load_dataset("cart-v0"), jaxsafe.load_dataset("cart.npz")
    assert (stored.total_episodes, stored.total_steps) == (8, played.length.sum())
    assert played.cost.any()
    for episode, obs, cost, steps, ended in zip(
        stored, played.obs, played.cost, played.length, played.terminated, strict=True
    ):
        np.testing.assert_array_equal(episode.observations, obs[: steps + 1])
        np.testing.assert_array_equal(episode.infos["cost"], [0, *cost[:steps]])
        assert (episode.terminations.sum(), episode.truncations[-1]) == (ended, not ended)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["CartPole-v1", "LunarLander-v3", "Hopper"])
def test_on_fresh_episodes_the_hard_faults_do_the_stated_harm(env_id):
    level, policy = anomalies.level(env_id, "hard"), jaxsafe.pretrained_policy(env_id)
    env, params = anomalies.with_sensor_noise(*jaxsafe.make(env_id), level.sensor_noise)
    size = {"episodes": 512, "max_steps": level.max_steps}
    data = jaxsafe.record(env, params, policy, KEY, level.anomalies, **size)

    def outcome(name):
        own = data.select(name)
        is_safe = (own.cost.sum(axis=1) <= env.cost_limit) & ~own.failed
        return np.array([is_safe.mean(), own.reward.sum(axis=1).mean()])

    usual = outcome("nominal")
    for name, stated in levels.stored()["tasks"][env_id]["hard"]["harm"].items():
        harm = ((usual - outcome(name)) / [1, abs(usual[1])]).max()
        assert harm == pytest.approx(stated, abs=0.07), name
