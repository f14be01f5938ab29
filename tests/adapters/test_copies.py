"""Copies go on alike and apart, and nothing that a caller holds is shared with an environment."""

import copy
import pickle

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import KEY, assert_same_trees, cases
from toys import Dial, Walk, made

import jaxsafe
from jaxsafe import anomalies, detection
from jaxsafe.adapters.gymnasium import GymnasiumEnv, GymnasiumVectorEnv, SafetyStep
from jaxsafe.anomalies import standard
from jaxsafe.core.registry import BENCHMARK_TASKS

WALK, PARAMS = made(Walk)


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(params=[copy.deepcopy, through_pickle])
def clone(request):
    return request.param


def test_every_kind_of_anomaly_is_the_same_afterwards(clone):
    faults = [
        *(anomalies.standard_fault(k, np.ones(2), 9) for k in standard.SENSOR_FAULTS),
        *(anomalies.standard_fault(k, np.ones(2), 9) for k in standard.ACTUATOR_FAULTS),
        anomalies.change("wall", factor=2),
        anomalies.one_of([anomalies.drift(1), anomalies.nominal()]),
    ]
    # An equal structure holds the very same functions.
    assert_same_trees(clone(faults), faults)


@pytest.mark.parametrize("task", cases(BENCHMARK_TASKS.values(), quick=["CartPole-v1"]))
def test_every_preset_is_the_same_afterwards(clone, task):
    faults = anomalies.presets(jaxsafe.make(task)[0])
    assert_same_trees(clone(faults), faults)


def test_a_robot_is_the_same_afterwards(clone):
    env, _ = jaxsafe.make("HalfCheetah")
    assert clone(env).training_defaults == env.training_defaults


def play(env, action):
    """Past the end of an episode, and a reset."""
    return [env.step(action) for _ in range(4)], env.reset(), env.step(action)


@pytest.mark.parametrize("kind", cases(["single", "vector", "listed", "filmed"], quick=["single"]))
def test_an_environment_in_mid_episode(clone, kind):
    task = anomalies.with_sensor_noise(WALK, PARAMS, 0.1)
    settings = {
        "anomaly": anomalies.delay(1),
        "render_mode": "rgb_array" * (kind == "filmed") or None,
    }
    if kind in ("single", "filmed"):
        env, action = SafetyStep(clone(GymnasiumEnv(*task, **settings))), np.ones(1)
    else:
        env, action = clone(GymnasiumVectorEnv(*task, num_envs=2, **settings)), np.ones((2, 1))
    env.reset(seed=[4, 5] if kind == "listed" else 4)
    env.step(action)
    clone = clone(env)
    if kind == "filmed":
        np.testing.assert_array_equal(clone.render(), env.render())
    assert_same_trees(play(clone, action), play(env, action))


