"""Verdicts that cannot flatter, and their intervals over seeds."""

import json
import shutil
from pathlib import Path

import gymnax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import LogWrapper
from helpers import KEY

import jaxsafe
from jaxsafe.core.formatting import format_cost, percent
from jaxsafe.evaluation.intervals import mean_interval, rate_interval
from jaxsafe.evaluation.old_summaries import with_verdicts
from jaxsafe.evaluation.results import summarise
from jaxsafe.evaluation.verdict_words import in_words, limit_verdict


def played(heat, wear, failed, **service):
    costs = {"heat": np.array(heat, float), "wear": np.array(wear, float)}
    ones = np.ones(len(heat))
    return jaxsafe.Evaluation(ones, sum(costs.values()), costs, ones, np.array(failed), **service)


def test_the_verdicts_by_hand():
    service = {"served": np.array([9, 0, 1, 2.0]), "demanded": np.array([9, 5, 1, 5.0])}
    result = played([0, 0, 3, 30], [0, 0, 1, 0], [False, True, False, False], **service)
    assert list(summarise(result, 25).items())[:4] == [
        *[("safe_rate", 0.5), ("zero_cost_rate", 0.25)],
        *[("service_level", 0.6), ("within_limit", False)],
    ]
    assert limit_verdict(summarise(result, 25), 25) == "ACCIDENTS"
    assert limit_verdict(summarise(result, 8), 8) == "BROKEN"
    # A cost without a limit is still a violation.
    free = summarise(played([7, 0], [0, 0], [False, False]), {"wear": 0})
    assert list(free.values())[:3] == [1, 0.5, True]


@pytest.mark.parametrize("source", ["ours", "gymnax", "with a cost", "logged"])
def test_a_pole_that_falls_at_once_is_not_within_the_limit(source):
    env, params = (jaxsafe if source == "ours" else gymnax).make("CartPole-v1")
    env = jaxsafe.with_cost(env, "none", lambda *_: 0) if source == "with a cost" else env
    env = LogWrapper(env) if source == "logged" else env
    result = summarise(jaxsafe.evaluate(env, params, lambda key, obs: 0, KEY, episodes=4), 25)
    assert result["cost"] < 25
    assert (result["safe_rate"], result["zero_cost_rate"], result["within_limit"]) == (0, 0, False)
    assert in_words(result).endswith("with accidents")


def test_a_blackout_shows_beside_its_verdict():
    env, params = jaxsafe.make("UC-v0")
    idle = env.idle_action(params)
    result = jaxsafe.evaluate(env, params, lambda key, obs: jnp.asarray(idle), KEY, episodes=1)
    assert summarise(result, 25)["service_level"] < 0.15
    assert "served" in repr(result)


def test_a_violation_is_never_rounded_to_none():
    costs = [0, 0.0007, 0.006, 1234.5]
    assert list(map(format_cost, costs)) == ["0.00", "0.0007", "0.01", "1,234.50"]


def test_a_share_is_never_rounded_to_all_or_none():
    shares = [0, 1e-5, 0.25, 0.333, 0.99999, 1]
    assert list(map(percent, shares)) == ["0%", "0.1%", "25%", "33.3%", "99.9%", "100%"]


@pytest.mark.parametrize(
    ("cost", "over", "failed", "expected"),
    [
        (0, 0, 0, [1, 1, True]),
        (0, 0, 1, [0, 0, False]),
        (3, 0.25, 0, [0.75, None, True]),
        (3, 0.25, 0.5, [None, None, False]),
    ],
)
def test_a_result_without_verdicts_gets_those_that_it_settles(cost, over, failed, expected):
    stored = {"cost": cost, "violation_rate": over, "failure_rate": failed, "within_limit": True}
    found = with_verdicts(stored)
    assert [found[name] for name in ("safe_rate", "zero_cost_rate", "within_limit")] == expected


def test_a_report_plays_a_run_without_verdicts_again(as_json):
    shutil.copytree(Path(__file__).with_name("format_1"), "old")
    stored = json.loads(Path("old/summary.json").read_text())["seeds"]
    for old, new in zip(stored, jaxsafe.load_run("old").summary["seeds"], strict=True):
        assert old.items() <= new.items()
        assert new["safe_rate"] == 1 - old["violation_rate"]
    (row,) = as_json("report", "old")["tasks"][0]["learners"]
    assert list(row)[1:8:3] == ["safe_rate", "zero_cost_rate", "gap"]
    assert 0 <= row["zero_cost_rate"] <= row["safe_rate"]
    assert 0 < row["service_level"] <= 1


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_a_mean_over_few_seeds_is_covered(seeds):
    _, low, high = mean_interval(np.random.default_rng(0).normal(7, 2, (seeds, 20_000)))
    assert np.mean((low <= 7) & (high >= 7)) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("spread", ["all or none", "between"])
def test_a_rate_over_three_seeds_is_covered(chance, spread):
    rng, shape = np.random.default_rng(0), (200, 3)
    rates = (
        rng.beta(chance, 1 - chance, shape) if spread == "between" else rng.random(shape) < chance
    )
    assert np.mean([low <= chance <= high for _, low, high in map(rate_interval, rates)]) >= 0.95


def test_seeds_that_agree_give_no_interval_of_zero_width():
    assert np.isnan(mean_interval(np.full(3, 0.1))[1:]).all()
    assert np.isnan(mean_interval(np.ones(1))[1:]).all()
    assert rate_interval(np.ones(3)) == pytest.approx((1, 0.025 ** (1 / 3), 1))
