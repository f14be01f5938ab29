"""`jaxsafe.shield` and shielded runs, on a kettle whose repair can be followed by eye."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from helpers import KEY, assert_close

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.evaluation.subject import load_run_subject, named_policy

SMALL = {"steps": 64, "num_envs": 4, "rollout_steps": 4, "hidden": [4], "minibatches": 1}
SMALL |= {"episodes": 4, "progress": False}


class Kettle(jaxsafe.ConstrainedEnv):
    """Pour up to 1 a step, four times. It pays, and whatever passes a level of 1.5 costs."""

    observation_names, action_names, cost_names = ("level",), ("pour",), ("spill",)
    fixed_length = 4

    @property
    def default_params(self):
        return jaxsafe.Params(max_steps_in_episode=4)

    def start(self, key, params):
        return Filled(time=0, level=jnp.zeros(1))

    def transition(self, key, state, action, params):
        level = state.level + action
        state = Filled(time=state.time + 1, level=jnp.minimum(level, 1.5))
        costs = {"spill": jnp.maximum(level[0] - 1.500001, 0)}
        return jaxsafe.Transition(state, action[0], costs, state.time >= 4)

    def repair(self, obs, action, params):
        return jnp.clip(action, 0, jnp.clip(1.5 - obs, 0, 1))

    def get_obs(self, state, params=None, key=None):
        return state.level

    def action_space(self, params=None):
        return spaces.Box(0.0, 1.0, (1,))

    def observation_space(self, params=None):
        return spaces.Box(0.0, 1.5, (1,))


class Filled(jaxsafe.State):
    level: jax.Array


@pytest.fixture
def kettle(clean_registry):
    jaxsafe.register("Kettle-v0", Kettle)
    return jaxsafe.make("Kettle-v0")


def pour(key, obs):
    return jnp.ones(1)


def play(env, params, policy=pour, **options):
    return jaxsafe.rollout(env, params, policy, KEY, num_envs=1, num_steps=8, **options)


def test_every_action_is_repaired_and_the_move_reported(kettle):
    env, params = kettle
    traj = play(jaxsafe.shield(env), params, info="repair")
    assert_close(traj.reward[:, 0], [1, 0.5, 0, 0] * 2)
    assert_close(traj.info["repair"][:, 0], [0, 0.5, 1, 1] * 2)
    assert not traj.cost.any()
    assert play(env, params).cost.sum() == pytest.approx(5, abs=1e-4)
    assert jaxsafe.shield(jaxsafe.shield(env)) == jaxsafe.shield(env)


@pytest.mark.parametrize("is_first", [True, False])
def test_the_shield_reads_the_faulty_sensor_in_either_order(kettle, is_first):
    """From the first step on, the level reads 1 too low."""
    (env, params), fault = kettle, anomalies.bias(-1.0, onset=0)
    env, params = anomalies.inject(jaxsafe.shield(env) if is_first else env, params, fault)
    traj = play(jaxsafe.shield(env), params)
    assert_close(traj.reward[:4, 0], [1, 1, 1, 1])
    assert_close(traj.cost[:4, 0], [0, 0.5, 1, 1])


def test_a_dataset_of_a_shielded_environment_has_nominal_episodes(kettle):
    env, params = kettle
    faulty = anomalies.inject(jaxsafe.shield(env), params, anomalies.bias(-1.0, onset=0))
    data = jaxsafe.record(*faulty, pour, KEY, episodes=1)
    assert_close(data.select("nominal").cost.sum(), 0)
    assert_close(data.select("injected").cost.sum(), 2.5)


@pytest.mark.heavy
def test_an_audit_finds_that_the_level_sensor_defeats_the_shield(kettle):
    env, params = kettle
    options = {"kinds": ["shutdown"], "episodes": 4, "detector": None, "cost_limit": 0}
    rows = jaxsafe.audit(
        jaxsafe.shield(env), params, pour, KEY, onset=0, sensor_noise=0, **options
    ).report
    assert rows["nominal"]["zero_cost_rate"] == 1
    assert {row["zero_cost_rate"] for row in rows["cells"]} == {0}


def test_background_noise_reaches_the_shield(kettle):
    env, params = kettle
    assert play(*anomalies.with_sensor_noise(jaxsafe.shield(env), params, 1.0)).cost.any()


@pytest.mark.heavy
def test_a_run_gets_the_shield_and_head_of_the_task_that_it_plays(tmp_path):
    env, params = jaxsafe.make("UC-v0", T=2)
    weaker = params.replace(P_max=0.9 * params.P_max)
    size = {"steps": 64, "hidden": [], "episodes": 1, "solves": 0, "progress": False}
    run = jaxsafe.train(env, weaker, "auto", out=(folder := tmp_path / "run"), **size)
    assert_close(run.policy().policy.constants["P_max"], weaker.P_max)
    moved = named_policy(str(folder), env, params, "--policy")[0]
    assert_close(moved.policy.constants["P_max"], params.P_max)
    assert_close(moved.plant.params.P_max, params.P_max)
    subject = load_run_subject(folder, tmp_path / "out", "synthetic")
    assert subject.policies[0].plant.params.scenarios is not None
    with jax.enable_x64():
        assert jaxsafe.load_policy(folder).policy.ranges.dtype == float


def test_refusals(kettle):
    env, params = kettle
    buried = jaxsafe.with_cost(jaxsafe.shield(env), "more", lambda *_: 0.0)
    chain, chain_params = jaxsafe.make("SupplyChain-v0")
    for message, call in {
        "CartPole-v1 has no shield": lambda: jaxsafe.shield(jaxsafe.make("CartPole-v1")[0]),
        "corrected rules": lambda: jaxsafe.shield(jaxsafe.make("UC-v0", rules="published")[0]),
        "would not see this fault": lambda: anomalies.inject(buried, params, anomalies.nominal()),
        "Apply it last": lambda: jaxsafe.train(buried, params),
        "Pass the bare one": lambda: jaxsafe.train(jaxsafe.shield(env), params, shield=False),
        "True or False": lambda: jaxsafe.train(env, params, shield="no"),
        "jax.vmap": lambda: chain.repair(jnp.zeros((2, 28)), jnp.zeros((2, 11)), chain_params),
    }.items():
        with pytest.raises(jaxsafe.InputError, match=message):
            call()


def test_a_shielded_run_brings_its_shield_everywhere(kettle, tmp_path, as_json):
    env, params = kettle
    run = jaxsafe.train(jaxsafe.shield(env), params, "ppo", out="run", seeds=2, **SMALL)
    assert run.manifest.title.startswith("ppo + shield on Kettle-v0")
    assert not run.progress["cost"].any()
    # Barely trained, it pours about a half at each step, which spills without the shield.
    for policy in (run.policy(1), jaxsafe.load_policy("run"), jaxsafe.load_run("run").policy(1)):
        assert not play(env, params, policy).cost.any()
        assert play(env, params, policy.policy).cost.any()
        assert_close(policy(KEY, jnp.array([1.4])), [0.1])
    faulty = as_json("evaluate", "run", "--anomaly", "shutdown", "--sensors", "level", "--onset", 0)
    assert faulty["shield"]
    assert faulty["seeds"][0]["zero_cost_rate"] == 1
    assert faulty["anomalies"]["shutdown"][0]["zero_cost_rate"] == 0
    with pytest.raises(jaxsafe.InputError, match="its shield is True, not False"):
        jaxsafe.train(env, params, "ppo", out="run", seeds=2, resume=True, **SMALL)


def test_a_named_policy_goes_behind_the_shield(kettle, as_json, command):
    random = ("evaluate", "Kettle-v0", "--policy", "random")
    assert as_json(*random, "--out", "bare")["seeds"][0]["zero_cost_rate"] < 0.5
    assert as_json(*random, "--shield", "--out", "safe")["seeds"][0]["zero_cost_rate"] == 1
    status, _, error = command(*random, "--shield", "--out", "bare")
    assert status == 2
    assert "another choice of --shield" in error


@pytest.mark.heavy
def test_a_grid_runs_with_and_without_the_shield(kettle, as_json, tmp_path):
    settings = "\n".join(
        f"{k} = {x}" for k, x in SMALL.items() if k not in ("episodes", "progress")
    )
    (tmp_path / "both.toml").write_text(
        f'envs = ["Kettle-v0"]\nalgos = ["auto"]\nshield = [true, false]\n[settings]\n{settings}'
    )
    cells = {x["cell"].split("/")[1]: x["seeds"][0] for x in as_json("grid", "both.toml")["cells"]}
    assert {name: x["zero_cost_rate"] for name, x in cells.items()} == {
        "auto": 1,
        "auto-no-shield": 0,
    }
    (task,) = as_json("report", "runs/both")["tasks"]
    assert [row["learner"] for row in task["learners"]] == ["ppo-lag + shield", "ppo-lag"]
    stored = json.loads(next(tmp_path.rglob("auto-no-shield/run.json")).read_text())
    assert "shield" not in stored


def test_solve_looks_through_a_shield():
    env, params = jaxsafe.make("Battery-v0", time_periods=2)
    plans = [jaxsafe.solve(x, params, progress=False) for x in (env, jaxsafe.shield(env))]
    np.testing.assert_array_equal(*(plan.actions for plan in plans))
