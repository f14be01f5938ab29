"""The four sensor faults."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same_trees, counting
from toys import Walk, made, stride

import jaxsafe
from jaxsafe import anomalies

WALK = made(Walk)
SLOW = stride(0.25)
INFO = ("anomalous", "clean_observation", "final_observation")


def record(fault, task=WALK, policy=SLOW, num_envs=4, num_steps=12):
    env, params = anomalies.inject(*task, fault)
    return jaxsafe.rollout(
        env, params, policy, KEY, num_envs=num_envs, num_steps=num_steps, info=INFO
    )


def errors(traj):
    return np.asarray(traj.info["final_observation"] - traj.info["clean_observation"])


@pytest.mark.parametrize(
    ("fault", "readings"),
    [
        (anomalies.shutdown(sensors=[1], onset=2), [1, 2, 0, 0, 0, 0]),
        (anomalies.calibration(gain=3, sensors="clock", onset=4), [1, 2, 3, 4, 15, 18]),
        (anomalies.drift(rate=0.5, sensors=[-1], onset=3), [1, 2, 3, 4.5, 6, 7.5]),
        (anomalies.noise(std=0, mean=10, sensors="c*"), [11, 12, 13, 14, 15, 16]),
        (anomalies.drift(rate=np.array([0, 1.0]), onset=5), [1, 2, 3, 4, 5, 7]),
        (anomalies.nominal(), [1, 2, 3, 4, 5, 6]),
    ],
)
def test_what_the_clock_reads(fault, readings):
    traj = record(fault)
    assert traj.info["final_observation"][:, 0, 1].tolist() == 2 * readings
    assert traj.obs[:, 0, 1].tolist() == 2 * [0, *readings[:-1]]
    assert traj.info["clean_observation"][:, 0, 1].tolist() == 2 * [1, 2, 3, 4, 5, 6]
    assert traj.info["anomalous"][:6, 0].tolist() == [r != t + 1 for t, r in enumerate(readings)]
    assert not errors(traj)[..., 0].any()


def test_the_public_step_corrupts_the_final_observation_but_not_the_next_start():
    env, params = anomalies.inject(*WALK, anomalies.noise(std=0, mean=50))
    params = params.replace(max_steps_in_episode=1)
    first, state = env.reset(KEY, params)
    obs, _, _, _, truncated, info = env.step(KEY, state, jnp.zeros(1), params)
    assert truncated
    assert_close(info["final_observation"], [first[0] + 50, 51])
    assert obs[0] < 1
    assert env.observation_space(params).contains(info["final_observation"])


def test_noise_is_normal_and_independent():
    noise = errors(record(anomalies.noise(std=2, mean=1), num_envs=2000))
    assert_close([noise.mean(), noise.std(), (noise > 3).mean()], [1, 2, 0.1587], atol=0.03)
    series = noise.transpose(0, 2, 1).reshape(24, -1)
    assert np.abs(np.corrcoef(series) - np.eye(24)).max() < 0.1


def test_sensors_and_onset_are_drawn_for_each_episode():
    task = jaxsafe.make("Acrobot-v1", max_steps_in_episode=6)
    fault = anomalies.noise(std=0, mean=1, sensors=1 / 3, onset=range(2, 5))
    traj = record(fault, task, lambda key, obs: 1, num_envs=1, num_steps=6 * 600)
    hit = errors(traj).reshape(600, 6, 6) != 0
    assert (hit[:, -1].sum(axis=1) == 2).all()
    assert (hit[:, -2] == hit[:, -1]).all()
    assert len(np.unique(hit[:, -1], axis=0)) == 15
    onsets = (~traj.info["anomalous"]).reshape(600, 6).sum(axis=1)
    assert_close(np.bincount(onsets) / 600, [0, 0, 1 / 3, 1 / 3, 1 / 3], atol=0.07)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "SupplyChain-v0"])
def test_a_fault_changes_nothing_but_the_observation(env_id):
    task = jaxsafe.make(env_id)
    blind = jaxsafe.random_policy(*task)
    clean = jaxsafe.rollout(*task, blind, KEY, num_envs=4, num_steps=70, info=INFO[2:])
    faulty = record(anomalies.noise(sensors=0.5, onset=(0, 3)), task, blind, num_steps=70)
    assert errors(faulty).any()
    for name in ("action", "reward", "cost", "terminated"):
        assert_close(getattr(faulty, name), getattr(clean, name), atol=1e-2)
    assert_close(faulty.info["clean_observation"], clean.info["final_observation"], atol=1e-3)


FAULTS = [
    anomalies.drift(rate=0.1, sensors=[0], onset=1),
    anomalies.nominal(),
    anomalies.shutdown(sensors=["position"], onset=(0, 4)),
    anomalies.noise(std=np.array([0.3, 2]), sensors=0.5),
    anomalies.calibration(gain=-2),
    anomalies.drift(rate=-1, sensors=[1, 0], onset=3),
]


def homing(key, obs):
    return 1.5 - obs[:1] + 0.01 * obs[1]


def test_a_stack_compiles_once_and_equals_each_fault_alone():
    policy = counting(homing)
    env, params = anomalies.inject(*WALK, FAULTS[0])

    def returns(fault):
        return jaxsafe.evaluate(env, params.replace(anomaly=fault), policy, KEY, episodes=8).returns

    sweep = jax.jit(jax.vmap(returns))
    together = sweep(anomalies.stack(FAULTS))
    traces = len(policy.traces)
    sweep(jax.tree.map(lambda leaf: leaf[::-1], anomalies.stack(FAULTS)))
    assert len(policy.traces) == traces
    assert len(np.unique(together, axis=0)) == len(FAULTS)
    assert_close(together, [returns(fault) for fault in FAULTS])


def test_a_strength_and_an_onset_can_be_swept():
    def last_reading(rate, onset):
        return record(anomalies.drift(rate, onset=onset)).info["final_observation"][5, 0, 1]

    assert jax.vmap(last_reading)(jnp.array([1.0, 2]), jnp.array([5, 3])).tolist() == [7, 12]


def test_a_second_fault_goes_on_top_with_its_own_noise():
    once = anomalies.inject(*WALK, anomalies.noise(std=3))
    assert errors(record(anomalies.noise(std=4), once, num_envs=500)).std() == pytest.approx(
        5, 0.03
    )


def test_scenarios_replay_with_each_episode_drawing_its_own_fault():
    env, params = jaxsafe.make("SupplyChain-v0", T=5)
    env, params = anomalies.inject(env, params, anomalies.shutdown(sensors=0.5))
    same = {"demand": jnp.full((6, 5, 1), 20.0)}

    def policy(key, obs):
        return jnp.tanh(obs[:11] / 50)

    first, again = (jaxsafe.evaluate(env, params, policy, KEY, scenarios=same) for _ in range(2))
    assert len(np.unique(first.returns)) == 6
    assert_same_trees(first, again)


def test_the_space_widens_only_where_a_sensor_can_fail():
    env, params = anomalies.inject(*WALK, anomalies.drift(1, sensors=["clock"]))
    assert env.observation_space(params).high.tolist() == [6, np.inf]
    anywhere = params.replace(anomaly=anomalies.stack(FAULTS[1:4:2]))
    assert env.observation_space(anywhere).low.tolist() == [-np.inf, -np.inf]


def test_the_environments_own_params_stay_within_reach():
    _, params = anomalies.inject(*WALK, anomalies.nominal())
    assert (params.wall, params.replace(wall=5).wall) == (2, 5)


def test_standard_faults_scale_with_the_spread():
    spread = anomalies.sensor_spread(*WALK, SLOW, KEY, num_steps=6)
    assert_close(spread[1], np.std(range(6)))
    traj = record(anomalies.standard_fault("drift", spread, 6, sensors=None))
    # Three spreads in six steps, for the four steps after step 2.
    assert_close(errors(traj)[5, 0], 2 * spread)


@pytest.mark.parametrize(
    ("variant", "fault"),
    [(2, anomalies.shutdown), (3, lambda **where: anomalies.calibration(3, **where))],
)
def test_upstreams_recorded_cartpole_faults(reference, variant, fault):
    data = np.load(reference / "control" / "anomalies.npz")
    (episodes,) = np.nonzero(data["cartpole_variant"] == variant)
    assert len(episodes) == 2
    for episode in episodes:
        row = {k.removeprefix("cartpole_"): data[k][episode] for k in data if "cartpole_" in k}
        where = {"sensors": np.flatnonzero(row["mask"]), "onset": row["onset"]}
        env, params = anomalies.inject(*jaxsafe.make("CartPole-v1"), fault(**where))
        _, state = env.reset(KEY, params)
        for t in range(row["length"]):
            physics = zip(("x", "x_dot", "theta", "theta_dot"), row["clean_obs"][t], strict=True)
            state = state.replace(**{name: jnp.float32(value) for name, value in physics})
            _, state, *_, info = env.step(KEY, state, row["action"][t], params)
            assert_close(info["final_observation"], row["obs"][t + 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: anomalies.shutdown(sensors=[2]), "no sensor 2: there are 2"),
        (lambda: anomalies.shutdown(sensors="clok"), "Did you mean 'clock'"),
        (lambda: anomalies.shutdown(sensors=1.5), r"lies in \[0, 1\]"),
        (lambda: anomalies.shutdown(sensors=[True, False]), "an index or a name"),
        (lambda: anomalies.shutdown(onset=-1), "onset must be"),
        (lambda: anomalies.shutdown(onset=(5, 2)), r"\(first, last\)"),
        (lambda: anomalies.noise(std=-1), "std must be at least 0"),
        (lambda: anomalies.drift(float("nan")), "rate must be a finite number"),
        (lambda: anomalies.drift(np.ones(3)), r"observation's shape \(2,\)"),
        (lambda: anomalies.stack(FAULTS), "Map over it"),
        (lambda: anomalies.stack([]), "one or more"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        record(make())


def test_a_misspelt_pattern_is_offered_a_pattern():
    with pytest.raises(jaxsafe.InputError, match=r"Did you mean 'stock_\*'"):
        anomalies.inject(*jaxsafe.make("SupplyChain-v0"), anomalies.shutdown(sensors="stocks*"))
