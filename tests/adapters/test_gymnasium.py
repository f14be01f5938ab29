"""The Gymnasium adapters, beside hand calculation, `rollout` and Gymnasium's own classes."""

import copy
import pickle
import subprocess
import sys
from importlib import import_module

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import KEY, assert_close, cases
from toys import Dial, Walk, WalkState, made, stride

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.adapters.gymnasium import (
    GymnasiumEnv,
    GymnasiumVectorEnv,
    SafetyStep,
    VectorSafetyStep,
)

WALK, PARAMS = made(Walk)
ROBOTS = ("Ant", "HalfCheetah", "Hopper", "Walker2d")


@pytest.mark.parametrize("imports", ["jaxsafe, gymnasium", "gymnasium, jaxsafe"])
def test_every_id_is_registered_in_either_order_of_imports(imports):
    script = f"""
import sys
finders = list(sys.meta_path)
import {imports}
assert sys.meta_path == finders
jaxsafe.register("Later", list)
assert {{f"jaxsafe/{{name}}" for name in jaxsafe.list_envs()}} <= set(gymnasium.registry)
assert "jax" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("clean_registry")
def test_a_users_ids_are_variants_and_none_is_outdated():
    for name in ("Walk", "Walk-v0", "Walk-v1", "my lab/Walk"):
        jaxsafe.register(name, Walk)
    for name in ("Walk", "Walk-v0", "my_lab_Walk"):
        assert gymnasium.make(f"jaxsafe/{name}").spec.id == f"jaxsafe/{name}"
    assert gymnasium.make_vec("jaxsafe/Walk-v0", 3).action_space.shape == (3, 1)


def test_an_episode_by_hand():
    env = SafetyStep(GymnasiumEnv(WALK))
    (start, _), _ = env.reset(seed=1)
    steps = [env.step([1.0]) for _ in range(3)]
    obs, reward, cost, terminated, truncated, info = steps[-1]
    np.testing.assert_allclose(obs, [start + 3, 3], rtol=1e-6)
    assert (reward, terminated, truncated, steps[1][3]) == (1, True, False, False)
    assert info["costs"] == pytest.approx({"past_wall": start + 1, "haste": 0.5})
    assert cost == info["cost"] == pytest.approx(start + 1.5)
    assert (type(cost), type(terminated), obs.flags.writeable) == (float, bool, True)

    env.unwrapped.params = PARAMS.replace(wall=-1.0, max_steps_in_episode=1)
    (again, _), _ = env.reset()
    assert again != start
    assert env.step([0])[2:5] == (pytest.approx(again + 1), False, True)


def test_a_seed_gives_the_draws_of_a_rollout():
    env, params = anomalies.inject(WALK, PARAMS, anomalies.noise(std=0.1, onset=(1, 3)))
    options = {"num_envs": 3, "num_steps": 12, "info": "final_observation"}
    traj = jaxsafe.rollout(env, params, stride(0.8), jax.random.key(7), **options)
    lanes = VectorSafetyStep(GymnasiumVectorEnv(env, params, num_envs=3, autoreset_mode="SameStep"))
    obs, _ = lanes.reset(seed=7)
    for step in range(12):
        np.testing.assert_allclose(obs, traj.obs[step], atol=1e-5)
        obs, _, cost, terminated, _, info = lanes.step(np.full((3, 1), 0.8))
        np.testing.assert_allclose(cost, traj.cost[step], atol=1e-5)
        np.testing.assert_array_equal(terminated, traj.terminated[step])
        for lane in np.flatnonzero(terminated):
            final = traj.info["final_observation"][step, lane]
            np.testing.assert_allclose(info["final_obs"][lane], final, atol=1e-5)
    assert traj.terminated.sum(axis=1).max() > 0
    assert not np.array_equal(lanes.reset(seed=2**32 + 7)[0], traj.obs[0])


class Bulky(Walk):
    """Has leaves too large to share an array, and leaves of narrow types."""

    def start(self, key, params):
        trail, seen = jnp.zeros(3_000), jnp.zeros(2, bool)
        return BulkyState(time=0, position=jax.random.uniform(key), trail=trail, seen=seen)

    def transition(self, key, state, action, params):
        state = state.replace(trail=state.trail + action[0], seen=state.seen.at[0].set(True))
        return super().transition(key, state, action, params)

    def step_env(self, key, state, action, params):
        obs, state, *outputs, info = super().step_env(key, state, action, params)
        more = {"seen": state.seen, "small": jnp.int8(-3), "half": state.position.astype("float16")}
        more |= {"sorted": jnp.sort(obs), "trail": state.trail} if self.is_wide else {}
        return obs, state, *outputs, info | more | {"sum": state.trail.sum()}


class BulkyState(WalkState):
    trail: jax.Array
    seen: jax.Array


@pytest.mark.parametrize(("is_wide", "x64"), [(False, False), (True, False), (False, True)])
def test_one_environment_gives_what_its_own_step_does(is_wide, x64):
    with jax.enable_x64(x64):
        (env := Bulky()).is_wide = is_wide
        single, params = GymnasiumEnv(env), env.default_params
        (position, _), _ = single.reset(seed=3)
        state = env.start(KEY, params).replace(time=jnp.int32(0), position=jnp.asarray(position))
        found, expected = [single.step(np.array([x])) for x in (0.75, 0.25)], []
        for x in (0.75, 0.25):
            obs, state, reward, terminated, info = env.step_env(KEY, state, jnp.array([x]), params)
            expected.append((obs, reward, terminated, np.False_, info))

    def assert_same(value, array):
        array = np.asarray(array)
        np.testing.assert_allclose(value, array, rtol=1e-6)
        assert value.dtype == array.dtype if array.ndim else type(value) is type(array.item())

    jax.tree.map(assert_same, found, expected)


def test_the_action_space_draws_what_gymnasiums_does_and_is_saved_as_that():
    ours = gymnasium.make("jaxsafe/UC-v0", scale_action=False).action_space
    theirs = gymnasium.spaces.Box(ours.low, ours.high)
    assert ours.seed(5) == theirs.seed(5)
    for _ in range(2):
        found, expected = ([space.sample() for _ in range(50)] for space in (ours, theirs))
        np.testing.assert_allclose(found, expected, rtol=2e-7, strict=True)
        ours.high[0] = theirs.high[0] = 7
    saved = pickle.dumps(ours)
    assert b"jaxsafe" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).sample(), theirs.sample())


class Race(Walk):
    def start(self, key, params):
        return super().start(key, params).replace(position=0.0)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_way_to_reset_is_that_of_gymnasiums_own_vector_class(mode):
    ours = GymnasiumVectorEnv(Race(), num_envs=2, autoreset_mode=mode, max_episode_steps=5)
    limited = [lambda: gymnasium.wrappers.TimeLimit(GymnasiumEnv(Race()), 5)] * 2
    both = ours, SyncVectorEnv(limited, autoreset_mode=mode)
    np.testing.assert_array_equal(*(env.reset(seed=0)[0] for env in both))
    for _ in range(13):
        (*got, info), (*expected, theirs) = (env.step(np.array([[1], [0.25]])) for env in both)
        jax.tree.map(np.testing.assert_array_equal, got, expected)
        ended = expected[2] | expected[3]
        cost, final = (part.get("cost", 0) for part in (theirs, theirs.get("final_info", {})))
        np.testing.assert_array_equal(info["cost"], cost + final)
        assert ("final_obs" in info) == ("final_obs" in theirs)
        if "final_obs" in theirs:
            np.testing.assert_equal(list(info["final_obs"]), list(theirs["final_obs"]))
            np.testing.assert_array_equal(info["final_info"]["costs"]["_haste"], ended)
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(gymnasium.error.ResetNeeded):
                ours.step(np.zeros((2, 1)))
            starts = (env.reset(options={"reset_mask": ended})[0] for env in both)
            np.testing.assert_array_equal(*starts)


@pytest.mark.parametrize("mode", cases(AutoresetMode, quick=[AutoresetMode.NEXT_STEP]))
def test_a_list_of_seeds_plays_as_gymnasiums_vector_of_single_environments(mode):
    task = anomalies.inject(WALK, PARAMS, anomalies.noise(std=0.1))
    single = GymnasiumEnv(*task)
    both = (
        GymnasiumVectorEnv(*task, num_envs=3, autoreset_mode=mode),
        SyncVectorEnv([lambda: copy.deepcopy(single)] * 3, autoreset_mode=mode),
    )
    resets = [
        ([5, 2**40 + 5, 9], None),
        ([None, 5, None], None),
        ([7, 8, None], np.array([False, True, True])),
    ]
    for seeds, mask in resets:
        options = {} if mask is None else {"reset_mask": mask}
        assert_close(*(env.reset(seed=seeds, options=dict(options))[0] for env in both))
        for _ in range(8):
            got, expected = (env.step(np.array([[1], [0.75], [0]]))[:4] for env in both)
            jax.tree.map(assert_close, got, expected)
            if mode is AutoresetMode.DISABLED and (ended := got[2] | got[3]).any():
                assert_close(*(env.reset(options={"reset_mask": ended})[0] for env in both))


@pytest.mark.slow
def test_one_seed_and_a_list_of_seeds_can_follow_each_other():
    listed, plain = (GymnasiumVectorEnv(WALK, anomaly=anomalies.noise(), num_envs=2) for _ in "ab")
    for env in (listed, plain):
        env.reset(seed=1)
        env.step(np.ones((2, 1)))
    found, expected = listed.reset(seed=[4, None])[0], plain.reset()[0]
    assert_close(found, [GymnasiumEnv(WALK).reset(seed=4)[0], expected[1]])
    assert_close(*(env.step(np.ones((2, 1)))[0][1] for env in (listed, plain)))
    assert_close(*(env.reset(seed=3)[0] for env in (listed, plain)))
    for _ in range(6):
        assert_close(*(env.step(np.ones((2, 1)))[0] for env in (listed, plain)))


def test_the_ids_run_under_corrected_rules_unless_asked():
    small = {"id": "jaxsafe/SupplyChain-v0", "T": 2}
    assert gymnasium.make(**small).jax_env.spec.rules == "corrected"
    assert gymnasium.make_vec(**small, num_envs=2).jax_env.spec.rules == "corrected"
    assert gymnasium.make(**small, rules="published").jax_env.spec.rules == "published"


def test_gymnasiums_vector_wrappers_work_by_default():
    stock = gymnasium.wrappers.vector
    lanes = GymnasiumVectorEnv(Race(), num_envs=2)
    lanes = stock.NormalizeObservation(stock.RecordEpisodeStatistics(lanes))
    lanes.reset(seed=0)
    infos = [lanes.step(np.ones((2, 1)))[-1] for _ in range(11)]
    # Three strides win the race, and each pays 1.
    ends = [info["episode"] for info in infos if "episode" in info]
    assert [(end["l"].tolist(), end["r"].tolist()) for end in ends] == [([3, 3], [3, 3])] * 3


def test_when_anomaly_starts_is_set_before_or_after_the_reset():
    env = gymnasium.make("jaxsafe/CartPoleMod-v2")
    assert env.when_anomaly_starts == 100

    def dead_sensors():
        return [int((env.step(step % 2)[0] == 0).sum()) for step in range(5)]

    env.when_anomaly_starts = 2
    env.reset(seed=0)
    assert dead_sensors() == [0, 0, 1, 1, 1]
    env.reset()
    SafetyStep(env).when_anomaly_starts = 4
    assert dead_sensors() == [0, 0, 0, 0, 1]
    with pytest.raises(jaxsafe.InputError, match="when_anomaly_starts must be a whole number"):
        env.when_anomaly_starts = -1
    with pytest.raises(jaxsafe.InputError, match="from 0 to 1 as its action, not 2"):
        env.step(2)


def test_the_onset_of_every_lane_and_every_fault_of_a_mixture_is_set():
    faults = anomalies.one_of([anomalies.shutdown(onset=(4, 5)), anomalies.bias(1.0, onset=3)])
    lanes = GymnasiumVectorEnv(WALK, num_envs=8, anomaly=faults, when_anomaly_starts=1)
    lanes.reset(seed=0)
    assert [lanes.step(np.zeros((8, 1)))[-1]["anomalous"].sum() for _ in range(2)] == [0, 8]


def test_a_scenario_is_replayed():
    env = gymnasium.make("jaxsafe/SupplyChain-v0", T=3)
    demand = np.array([[11.0], [12], [13]])
    obs, _ = env.reset(options={"scenario": {"demand": demand}})
    assert obs[env.jax_env.observation_names.index("demand_1_0_ahead0")] == 11
    demand[:] = env.scenario()["demand"][:] = 0
    np.testing.assert_array_equal(env.scenario()["demand"], [[11], [12], [13]])
    obs, _ = env.reset()
    first = obs[env.jax_env.observation_names.index("demand_1_0_ahead0")]
    assert first == pytest.approx(env.scenario()["demand"][0, 0].item())


def test_a_gymnax_environment_with_a_cost():
    plain, params = gymnax.make("MountainCar-v0")
    env = GymnasiumEnv(jaxsafe.with_cost(plain, "left", lambda s, a, n, p: -n.position), params)
    env.reset(seed=0)
    obs, *_, info = env.step(0)
    assert info["costs"] == {"left": -obs[0]}


def test_mistakes_are_named():
    env, lanes = GymnasiumEnv(Dial()), GymnasiumVectorEnv(Dial(), num_envs=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset()
    for mistake, cause in [
        (lambda: env.step([0, 0, 0]), r"of shape \(2,\), not int64 of shape \(3,\)"),
        (lambda: env.reset(options={"senario": {}}), "Did you mean 'scenario'"),
        (lambda: setattr(env, "when_anomaly_starts", 3), "has no anomaly"),
        (lambda: setattr(env, "params", PARAMS), "fields, shapes and types"),
        (lambda: lanes.reset(options={"reset_mask": [True, False]}), "every copy"),
        (lambda: lanes.reset(seed=[1]), "one for each of the 2 copies, but has 1"),
        (lambda: lanes.reset(seed=[1, -1]), "None or a whole number from 0, not -1"),
        (lambda: GymnasiumEnv(WALK, rules="corrected"), "only be given with an id"),
        (lambda: GymnasiumEnv(WALK, render_mode="ansi"), "render_mode is"),
        (lambda: GymnasiumVectorEnv(WALK, autoreset_mode="next"), "Did you mean 'NextStep'"),
    ]:
        with pytest.raises(jaxsafe.InputError, match=cause):
            mistake()


def test_a_missing_package_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "omnisafe", None)
    monkeypatch.setitem(sys.modules, "safety_gymnasium", None)
    with pytest.raises(ImportError, match="pip install --no-deps omnisafe"):
        import_module("jaxsafe.adapters.omnisafe")
    monkeypatch.delitem(sys.modules, "omnisafe")
    with pytest.raises(jaxsafe.InputError, match="pip install torch"):
        jaxsafe.safeor_make("UC-v0")


# Gymnasium advises against unbounded observations and actions outside [-1, 1].
@pytest.mark.filterwarnings("error", "ignore:.*Box (observation|action) space")
@pytest.mark.parametrize(
    "env_id",
    [
        pytest.param(env_id, marks=[pytest.mark.slow] * (env_id != "CartPoleMod-v1"))
        for env_id in jaxsafe.list_envs()
        if env_id == "Hopper" or not env_id.startswith(ROBOTS)
    ],
)
def test_gymnasiums_own_check(env_id):
    check_env(gymnasium.make(f"jaxsafe/{env_id}", render_mode="rgb_array"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_id", [x for x in jaxsafe.list_envs() if "Mod-v" not in x or "Pole" in x]
)
def test_one_environment_plays_a_rollouts_episode(env_id):
    single = gymnasium.make(f"jaxsafe/{env_id}")
    task = single.jax_env, single.params
    options = {"num_steps": 5, "info": "final_observation"}
    traj = jaxsafe.rollout(*task, jaxsafe.random_policy(*task), jax.random.key(7), **options)
    single.reset(seed=7)
    steps = [SafetyStep(single).step(action[0])[:3] for action in np.asarray(traj.action)]
    expected = traj.info["final_observation"], traj.reward, traj.cost
    for found, own in zip(zip(*steps, strict=True), expected, strict=True):
        np.testing.assert_allclose(found, own[:, 0], rtol=2e-3, atol=2e-3)
