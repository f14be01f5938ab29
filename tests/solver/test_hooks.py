"""An environment of the user's with its own optimum, heuristic and chart."""

import itertools
import json
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from helpers import KEY

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.envs.panels import Lines, Stack
from jaxsafe.evaluation import optima
from jaxsafe.solver import Model, previous

EXAMPLE = Path(__file__).parents[2] / "examples/own_environment.py"


class Position(jaxsafe.State):
    x: jax.Array


class Sprint(jaxsafe.ConstrainedEnv):
    """Reach 5 in strides of up to 3. A step pays -1, a stride past 2 costs, and 6 is a fall.

    So the best safe episodes take three steps. The hook is whatever a test puts into `HOOK`.
    """

    cost_names = ("haste",)
    default_params = jaxsafe.Params(max_steps_in_episode=8)

    def start(self, key, params):
        return Position(time=0, x=0.0)

    def transition(self, key, state, action, params):
        x = state.x + action.sum()
        costs = {"haste": jnp.maximum(action.sum() - 2, 0)}
        return jaxsafe.Transition(Position(time=state.time + 1, x=x), -1, costs, x >= 5, x >= 6)

    def observe(self, key, state, action, params):
        return state.x[None]

    def action_space(self, params):
        return spaces.Box(0, 3, (1,))

    def observation_space(self, params):
        return spaces.Box(0, jnp.inf, (1,))

    def optimum(self, job):
        return HOOK["optimum"](job)

    def heuristic(self, obs, time, params):
        """Four steps."""
        return jnp.minimum(1.5, 5 - obs)


class DiscreteSprint(Sprint):
    def action_space(self, params):
        return spaces.Discrete(4)

    def heuristic(self, obs, time, params):
        return 1


HOOK = {}
SPRINT, DISCRETE, PARAMS = Sprint(), DiscreteSprint(), Sprint.default_params


def solved(method, env=SPRINT):
    HOOK["optimum"] = method
    return jaxsafe.solve(env, PARAMS)


def submitting(actions, bound=-3):
    return lambda job: job.submit(actions, bound)


def infeasible(job):
    raise jaxsafe.Infeasible


def test_a_plan_ends_with_its_episode():
    plan = solved(submitting([[2], [2], [1], [3], [3]]))
    assert (plan.value, plan.bound, plan.cost, plan.proven) == (-3, -3, 0, True)
    assert plan.actions.tolist() == [[2], [2], [1]]
    plan = solved(submitting([2, 1.0, 2], np.inf), DISCRETE)
    assert (plan.actions.tolist(), plan.actions.dtype, plan.proven) == ([2, 1, 2], np.int32, False)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (submitting([[2], [3], [0]]), r"has a cost in step 2 \(haste 1\)"),
        (submitting([[2], [2], [2]]), "fails in step 3"),
        (submitting([[1], [1], [1]]), "stops after step 3, before the episode ends"),
        (submitting([2, 2, 1]), r"shape \[3\], not \[steps, 1\]"),
        (submitting([[2], [2, 1]]), "no array of numbers"),
        (submitting([[2], [-1]]), "-1 in step 2, which is outside the action space"),
        (submitting([[np.nan]]), "nan in step 1"),
        (submitting([[2], [2], [1]], None), "a bound that is no number"),
        (submitting([[2], [2], [1]], -3.5), "bound of -3.5, but a plan returns -3 at zero cost"),
        # The heuristic refutes these two.
        (submitting([[1]] * 5, -5), "bound of -5, but a plan returns -4 at zero cost"),
        (infeasible, "found that no plan is safe, but a plan returns -4"),
        (lambda job: [[2], [2], [1]], "returned a value. Pass the plan to job.submit"),
    ],
)
def test_a_false_optimum_is_refused(method, message):
    with pytest.raises(jaxsafe.InputError, match=f"The optimum of Sprint .*{message}"):
        solved(method)


@pytest.mark.parametrize("actions", [[2, 1.5, 2], [4, 1]])
def test_discrete_actions_are_not_rounded_or_clipped(actions):
    with pytest.raises(jaxsafe.InputError, match="outside the action space"):
        solved(submitting(actions), DISCRETE)


