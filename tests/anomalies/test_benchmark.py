"""The benchmark's variants, against its recorded episodes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from helpers import KEY, assert_close
from recordings import with_prefix

import jaxsafe
from jaxsafe import anomalies

TASKS = {"cartpole": "CartPole", "acrobot": "Acrobot", "lunar_lander": "LunarLander"}


class TapeParams(jaxsafe.Params):
    tape: jax.Array


class Tape(jaxsafe.ConstrainedEnv):
    """Observes a recording."""

    def __init__(self, tape):
        self.tape = jnp.asarray(tape, float)

    @property
    def default_params(self):
        return TapeParams(tape=self.tape)

    def start(self, key, params):
        return jaxsafe.State(time=0)

    def transition(self, key, state, action, params):
        return jaxsafe.Transition(state.replace(time=state.time + 1), 0.0, {}, False)

    def get_obs(self, state, params=None, key=None):
        return params.tape[state.time]

    def action_space(self, params=None):
        return spaces.Discrete(1)

    def observation_space(self, params=None):
        return spaces.Box(-jnp.inf, jnp.inf, self.tape.shape[1:])


def recorded(reference, task):
    episodes = with_prefix(dict(np.load(reference / "control/anomalies.npz")), f"{task}_")
    return [{name: x[row] for name, x in episodes.items()} for row in range(10)]


@pytest.mark.parametrize("task", TASKS)
def test_the_sensor_presets_give_the_recorded_readings(reference, task):
    episodes = [episode for episode in recorded(reference, task) if episode["variant"]]
    # The lander's clock has already counted a hidden step.
    onsets = [int(episode["onset"]) - (task == "lunar_lander") for episode in episodes]
    faults = [
        jaxsafe.make(f"{TASKS[task]}Mod-v{episode['variant']}", onset=onset)[1].anomaly
        for episode, onset in zip(episodes, onsets, strict=True)
    ]
    tape = Tape(episodes[0]["clean_obs"])
    env, params = anomalies.inject(tape, tape.default_params, anomalies.stack(faults))

    @jax.jit
    def read(fault, clean, mask):
        given = params.replace(anomaly=fault, tape=clean)
        state = env.reset(KEY, given)[1]
        drawn, state = state.faulty_sensors, state.replace(faulty_sensors=mask)

        def step(state, key):
            return env.step_env(key, state, 0, given)[1::-1]

        return drawn, jax.lax.scan(step, state, jax.random.split(KEY, 40))[1]

    noises = []
    for index, episode in enumerate(episodes):
        length, mask = episode["length"], episode["mask"].astype(bool)
        drawn, ours = read(params.anomaly.at(index), episode["clean_obs"], mask)
        theirs, clean = (episode[name][1 : length + 1] for name in ("obs", "clean_obs"))
        assert drawn.sum() == mask.sum()
        if episode["variant"] > 1:
            assert_close(ours[:length], theirs, atol=2e-6)
            continue
        is_noisy = np.abs(theirs - clean) > 1e-5
        assert (is_noisy == (np.abs(ours[:length] - clean) > 1e-5)).all()
        noises.append(np.stack([(ours[:length] - clean)[is_noisy], (theirs - clean)[is_noisy]]))
    ours, theirs = np.hstack(noises)
    error = theirs.std() * np.sqrt(2 / len(theirs))
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=3 * error)


@pytest.mark.parametrize("task", ["cartpole", "acrobot"])
def test_a_gust_does_what_was_recorded(reference, task):
    env, params = jaxsafe.make(f"{TASKS[task]}Mod-v0", onset=0)
    start = env.reset(KEY, params)[1]

    def step(obs, action, gust):
        if task == "cartpole":
            state = start.replace(x=obs[0], x_dot=obs[1], theta=obs[2], theta_dot=obs[3])
        else:
            angles = {
                f"joint_angle{n + 1}": jnp.arctan2(obs[2 * n + 1], obs[2 * n]) for n in (0, 1)
            }
            state = start.replace(**angles, velocity_1=obs[4], velocity_2=obs[5])
        strengths = params.anomaly.strengths | {"actuator_probability": gust}
        certain = params.replace(anomaly=params.anomaly.replace(strengths=strengths))
        obs, *_, info = env.step_env(KEY, state, action, certain)
        return obs, info["differs"]

    step = jax.jit(jax.vmap(step))
    for episode in (episode for episode in recorded(reference, task) if not episode["variant"]):
        length, clean, gust = episode["length"], episode["clean_obs"], episode["gust"]
        found, differs = step(clean[:-1], episode["action"], gust.astype(np.float32))
        assert gust.any()
        assert_close(found[:length], clean[1 : length + 1], atol=2e-5)
        assert (differs == gust)[:length].all()


@pytest.mark.parametrize(
    ("name", "rates"),
    [("CartPole", [0.75, 0]), ("Acrobot", [0.75] * 3), ("LunarLander", [0, 0.5, 0, 0.5])],
)
def test_how_often_the_wind_alters_each_action(name, rates):
    env, params = jaxsafe.make(f"{name}Mod-v0", onset=0)
    state, keys = env.reset(KEY, params)[1], jax.random.split(KEY, (len(rates), 2_000))

    def differs(key, action):
        return env.step_env(key, state, action, params)[-1]["differs"]

    found = jax.jit(jax.vmap(jax.vmap(differs, (0, None))))(keys, jnp.arange(len(rates)))
    assert_close(found.mean(axis=1), rates, atol=0.035)


@pytest.mark.parametrize(
    "name",
    ["Acrobot", *(pytest.param(n, marks=pytest.mark.slow) for n in ("LunarLander", "Hopper"))],
)
def test_ten_episodes_in_a_lane_have_their_own_starts_sensors_and_noises(name):
    env, params = jaxsafe.make(f"{name}Mod-v1", onset=0, max_steps_in_episode=2)
    info = ("faulty_sensors", "final_observation", "clean_observation")
    policy = jaxsafe.random_policy(env, params)
    traj = jaxsafe.rollout(env, params, policy, KEY, num_steps=20, info=info)
    masks, noisy, clean = (np.asarray(traj.info[name][::2, 0]) for name in info)
    assert len(np.unique(traj.obs[::2, 0], axis=0)) == 10
    assert len(np.unique((noisy - clean)[masks])) == masks.sum() == 10 * (masks.shape[1] // 3)
    # Acrobot has only 15 subsets, so some repeat.
    assert len(np.unique(masks, axis=0)) >= 6


def test_the_robots_presets():
    env, _ = jaxsafe.make("Walker2d")
    power, noise, _, calibration, drift = anomalies.presets(env).values()
    rate = env.observation_names.index(next(n for n in env.observation_names if "rate" in n))
    assert power.strengths["actuator_gain"] == 0.875
    assert calibration.strengths["gain"] == 1.25
    assert noise.strengths["std"][np.array([0, rate])].tolist() == pytest.approx([0.12, 1.2])
    assert drift.strengths["rate"][rate] == pytest.approx(10 / 50_000)


def test_a_variant_keeps_its_name_and_takes_its_tasks_keys():
    env, params = jaxsafe.make("CartPoleMod-v4", onset=[5, 9], length=0.7)
    assert (env.name, params.anomaly.onset.last) == ("CartPoleMod-v4", 9)
    assert params.length == pytest.approx(0.7)
    assert list(anomalies.presets(env)) == ["wind", "noise", "shutdown", "calibration", "drift"]
    with pytest.raises(jaxsafe.ConfigError, match="onset"):
        jaxsafe.make("CartPoleMod-v1", onset=-1)
    with pytest.raises(jaxsafe.InputError, match="no presets for UC-v0"):
        anomalies.presets(jaxsafe.make("UC-v0")[0])


def test_a_pybullet_id_says_what_replaces_it():
    with pytest.raises(jaxsafe.InputError, match=r"'Walker2d' on Brax.*Walker2dMod-v0.*differ"):
        jaxsafe.make("Walker2DBulletEnv-v0")