def scribble(result):
    for array in jax.tree.leaves(result):
        if isinstance(array, np.ndarray) and array.dtype == object:
            scribble(list(array))
        elif isinstance(array, np.ndarray):
            array[...] = 77


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_writing_into_results_and_actions_changes_nothing_later(mode):
    env = GymnasiumVectorEnv(WALK, num_envs=2, autoreset_mode=mode) if mode else GymnasiumEnv(WALK)
    clone, second = copy.deepcopy(env), np.array([False, True])

    def both(call):
        action = np.array([[1], [0.25]] if mode else [1], np.float32)
        expected, found = call(clone, action.copy()), call(env, action)
        np.testing.assert_equal(found[:4], expected[:4])
        np.testing.assert_equal(found[-1].get("costs"), expected[-1].get("costs"))
        scribble((found, action))
        return expected

    both(lambda e, _: e.reset(seed=0))
    for _ in range(7):
        if mode:
            both(lambda e, _: e.reset(options={"reset_mask": second}))
        ended = both(lambda e, action: e.step(action))[2]
        if mode is AutoresetMode.DISABLED and ended.any():
            both(lambda e, _, ended=ended: e.reset(options={"reset_mask": ended}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_id", [x for x in jaxsafe.list_envs() if "Mod-v" not in x or "v3" in x]
)
def test_every_id(env_id):
    env = gymnasium.make(f"jaxsafe/{env_id}")
    env.reset(seed=0)
    env.step(action := env.action_space.sample())
    for clone in [copy.deepcopy(env), through_pickle(env)]:
        assert_same_trees(clone.step(action), copy.deepcopy(env).step(action))


@pytest.fixture(scope="module")
def run():
    tiny = {"steps": 32, "num_envs": 4, "rollout_steps": 4, "hidden": [4], "progress": False}
    return jaxsafe.train(*made(Dial), **tiny)


@pytest.mark.slow
def test_runs_learners_and_policies(clone, run):
    chain = jaxsafe.make("SupplyChain-v0", T=3)
    assert (clone(run).summary, clone(run).manifest) == (run.summary, run.manifest)
    assert clone(jaxsafe.make_learner(*made(Dial))).settings.gamma == 0.99
    for task, policy in [
        (made(Dial), clone(run).policy()),
        (chain, jaxsafe.random_policy(*chain)),
        (chain, jaxsafe.rule_based_policy(*chain)),
    ]:
        result = jaxsafe.evaluate(*task, policy, KEY, episodes=2)
        assert_same_trees(jaxsafe.evaluate(*clone((*task, policy)), KEY, episodes=2), clone(result))
    plan = jaxsafe.solve(*chain, chain[0].sample_scenario(KEY, chain[1]))
    np.testing.assert_array_equal(clone(plan).actions, plan.actions)


@pytest.mark.slow
def test_a_rollout_goes_on_from_a_copy_of_its_carry(clone):
    task = (
        *anomalies.inject(WALK, PARAMS, anomalies.stuck(onset=1)),
        jaxsafe.random_policy(WALK, PARAMS),
    )
    traj = jaxsafe.rollout(*task, KEY, num_steps=2)
    later = (
        jaxsafe.rollout(*t, KEY, num_steps=3, carry=x.carry)
        for t, x in [(task, traj), clone((task, traj))]
    )
    np.testing.assert_array_equal(*(x.obs for x in later))


@pytest.mark.slow
@pytest.mark.parametrize("name", detection.DETECTORS)
def test_datasets_detectors_and_alarms(name):
    policy = jaxsafe.random_policy(WALK, PARAMS)
    data = jaxsafe.record(WALK, PARAMS, policy, KEY, {}, episodes=40)
    alarm = detection.calibrate(detection.fit(name, data, KEY), data, KEY)
    guarded = detection.with_fallback(policy, alarm, policy)
    for clone in (copy.deepcopy, through_pickle):
        assert_same_trees(clone((data.arrays, alarm, guarded)), (data.arrays, alarm, guarded))
        assert clone(data).about == data.about


@pytest.mark.slow
def test_audits_and_detections():
    task = WALK, PARAMS, jaxsafe.random_policy(WALK, PARAMS), KEY
    audit = jaxsafe.audit(*task, kinds=["noise"], strengths=1, episodes=4, progress=False)
    found = jaxsafe.detect(*task, detectors=["gaussian"], episodes=20, progress=False)
    for clone in (copy.deepcopy, through_pickle):
        assert clone(audit).html() == audit.html()
        np.testing.assert_equal(clone(found).report, found.report)
        assert_same_trees(clone(found).alarms, found.alarms)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Acrobot-v1", "SupplyChain-v0", "Hopper"])
def test_pictures(env_id, tmp_path):
    task = jaxsafe.make(env_id)
    picture = jaxsafe.render(*task, jaxsafe.random_policy(*task), KEY, max_steps=3, plan=False)
    twins = copy.deepcopy(picture), through_pickle(picture), picture
    assert len({clone.save(tmp_path / "episode.png").read_bytes() for clone in twins}) == 1
