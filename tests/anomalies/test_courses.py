"""Faults that creep in, come and go, replay or only recolour noise; and the Gymnasium wrapper."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import KEY, assert_close
from toys import Walk, made, stride

import jaxsafe
from jaxsafe import anomalies

INFO = ("final_observation", "clean_observation", "differs", "anomalous", "costs")


def play(fault, task=None, lanes=2, steps=6, pace=0.0):
    env, params = task or made(Walk)
    task = anomalies.inject(env, params.replace(max_steps_in_episode=steps), fault)
    return jaxsafe.rollout(*task, stride(pace), KEY, num_envs=lanes, num_steps=steps, info=INFO)


def test_what_the_clock_reads_alone_and_in_a_stack():
    cases = [
        (anomalies.incipient(anomalies.bias(2, sensors=1, onset=1), 4), [1, 2.5, 4, 5.5, 7, 8]),
        (anomalies.replay(2, sensors=1, onset=3), [1, 2, 3, 2, 3, 2]),
        (anomalies.intermittent(anomalies.shutdown(sensors=1, onset=4), 1), [1, 2, 3, 4, 0, 0]),
        (anomalies.intermittent(anomalies.shutdown(sensors=1), 0), [1, 2, 3, 4, 5, 6]),
        (anomalies.bias(1, sensors=1, onset=5), [1, 2, 3, 4, 5, 7]),
    ]
    faults, wanted = zip(*cases, strict=True)
    read = jax.vmap(play)(anomalies.stack(faults)).info["final_observation"]
    assert_close(read[:, :, 0, 1], np.array(wanted))
    assert_close(play(faults[0]).info["final_observation"], read[0])


def test_a_parameter_changes_slowly():
    """The wall moves from 2 to -2 in four steps, past a walker who stands still."""
    traj = play(anomalies.incipient(anomalies.change("wall", value=-2, onset=1), 4))
    walls = np.array([2, 1, 0, -1, -2, -2])[:, None]
    assert_close(traj.info["costs"]["past_wall"], np.maximum(traj.obs[0, :, 0] - walls, 0))


@pytest.mark.parametrize(("share", "burst", "length"), [(0.25, 5, 5), (0.25, 1, 4 / 3)])
def test_an_intermittent_fault_has_its_share_and_its_bursts(share, burst, length):
    fault = anomalies.intermittent(anomalies.bias(1, onset=10), share, burst)
    traj = play(fault, lanes=256, steps=210)
    is_on = np.asarray(traj.info["differs"])
    assert not is_on[:10].any()
    assert np.asarray(traj.info["anomalous"])[10:].all()
    assert is_on[10].mean() == pytest.approx(share, abs=0.08)
    assert is_on[10:].mean() == pytest.approx(share, abs=0.015)
    ends = (is_on[10:-1] & ~is_on[11:]).sum()
    assert is_on[10:-1].sum() / ends == pytest.approx(length, rel=0.06)


def test_autocorrelation_changes_the_colour_of_the_noise_and_not_its_size():
    task = anomalies.with_sensor_noise(*made(Walk), 2.0)
    traj = play(anomalies.autocorrelation(0.8, onset=30), task, lanes=512, steps=60)
    noise = np.asarray(traj.info["final_observation"])[..., 1] - np.arange(1, 61)[:, None]
    for part, correlation in [(noise[:30], 0), (noise[29:], 0.8), (noise[29:31], 0.8)]:
        assert part.std() == pytest.approx(2, rel=0.07)
        found = np.corrcoef(part[1:].ravel(), part[:-1].ravel())[0, 1]
        assert found == pytest.approx(correlation, abs=0.04)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: play(anomalies.autocorrelation()), "with_sensor_noise"),
        (lambda: anomalies.intermittent(anomalies.bias(1), 2), "share must be at most 1"),
        (lambda: anomalies.incipient(anomalies.bias(1), [1, 2]), "steps must be one number"),
        (lambda: anomalies.replay(0), "at least 1"),
        (lambda: anomalies.inject(gymnasium.make("CartPole-v1"), None, anomalies.bias(1)), "Wrap"),
        (
            lambda: anomalies.inject(gymnasium.make("CartPole-v1"), anomalies.bias(1)),
            "SensorFaults",
        ),
        (lambda: wrapped(anomalies.actuator_gain(0.5)), "observations alone"),
        (lambda: wrapped(anomalies.bias(1, sensors="angle")), "angle"),
        (lambda: wrapped(anomalies.bias(1), env_id="FrozenLake-v1"), "Box of floats"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        mistake()


def wrapped(fault, env_id="Pendulum-v1", **options):
    return anomalies.SensorFaults(gymnasium.make(env_id), fault, **options)


def episode(env, seed):
    steps = [env.reset(seed=seed), *(env.step(np.float32([0.5])) for _ in range(6))]
    return np.array([step[0] for step in steps]), [step[-1] for step in steps[1:]]


def test_the_wrapper_alters_what_gymnasium_observes_and_nothing_else():
    fault = anomalies.drift(0.5, sensors="spin", onset=2)
    env = wrapped(fault, sensor_names=["cos", "sin", "spin"])
    clean, _ = episode(gymnasium.make("Pendulum-v1"), 3)
    for _ in range(2):
        read, infos = episode(env, 3)
        assert_close(read - clean, np.outer([0, 0, 0, 0.5, 1, 1.5, 2], [0, 0, 1]), atol=1e-5)
    assert [info["anomalous"] for info in infos] == [False] * 2 + [True] * 4
    np.testing.assert_array_equal([info["clean_observation"] for info in infos], clean[1:])
    assert env.observation_space.high.tolist() == [1, 1, np.inf]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_wrapper_is_seeded_and_passes_gymnasiums_checker():
    env = wrapped(anomalies.noise(sensors=1 / 3, onset=(0, 3)))
    first, again, other = (episode(env, seed)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    errors = [x - episode(env.env, seed)[0] for x, seed in [(first, 1), (other, 2)]]
    assert [(error != 0).any(axis=0).sum() for error in errors] == [1, 1]
    assert errors[0].sum() != pytest.approx(errors[1].sum(), abs=1e-3)
    check_env(env, skip_render_check=True)