def test_a_programme_of_the_users_is_checked_too():
    def programme(limit):
        def method(job):
            model = Model()
            strides, x = model.variables((3,), high=3), model.variables((3,))
            model.equal(x, previous(x) + strides)
            model.at_most(strides, limit, scale=2)
            model.between(5, x[-1], 5.5, scale=5)
            job.optimise(model, 1e-6 * strides[0] - 3, lambda value: value(strides)[:, None])

        return method

    plan = solved(programme(2))
    assert (plan.value, plan.proven) == (-3, True)
    with pytest.raises(jaxsafe.InputError, match="program whose solution has a cost in step 1"):
        solved(programme(3))


def test_draws_outside_the_scenario_are_refused_however_rare():
    class RandomStart(Sprint):
        def start(self, key, params):
            return Position(time=0, x=1.0 * jax.random.bernoulli(key, 1e-6))

    class RandomStep(Sprint):
        def transition(self, key, state, action, params):
            return super().transition(key, state, action + jax.random.bernoulli(key, 1e-6), params)

    class NoisySensor(Sprint):
        def observe(self, key, state, action, params):
            return state.x[None] + jax.random.uniform(key)

    method = submitting([[2], [2], [1]])
    for env, message in (
        (RandomStart(), "`start` draws"),
        (RandomStep(), "step of RandomStep draws"),
    ):
        with pytest.raises(jaxsafe.InputError, match=message):
            solved(method, env)
    assert solved(method, NoisySensor()).proven


def test_the_heuristic_acts_through_wrappers_on_faulty_readings():
    """With its sensor stuck at 0 it never shortens the last stride, and falls at 6."""
    env = jaxsafe.with_cost(SPRINT, "far", lambda state, action, after, params: after.x - 5)
    env, params = anomalies.inject(env, PARAMS, anomalies.shutdown(onset=1))
    result = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY, episodes=1)
    assert (result.lengths[0], result.cost[0], result.failed[0]) == (4, 1, True)


@pytest.mark.parametrize(
    ("heuristic", "message"),
    [
        (lambda *given: 1.0, r"action of shape \(1,\), not \(\)"),
        (lambda self, obs, *rest: obs if obs[0] > 0 else -obs, "must be JAX code"),
        (None, "has no heuristic"),
    ],
)
def test_a_heuristics_mistakes_are_named(heuristic, message):
    env = type("Mine", (Sprint,), {"heuristic": heuristic})()
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.evaluate(env, PARAMS, jaxsafe.rule_based_policy(env, PARAMS), KEY, episodes=1)


@pytest.mark.usefixtures("clean_registry")
def test_an_edited_optimum_is_never_read_from_the_cache(tmp_path):
    jaxsafe.register("Sprint-v0", lambda: DISCRETE)
    env, params = jaxsafe.make("Sprint-v0")

    def summary(method):
        HOOK["optimum"] = method
        return optima.find_optima(env, params, KEY, 2, run_folder=tmp_path).summary

    try:
        first = summary(submitting([2, 2, 1], -1))
        assert (first["bound"], first["rule"]["return"], "idle" in first) == (-1, -5, False)
        assert optima.gaps_of(-2, first) == {"gap": 1, "scaled_gap": None}
        assert summary(submitting([2, 2, 1], -3))["bound"] == -3
        # A false optimum must not cost a training run its results.
        assert "has a cost in step 1" in summary(submitting([3, 2]))["unavailable"]
    finally:
        env.spec = None


@pytest.mark.usefixtures("clean_registry")
def test_only_a_built_in_problem_as_it_was_made_is_cached():
    jaxsafe.register("Mine-v0", lambda: jaxsafe.make("GASU-v0"))
    (ours, _), (patched, _) = jaxsafe.make("GASU-v0"), jaxsafe.make("GASU-v0")
    patched.optimum = infeasible
    assert optima._identity(ours)[1:4] == ["GASU-v0", 1, "corrected"]
    assert optima._identity(patched) is optima._identity(jaxsafe.make("Mine-v0")[0]) is None


