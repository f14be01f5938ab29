"""Synthetic scenarios: what varies, what a policy sees of it, and that nothing leaks."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, as_on_an_accelerator, assert_close, replay

import jaxsafe
from jaxsafe.envs.scenarios import synthetic


def each_id(quick=()):
    marked = [pytest.param(x, marks=[pytest.mark.heavy] * (x not in quick)) for x in OPERATIONS]
    return pytest.mark.parametrize("env_id", marked)


def sampled(env, params, count):
    keys = jax.random.split(KEY, count)
    return jax.device_get(jax.jit(jax.vmap(env.sample_scenario, (0, None)))(keys, params))


def random_actions(env, params):
    keys = jax.random.split(KEY, env.horizon)
    return jax.vmap(env.action_space(params).sample)(keys)


@each_id(quick=["Battery-v0"])
def test_scenarios_that_agree_up_to_now_look_the_same_until_they_part(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    scenario, now = jax.jit(env.sample_scenario)(KEY, params), env.horizon // 2
    other = dict(scenario)
    for name, series in env.series.items():
        other[name] = scenario[name].at[now // series.steps + 1 :].multiply(1.5)
    if "outage" in scenario:
        scenario["outage"] = jnp.zeros_like(scenario["outage"])
        other["outage"] = scenario["outage"].at[0].set(jnp.array([now + 1, now + 3]))

    play = jax.jit(lambda one: replay(env, params, random_actions(env, params), one))
    first, second = play(scenario), play(other)
    np.testing.assert_array_equal(first.obs[: now + 1], second.obs[: now + 1])
    np.testing.assert_array_equal(first.reward[: now + 1], second.reward[: now + 1])
    assert (first.obs[now + 1 :] != second.obs[now + 1 :]).any()
    space = env.observation_space(params)
    assert ((second.obs >= space.low) & (second.obs <= space.high)).all()


def test_a_forecast_is_moved_by_what_lasts_of_the_present_error():
    env, params = jaxsafe.make("GASU-v0", scenarios="synthetic", T=3, window=3)
    scenario = dict(env.sample_scenario(KEY, params))
    scenario["demand"] = jnp.array([550.0, 450, 700])
    scenario["demand_forecast"] = jnp.array([500.0, 600, 0, 400, 400, 400])
    played = replay(env, params, jnp.zeros((3, env.num_actions)), scenario)
    # Errors of +10% and -25%, of which 0.8 is left a day later. A forecast of 0 tells nothing.
    assert_close(played.obs[0, :3], [550, 600 * 1.08, 0])
    assert_close(played.obs[1, :3], [450, 0, 400 * (1 - 0.25 * 0.64)])
    assert_close(played.obs[2, :3], [700, 400 * (1 - 0.2 * 0.8), 400 * (1 - 0.2 * 0.64)])
    assert_close(played.demanded, [550, 450, 700])


@pytest.mark.heavy
@pytest.mark.parametrize("env_id", ["Battery-v0", "SupplyChain-v0", "UC-v0"])
def test_the_coming_period_is_exact_and_the_error_grows_with_lead(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    policy = jaxsafe.random_policy(env, params)
    traj = jaxsafe.rollout(env, params, policy, KEY, num_envs=2048, num_steps=env.horizon)
    entry, window = env.series["demand"].labels[0], env.series["demand"].window
    places = [env.observation_names.index(f"demand_{entry}_ahead{n}") for n in range(window)]
    seen = np.asarray(traj.obs)[..., places]
    errors = [np.std(seen[:8, :, lead] / seen[lead : lead + 8, :, 0]) for lead in range(window)]
    assert errors[0] == 0
    assert (np.diff(errors[:5]) > 0).all()
    assert errors[1] == pytest.approx(
        env.series["demand"].noise * np.sqrt(1 - env.series["demand"].persistence ** 2), rel=0.1
    )


def test_noise_is_stationary_and_lasts_across_its_blocks():
    env, params = jaxsafe.make("Battery-v0", scenarios="synthetic")
    series = replace(env.series["demand"], noise=0.1, persistence=0.9, common=0.6)
    draw = jax.vmap(lambda key: synthetic.surprise(series, key, params.scenarios, 150))
    noise = np.asarray(jax.jit(draw)(jax.random.split(KEY, 4096))) - 1
    assert_close(noise.std(axis=0), 0.1, atol=0.006)
    assert_close(noise.mean(axis=0), 0, atol=0.007)
    for first, lag in ((0, 1), (63, 1), (60, 8), (127, 3)):
        lasting = np.corrcoef(noise[:, first, 0], noise[:, first + lag, 0])[0, 1]
        assert lasting == pytest.approx(0.9**lag, abs=0.04)
    assert np.corrcoef(noise[:, 70, 0], noise[:, 70, 1])[0, 1] == pytest.approx(0.6, abs=0.04)


@each_id(quick=["Blending-simple"])
def test_every_stress_episode_passes_what_train_reaches_and_test_is_new(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    train, test, stress = (
        sampled(env, jaxsafe.with_split(params, split), 512)
        for split in ("train", "test", "stress")
    )
    for name, series in env.series.items():
        sign, rows = -1 if series.is_supply else 1, (512, -1)
        is_past = sign * stress[name] > (sign * train[name]).max(axis=0)
        assert is_past.reshape(rows).any(axis=1).all()
        assert len({row.tobytes() for row in (*train[name], *test[name])}) > 1000
        assert test[name].mean() == pytest.approx(train[name].mean(), rel=0.03)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "env_id", [x for x in OPERATIONS if x not in ("GASU-v1", "SupplyChain-v0")]
)
def test_with_no_spread_an_episode_is_the_fixed_instance(env_id):
    def play(env, params):
        scenario = env.sample_scenario(KEY, params)
        return jax.jit(lambda: replay(env, params, random_actions(env, params), scenario))()

    fixed, varied = (play(*jaxsafe.make(env_id, scenarios=x)) for x in (None, {"spread": 0}))
    # The last observation of unit commitment repeats the one before, where scenarios move on.
    assert_close(varied.obs[:-1], fixed.obs[:-1])
    assert_close(varied.reward, fixed.reward)
    assert_close(varied.cost, fixed.cost)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["ASU1", "Battery-v0"])
def test_an_accelerators_loop_plays_the_same_days(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic", split="stress")
    policy, size = jaxsafe.random_policy(env, params), {"num_envs": 4, "num_steps": 200}
    usual = jaxsafe.rollout(env, params, policy, KEY, **size)
    with as_on_an_accelerator():
        assert_close(jaxsafe.rollout(env, params, policy, KEY, **size).obs, usual.obs, 1e-2, 1e-4)


@pytest.mark.heavy
def test_an_added_constraint_reads_the_episodes_own_series():
    env, params = jaxsafe.make("GASU-v0", scenarios="synthetic")
    scenario = env.sample_scenario(KEY, params)
    env, params = jaxsafe.anomalies.inject(env, params, jaxsafe.anomalies.noise(std=1.0))
    env = jaxsafe.with_cost(env, "demand", lambda state, _, __, params: params.demand[state.time])
    played = replay(env, params, random_actions(env, params), scenario)
    np.testing.assert_array_equal(played.costs["demand"], scenario["demand"])


def test_a_tripped_line_shows_in_its_hours_and_carries_nothing():
    env, params = jaxsafe.make("Battery-v0", scenarios="synthetic")
    outage = jnp.array([[2, 4], [0, 0], [0, 0]])
    scenario = {**env.sample_scenario(KEY, params), "outage": outage}
    action = env.idle_action(params).at[env.action_names.index("angle_2")].set(-0.25)
    obs = replay(env, params, jnp.tile(action, (5, 1)), scenario).obs
    flow, loading = (obs[:, env.observation_names.index(f"{x}_1_2")] for x in ("flow", "loading"))
    # 182 MW/rad times 0.05 rad, on a line for 19 MW. Flows are those of the hour before.
    assert_close(flow, [0, 9.1, 9.1, 0, 0, 9.1])
    assert_close(loading, [0, 9.1 / 19, 9.1 / 19 + 2, 2, 0, 9.1 / 19])


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("CartPole-v1", {"scenarios": "synthetic"}, "no series to vary"),
        ("UC-v0", {"split": "test"}, "A split needs scenarios"),
        ("UC-v0", {"scenarios": "synthetic", "split": "tset"}, "Did you mean 'test'"),
        ("UC-v0", {"scenarios": "synthetik"}, "Did you mean 'synthetic'"),
        ("UC-v0", {"scenarios": "synthetic", "rules": "published"}, "need the corrected rules"),
        ("UC-v0", {"scenarios": {"scale": {"demand": 2}}}, "scale: needs a file"),
        ("UC-v0", {"scenarios": {"sprad": 2}}, "sprad: unknown key"),
        ("UC-v0", {"scenarios": 3}, "a file or a dictionary, not int"),
        ("Blending-simple", {"scenarios": "synthetic", "window_len": 0}, "window_len of 1"),
    ],
)
def test_mistakes_are_named(env_id, options, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.make(env_id, **options)


@pytest.mark.usefixtures("clean_registry")
def test_a_factory_still_gets_its_own_keywords_of_these_names():
    def factory(scenarios, split):
        return jaxsafe.make("CartPole-v1", max_steps_in_episode=scenarios + split)

    jaxsafe.register("Mine-v0", factory)
    assert jaxsafe.make("Mine-v0", scenarios=3, split=4)[1].max_steps_in_episode == 7


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_conformance_suite_passes(env_id):
    jaxsafe.testing.check_env(*jaxsafe.make(env_id, scenarios="synthetic", split="stress"))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_nearly_every_scenario_has_a_plan_of_zero_cost(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    unsolved = 0
    for split in ("train", "test"):
        scenarios = sampled(env, own := jaxsafe.with_split(params, split), 100)
        rule = jaxsafe.evaluate(
            env, own, jaxsafe.rule_based_policy(env, own), KEY, scenarios=scenarios
        )
        for row in np.flatnonzero(rule.cost > 0):  # Elsewhere the heuristic has played such a plan.
            scenario = {name: draws[row] for name, draws in scenarios.items()}
            try:
                assert jaxsafe.solve(env, own, scenario, gap=0.5, progress=False).cost == 0
            except jaxsafe.NoPlanFound:
                unsolved += 1
    print(env_id, "has no plan in", unsolved, "of 200")
    assert unsolved <= 2
