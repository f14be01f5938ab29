"""Charts: what is drawn is what happened."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import OPERATIONS
from PIL import Image
from toys import Walk, made, stride

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.core.wrappers import core_of
from jaxsafe.envs.panels import Bar, bars_where

KEY = jax.random.key(5)
WALK, PARAMS = made(Walk)


def legends(figure):
    boxes = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    return [text.get_text() for box in boxes for text in box.get_texts()]


def test_bars_are_the_unbroken_runs_of_each_row():
    flags = np.array([[1, 1, 0, 1], [0, 1, 1, 0]], bool).T
    assert bars_where(flags, 7) == [Bar(0, 0, 2, 7), Bar(0, 3, 1, 7), Bar(1, 1, 2, 7)]


def test_violations_and_the_onset_are_marked_where_they_happen(tmp_path):
    env, params = anomalies.inject(WALK, PARAMS, anomalies.shutdown(onset=2))
    env = jaxsafe.with_cost(env, r"_$\frac$", lambda s, a, after, p: after.time == 1)
    chart = jaxsafe.render(env, params, stride(0.0), KEY, title=r"$\x$")
    assert repr(chart) == "<Chart of Walk: 6 steps, return 0.0, cost 1, anomaly after step 2>"
    assert {r"_$\frac$", "the anomaly begins, after step 2"} <= set(legends(chart.figure))
    for axes in chart.figure.axes:
        (span,) = axes.collections[-1].get_paths()
        assert (span.vertices[:, 0].min(), span.vertices[:, 0].max()) == (0, 1)
        assert list(axes.lines[-1].get_xdata()) == [2, 2]
    # Drawing would fail if either name were read as mathematics.
    assert Image.open(chart.save(tmp_path / "new" / "walk.PNG")).format == "PNG"
    with pytest.raises(jaxsafe.InputError, match=r"saved as \.png, \.pdf, \.svg"):
        chart.save(tmp_path / "walk.gif")


def test_an_episode_is_that_of_evaluate_and_may_outlast_a_chunk():
    params, policy = PARAMS.replace(max_steps_in_episode=200), stride(0.025)
    totals = jaxsafe.evaluate(WALK, params, policy, KEY, episodes=3)
    episode = jaxsafe.render(WALK, params, policy, KEY, episode=2).episode
    assert episode.length == totals.lengths[2] > 64
    assert episode.cost.sum() == pytest.approx(totals.cost[2].item(), rel=1e-4)
    assert jaxsafe.render(WALK, params, policy, KEY, max_steps=3).episode.length == 3


@pytest.mark.slow
def test_a_plan_stands_beside_the_policy_on_the_same_scenario():
    env, params = jaxsafe.make("SupplyChain-v0", rules="corrected", T=4)
    faulty = anomalies.inject(env, params, anomalies.shutdown(onset=1))
    chart = jaxsafe.render(*faulty, jaxsafe.random_policy(env, params), KEY)
    np.testing.assert_array_equal(chart.episode.state(0).demand, chart.optimal.state(0).demand)
    assert chart.optimal.cost.sum() == 0 < chart.episode.cost.sum()
    assert chart.note == "The plan knows the episode's future, and runs without the anomaly."
    assert chart.figure.axes[1].get_title().startswith("Optimal plan: return")
    plan = jaxsafe.Plan(0, 0, 0, np.zeros((4, 2)), 0)
    with pytest.raises(jaxsafe.InputError, match="pass the plan's scenario"):
        jaxsafe.render(env, params, plan)
    with pytest.raises(jaxsafe.InputError, match="is not one of SupplyChain-v0"):
        jaxsafe.render(env, params, plan, scenario={"demand": jnp.ones((4, 1))})


def played(env_id, policy=None, fault=None, **settings):
    env, params = jaxsafe.make(env_id, rules="corrected", **settings)
    policy = policy or jaxsafe.rule_based_policy(env, params)
    if fault:
        env, params = anomalies.inject(env, params, fault)
    return core_of(env), jaxsafe.render(env, params, policy, KEY, plan=False).episode


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["UC-v0", "Battery-v0", "GASU-v0"])
def test_a_safe_dispatch_is_piled_up_to_its_demand(env_id):
    env, episode = played(env_id)
    stack = env.chart(episode)[0]
    np.testing.assert_allclose(sum(stack.series.values()), stack.lines["demand"], rtol=0.02)


@pytest.mark.slow
def test_demand_is_drawn_as_an_anomaly_changed_it():
    env, episode = played("GASU-v0", fault=anomalies.change("demand", factor=0.5, onset=10))
    usual = np.array(env.config.demand[:31])
    drawn = env.chart(episode)[0].lines["demand"]
    np.testing.assert_allclose(drawn, np.where(np.arange(31) < 10, usual, usual / 2), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["rtn-v0", "stn-v0"])
def test_a_gantt_chart_has_a_bar_for_each_busy_unit(env_id):
    env, episode = played(env_id)
    gantt = env.chart(episode)[0]
    for step in range(1, episode.length + 1):
        busy = (episode.state(0).stock - episode.state(step).stock)[env.layout.is_equipment].sum()
        rows = [bar.row for bar in gantt.bars if bar.start < step <= bar.start + bar.length]
        assert len(rows) == len(set(rows)) == busy
    assert len(gantt.bars) > 5


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_a_large_instance_is_drawn_even_when_an_action_is_not_a_number(env_id, tmp_path):
    env, params = jaxsafe.make(env_id, jaxsafe.generate(env_id, size=14))
    random = jaxsafe.random_policy(env, params)

    def policy(key, obs):
        return jnp.where(jax.random.uniform(key) < 0.15, jnp.nan, random(key, obs))

    chart = jaxsafe.render(env, params, policy, KEY, plan=False)
    with Image.open(chart.save(tmp_path / f"{env_id}.png")) as image:
        assert image.height < 2_000
    assert chart.episode.failed == np.isinf(chart.episode.cost[-1])


@pytest.mark.slow
def test_names_from_a_config_stay_text(tmp_path):
    text = json.dumps(jaxsafe.generate("GASU-v0")).replace('"C1"', json.dumps(r"_$\no$ <b>"))
    env, params = jaxsafe.make("GASU-v0", json.loads(text))
    chart = jaxsafe.render(env, params, jaxsafe.random_policy(env, params), plan=False)
    assert r"_$\no$ <b>" in legends(chart.figure)
    assert "<b>" not in chart.save(tmp_path / "plant.svg").read_text()
