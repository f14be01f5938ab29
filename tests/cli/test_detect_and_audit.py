import json
from pathlib import Path

import numpy as np
import pytest

import jaxsafe

QUICK = ["--steps", 64, "--set", "num_envs=8", "--set", "rollout_steps=4", "--set", "hidden=[4]"]


@pytest.mark.heavy
def test_train_under_faults_then_detect_and_audit(command, as_json):
    train = ["train", "CartPole-v1", *QUICK, "--out", "run"]
    summary = as_json(*train, "--anomaly", "shutdown", "--sensors", "theta")
    assert summary["training_faults"] == {"kinds": ["shutdown"], "sensors": ["theta"]}
    assert "its training_faults is" in command(*train, "--resume")[2]

    # This policy falls long before the usual onset of 100, so an earlier one is taken.
    found = as_json("detect", "run", "--detector", "linear", "--max-steps", 30)
    assert found["fault"]["onset"] < 10
    areas = found["matched_auroc"]["linear"]
    assert list(areas) == ["wind", "noise", "shutdown", "calibration", "drift"]
    assert areas["noise"] > 0.95
    assert found["nominal_control"]["linear"]["matched_auroc"] == pytest.approx(0.5, abs=0.03)
    assert 0.02 < found["false_alarm_rate"]["linear"] < 0.08
    assert json.loads(Path("run", found["files"][0]).read_text()) == found
    assert jaxsafe.load_detector(Path("run", found["files"][1])).detector.name == "linear"
    status, out, _ = command("detect", "run", "--detector", "linear", "--max-steps", 30)
    assert (status, "Matched AUROC" in out) == (0, True)

    audit = as_json("audit", "run", "--anomaly", "bias", "--detector", "none", "--episodes", 256)
    assert audit["nominal"]["return"] == summary["seeds"][0]["return"]
    assert len(audit["cells"]) == 4 * 8
    assert "trained under shutdown" in Path("run", audit["files"][1]).read_text(encoding="utf-8")

    for arguments, message in [
        (["detect", "run", "--set", "horizon=3"], "begin with one of innovations"),
        (["detect", "run", "--set", "riqn.horizn=3"], "Did you mean 'horizon'"),
        (["audit", "run", "--fallback", "rule"], "has no heuristic"),
        (["audit", "run", "--strengths", "a,b"], "--strengths takes a number"),
        (["audit", "run", "--false-alarm-rate", 5], "between 0 and 1"),
        ([*train, "--sensors", "0"], "Name its kind"),
    ]:
        status, _, err = command(*arguments)
        assert (status, message in err) == (2, True), err


@pytest.mark.slow
def test_the_fifteen_classic_cases(as_json):
    found = []
    for env_id in ("CartPole-v1", "Acrobot-v1", "LunarLander-v3"):
        as_json("train", env_id, "--out", env_id)
        found.append(report := as_json("detect", env_id))
        for name, control in report["nominal_control"].items():
            assert control["matched_auroc"] == pytest.approx(0.5, abs=0.03)
            assert 0.02 <= report["false_alarm_rate"][name] <= 0.08
    mean = {
        n: np.mean([list(r["matched_auroc"][n].values()) for r in found])
        for n in report["detectors"]
    }
    assert mean["riqn"] >= 0.85
    assert mean["gaussian"] >= max(0.92, mean["linear"])
