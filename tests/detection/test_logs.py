"""Detectors on recorded episodes: scored where there are labels, and listed where not."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import autoregression

import jaxsafe
from jaxsafe import Dataset
from jaxsafe.robustness import stretches

SENSORS = ["flow", "=cmd()", "$heat$"]


def frame(seed, rows, faulty=slice(0)):
    obs, action = (x[0] for x in autoregression(seed, 1, rows))
    obs[faulty, 1] += 20 * (-1) ** np.arange(len(obs[faulty]))
    return pd.DataFrame(obs[:-1], columns=SENSORS).assign(action=action, t=10 * np.arange(rows))


def test_a_long_log_gets_its_alarms_with_the_sensor_and_a_plot(command, as_json):
    frame(0, 4_001).to_csv("good.csv")
    frame(1, 700, slice(400, 420)).iloc[:, ::-1].to_csv("today.csv", index=False)
    asked = ["detect", "today.csv", "--nominal", "good.csv", "--detector", "linear", "--out", "o"]
    found = as_json(*asked)
    (alarm,) = (x for x in found["alarms"] if x["firings"] > 1)
    assert 400 <= alarm["first_row"] <= 406
    assert (alarm["line"], alarm["time"]) == (alarm["first_row"] + 2, f"{alarm['first_row']}0")
    assert alarm["sensor"] == "=cmd()"
    # 80 stretches of 50 steps, of which 40 set the threshold; 699 steps are watched.
    assert found["expected_false_alarms"] == pytest.approx(699 / 50 / 41)
    stored, table, plot, _ = (Path("o", name) for name in found["files"])
    assert json.loads(stored.read_text()) == found
    assert ",'=cmd()" in table.read_text()
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert "=cmd()" in command(*asked)[1]

    frame(2, 300).to_csv("short.csv")
    frame(2, 4_001).drop(columns="flow").to_csv("other.csv")
    frame(2, 4_001).assign(flow=np.nan).to_csv("gaps.csv")
    for arguments, message in [
        (["today.csv"], "--nominal FILE"),
        (["lost.csv"], "lost.csv: cannot be read"),
        (["today.csv", "--nominal", "today.csv"], "hold the same log"),
        (["today.csv", "--nominal", "short.csv"], "short.csv: too little is nominal"),
        (["today.csv", "--nominal", "other.csv"], "other sensors than other.csv: flow"),
        (["today.csv", "--nominal", "gaps.csv"], "gaps.csv: line 2: flow has no finite"),
        (["short.csv", "--nominal", "good.csv", "--out", "o"], "results for another log"),
        (["today.csv", "--nominal", "good.csv", "--ignore", "Flow"], "no log has such a column"),
        (["today.csv", "--level", "hard"], "--level is for playing a policy"),
        (["CartPole-v1", "--nominal", "good.csv"], "--nominal goes with a log"),
    ]:
        status, _, err = command("detect", *arguments)
        assert (status, message in err) == (2, True), err


def test_sound_logs_have_about_the_false_alarms_that_are_foretold():
    def log(seed, episodes):
        return Dataset.from_arrays(autoregression(seed, episodes, 12)[0])

    watched = log(1, 2_000)
    watched.obs[5, 7, 2] = np.nan
    found = jaxsafe.watch_logs(watched, log(0, 1_998), detector="linear")
    assert found.report["expected_false_alarms"] == pytest.approx(100, rel=0.03)
    assert 60 < len(found.alarms) < 140
    dead = found.alarms.set_index("episode").loc[5]
    assert (dead["first_row"], dead["sensor"]) == (7, "obs_2")


def test_an_alarm_at_an_accident_is_too_late(command, as_json):
    obs, action = autoregression(0, 200, 12)
    obs[100:, 12, 0] += 1e6
    onsets, names = np.repeat([-1, 11], 100), np.repeat(["", "crash", "jolt"], [100, 50, 50])
    log = Dataset.from_arrays(
        obs, action, onsets=onsets, anomalies=names, rewards=np.ones((200, 12))
    )
    known = log.about | {"unknown": ["cost"]}
    jaxsafe.save_dataset("log.npz", replace(log, failed=names == "crash", about=known))
    asked = ["detect", "log.npz", "--detector", "linear", "--set", "linear.half_life=0"]
    found = as_json(*asked)
    assert found["detection_rate"]["linear"] == {"crash": 0, "jolt": 1}
    assert found["matched_auroc"]["linear"] == {"crash": 1, "jolt": 1}
    assert found["outcomes"]["crash"] == {"failure_rate": 1, "return": 12, "cost": None}
    assert found["episodes"] == {"fitting": 35, "tuning": 10, "thresholds": 30}
    assert "Accidents" in command(*asked)[1]


def test_steps_before_an_onset_are_nominal_and_no_later_one_is():
    """Every reading is its row's number."""
    logs = {"log": Dataset.from_arrays(np.arange(5_000.0), onsets=2_030)}
    how = stretches.plan(logs, logs, 0.05, labelled=True)
    assert how == (25, True)
    learning, control = stretches.deal(logs, how, np.random.default_rng(0), 0.05, control=True)
    rows = np.concatenate([part.obs[:, 1:].ravel() for part in (*learning, control)])
    assert sorted(rows) == list(range(1, 2_026))

    obs = autoregression(0, 3, 2_000)[0]
    obs[:, 1_501:] *= 30
    found = jaxsafe.detect_logs(Dataset.from_arrays(obs, onsets=1_500), detectors="linear")
    assert found.report["detection_rate"] == {"linear": {"anomaly": 1}}
    assert found.report["detection_delay"]["linear"]["anomaly"] < 8


def test_long_episodes_beside_short_nominal_ones_raise_no_more_alarms_than_foretold():
    rng = np.random.default_rng(0)
    lengths = 5 + rng.exponential(40, 400).astype(int)
    nominal = Dataset.from_arrays([rng.normal(size=(rows, 2)) for rows in lengths])
    sound = rng.normal(size=(100, 300, 2))
    found = jaxsafe.watch_logs(Dataset.from_arrays(sound), nominal, detector="linear")
    assert len(found.alarms) < 3 * found.report["expected_false_alarms"] < 25
    sham = Dataset.from_arrays(sound, onsets=10, rewards=np.ones((100, 299)))
    report = jaxsafe.detect_logs(sham, nominal=nominal, detectors="linear").report
    assert report["detection_rate"]["linear"]["anomaly"] < 0.15
    assert report["outcomes"]["anomaly"]["return"] == 299


def test_what_would_bias_the_metrics_is_refused():
    obs = autoregression(0, 40, 200)[0]
    labelled = Dataset.from_arrays(obs, onsets=np.repeat([-1, 3], 20))
    with pytest.raises(jaxsafe.InputError, match="takes 30 nominal episodes, and there are 20"):
        jaxsafe.detect_logs(labelled)
    with pytest.raises(jaxsafe.InputError, match="log 2: has no labels"):
        jaxsafe.detect_logs([labelled, Dataset.from_arrays(obs)])