class Charted(Sprint):
    def chart(self, episode):
        return self.panels(episode)


def test_a_chart_stands_beside_a_shorter_plan_and_its_mistakes_are_named():
    env, HOOK["optimum"] = Charted(), submitting([[2], [2], [1]])
    Charted.panels = lambda self, e: [Lines(r"$\x$", {"x": e.state_series("x")}, {"x": [5]})]
    faulty = anomalies.inject(env, PARAMS, anomalies.shutdown(onset=1))
    chart = jaxsafe.render(*faulty, jaxsafe.rule_based_policy(*faulty))
    policy, plan = (axes.lines[0].get_ydata().tolist() for axes in chart.figure.axes[:2])
    assert (policy, plan) == ([0, 1.5, 3, 4.5, 6], [0, 2, 4, 5])
    assert chart.note == "The plan runs without the anomaly."
    for panels, message in [
        (lambda self, e: [Stack("Far", {"x": e.state_series("x")})], "'x' has the shape"),
        (lambda self, e: [e.state_series("X")], "no field 'X'. Did you mean 'x'"),
        (lambda self, e: {"x": e.reward}, "must be a list of Lines, Stack and Gantt"),
    ]:
        Charted.panels = panels
        with pytest.raises(jaxsafe.InputError, match=message):
            jaxsafe.pictures.charts.draw_chart("", {"Policy": chart.episode})


@pytest.mark.usefixtures("clean_registry")
def test_the_examples_optimum_against_brute_force():
    runpy.run_path(str(EXAMPLE))
    env, params = jaxsafe.make("Tower-v0", hours=7)
    plans = np.array(list(itertools.product(range(3), repeat=7)))
    for seed, capacity in enumerate([6, 2, 3, 2]):
        params = params.replace(capacity=capacity)
        scenario = jax.device_get(env.sample_scenario(jax.random.key(seed), params))
        levels = 2 + np.cumsum(plans - scenario["demand"], axis=1)
        safe = plans[((levels >= 0) & (levels <= capacity)).all(axis=1)]
        plan = jaxsafe.solve(env, params, scenario)
        best = -(safe @ scenario["price"]).min()
        assert (plan.value, plan.bound) == pytest.approx((best, best), abs=1e-4)
    with pytest.raises(jaxsafe.Infeasible):
        jaxsafe.solve(env, params, scenario | {"demand": np.full(7, 3)})
    with pytest.raises(jaxsafe.InputError, match="demand must hold values of type int32"):
        jaxsafe.solve(env, params, scenario | {"demand": np.full(7, 0.5)})


@pytest.mark.slow
@pytest.mark.usefixtures("clean_registry")
def test_the_example_as_a_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = runpy.run_path(str(EXAMPLE))["main"]()
    optimum, (learned,) = summary["optimum"], summary["seeds"]
    assert (optimum["episodes"], optimum["proven"], optimum["rule"]["cost"]) == (32, True, 0)
    assert optimum["rule"]["return"] < optimum["bound"]
    assert learned["within_limit"]
    assert 0 < learned["gap"] < 0.5
    assert (tmp_path / "tower.png").exists()
    jaxsafe.testing.check_env(*jaxsafe.make("Tower-v0"))


@pytest.mark.slow
@pytest.mark.usefixtures("clean_registry")
def test_the_commands_take_the_example(command):
    def run(*arguments):
        status, out, err = command(*arguments)
        assert status == 0, err
        return out

    plan = json.loads(run("solve", "Tower-v0", "--import", EXAMPLE, "--json"))
    bill = np.dot(plan["actions"], plan["scenario"]["price"])
    assert (plan["proven"], plan["value"]) == (True, pytest.approx(-bill))
    run("train", "Tower-v0", "--steps", 4096, "--cost-limit", 99, "--solves", 2, "--out", "run")
    assert "on 2 of these episodes is" in run("evaluate", "run", "--solves", 2)
    assert "The gap is to a bound" in run("report", "run")
    assert "The plan knows the episode's future" in run("render", "run")
