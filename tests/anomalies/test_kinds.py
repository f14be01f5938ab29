"""Faults with a memory, faults of actuators and of the plant, and kinds from outside."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, counting
from toys import Pension, Walk, made, stride

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.anomalies import standard
from jaxsafe.core.runtime import draws
from jaxsafe.testing import check_env

WALK = made(Walk)
SLOW = stride(0.25)
INFO = ("clean_observation", "final_observation", "differs", "faulty_sensors", "costs")
CEILING = anomalies.Kind("ceiling", lambda now, top: jnp.minimum(now.clean, top), ("top",))


def _running_total(now):
    total = now.memory[0] + now.clean
    return total, total[None]


def play(fault, task=WALK, policy=SLOW, num_envs=2, num_steps=12):
    env, params = anomalies.inject(*task, fault)
    return jaxsafe.rollout(
        env, params, policy, KEY, num_envs=num_envs, num_steps=num_steps, info=INFO
    )


def play_all(faults, **options):
    return jax.vmap(lambda fault: play(fault, **options))(anomalies.stack(faults))


def test_what_the_clock_reads():
    total = anomalies.Kind("total", _running_total, memory=1)
    cases = [
        (anomalies.bias(0.5, sensors=1, onset=4), [1, 2, 3, 4, 5.5, 6.5]),
        (anomalies.stuck(sensors=1, onset=2), [1, 2, 2, 2, 2, 2]),
        (anomalies.stuck(sensors=1), [0, 0, 0, 0, 0, 0]),
        (anomalies.dropout(1, sensors=1, onset=3), [1, 2, 3, 0, 0, 0]),
        (anomalies.dropout(1, hold=True, sensors=1, onset=3), [1, 2, 3, 3, 3, 3]),
        (anomalies.delay(3, sensors=1, onset=1), [1, 0, 0, 1, 2, 3]),
        (anomalies.delay(np.array([0, 1]), onset=3), [1, 2, 3, 3, 4, 5]),
        (anomalies.quantisation(2.5, sensors=1), [0, 2.5, 2.5, 5, 5, 5]),
        (anomalies.bias(2, sensors=1).in_units_of([9, 0.5]), [2, 3, 4, 5, 6, 7]),
        (anomalies.fault(CEILING, top=4, sensors=1), [1, 2, 3, 4, 4, 4]),
        (anomalies.fault(total, sensors=1, onset=2), [1, 2, 6, 10, 15, 21]),
    ]
    faults, readings = zip(*cases, strict=True)
    info = play_all(faults).info
    twice = np.tile(readings, 2)
    assert info["final_observation"][:, :, 0, 1].tolist() == twice.tolist()
    assert info["differs"][:, :, 0].tolist() == (twice != np.tile(np.arange(1, 7), 2)).tolist()
    assert info["faulty_sensors"][0, :6, 0].tolist() == 4 * [[False] * 2] + 2 * [[False, True]]


def test_the_statistics_of_random_faults():
    long = (WALK[0], WALK[1].replace(max_steps_in_episode=40))
    faults = [anomalies.correlated_noise(2, 0.8), anomalies.dropout(0.3), anomalies.noise(1)]
    info = play_all(faults, task=long, policy=stride(0.0), num_envs=1000, num_steps=40).info
    wandering, lost, white = np.array(info["final_observation"] - info["clean_observation"])
    assert wandering[[0, -1]].std(axis=(1, 2)) == pytest.approx([2, 2], rel=0.06)
    assert (wandering[1:] * wandering[:-1]).mean() / 4 == pytest.approx(0.8, abs=0.04)
    assert (lost[..., 1] != 0).mean() == pytest.approx(0.3, abs=0.01)
    for a, b in [(white[1:], white[:-1]), (white[..., 0], white[..., 1])]:
        assert abs((a * b).mean()) < 0.02


def test_cheap_draws_are_normal_and_their_streams_unrelated():
    def both(key):
        return [draws.normal(draws.side_key(key, stream), (8,)) for stream in (1, 2)]

    sample = np.hstack(jax.vmap(both)(jax.random.split(KEY, 40_000)))
    assert_close(np.cov(sample.T), np.eye(16), atol=0.025)
    assert (np.abs(sample) > 2).mean() == pytest.approx(0.0455, abs=0.001)


def test_what_the_legs_do():
    """Reward is the stride that was really taken."""
    cases = [
        (anomalies.actuator_gain(0.5, onset=2), [0.25, 0.25, 0.125, 0.125]),
        (anomalies.actuator_offset(-9, actuators="stride", onset=3), [0.25, 0.25, 0.25, -1]),
        (anomalies.actuator_noise(0, 0.25), [0.5, 0.5, 0.5, 0.5]),
        (anomalies.dropped_commands(1, onset=1), [0.25, 0, 0, 0]),
        (anomalies.dropped_commands(1, hold=True, onset=1), [0.25] * 4),
    ]
    faults, strides = zip(*cases, strict=True)
    traj = play_all(faults, num_steps=4)
    assert traj.reward[..., 0].tolist() == list(strides)
    assert traj.info["differs"][..., 0].tolist() == (np.array(strides) != 0.25).tolist()
    assert (traj.action == 0.25).all()
    assert_close(traj.info["final_observation"], traj.info["clean_observation"])


def test_a_saturated_actuator_is_no_difference_and_added_costs_see_the_command():
    env = jaxsafe.with_cost(WALK[0], "asked", lambda state, action, *_: action[0])
    traj = play(anomalies.actuator_gain(3), (env, WALK[1]), stride(1.0), num_steps=2)
    assert not traj.info["differs"].any()
    assert (traj.info["costs"]["asked"] == 1).all()


def test_a_figure_changes_at_the_onset_and_is_restored_at_reset():
    traj = play(anomalies.change("wall", value=-1, onset=4))
    position = np.asarray(traj.info["clean_observation"][..., 0])
    wall = np.tile([2, 2, 2, 2, -1, -1], 2)[:, None]
    assert_close(traj.info["costs"]["past_wall"], np.maximum(position - wall, 0))
    assert (traj.info["differs"] == (wall < 0)).all()


@pytest.mark.parametrize("make", [jaxsafe.make, gymnax.make])
def test_a_heavier_pole_changes_what_derives_from_its_mass(make):
    reference, usual = gymnax.make("CartPole-v1")
    heavy = usual.replace(masspole=0.5, total_mass=1.5, polemass_length=0.25)
    env, params = anomalies.inject(*make("CartPole-v1"), anomalies.change("masspole", factor=5))
    _, state = env.reset(KEY, params)
    expected = reference.step_env(KEY, state.inner, 1, heavy)[0]
    assert_close(env.step_env(KEY, state, 1, params)[0], expected, atol=1e-6)


def test_one_generator_loses_capacity():
    fault = anomalies.change("P_max", factor=0.5, index=1, onset=20)
    task = env, params = jaxsafe.make("UC-v0", rules="corrected")
    power = play(fault, task, lambda key, obs: env.action_space(params).high, num_steps=24)
    power = power.info["final_observation"][[19, 23], 0, -5:] / params.P_max
    assert_close(power, [[1, 1, 1, 1, 1], [1, 0.5, 1, 1, 1]])


@pytest.mark.parametrize("env_id", ["UC-v1", "SupplyChain-v0"])
@pytest.mark.slow
def test_a_plant_whose_commands_are_lost_does_nothing(env_id):
    task = env, params = jaxsafe.make(env_id, rules="corrected")
    lost = play(anomalies.dropped_commands(1), task, jaxsafe.random_policy(env, params))
    nothing = jnp.array([0.0 if "angle" in name else -1 for name in env.action_names])
    idle = jaxsafe.rollout(env, params, lambda key, obs: nothing, KEY, num_envs=2, num_steps=12)
    assert_close(lost.reward, idle.reward)


def test_a_change_can_be_injected_under_a_sweep_of_the_params():
    def cost(wall):
        task = WALK[0], WALK[1].replace(wall=wall)
        return play(anomalies.change("wall", factor=0), task, num_steps=1).cost

    assert (jax.vmap(cost)(jnp.array([5.0, 9])) >= 0.25).all()


def every_kind(env, figure):
    spread = jnp.full(len(env.observation_names), 0.1)
    usual = [anomalies.standard_fault(kind, spread, 9, onset=(1, 4)) for kind in standard.STANDARD]
    own = anomalies.fault(CEILING, top=0.0, sensors=0)
    return [*usual, anomalies.change(figure, factor=0.5, onset=2), own, anomalies.nominal()]


@pytest.mark.parametrize(
    ("env_id", "figure"),
    [
        ("CartPole-v1", "length"),
        pytest.param("UC-v1", "P_max", marks=pytest.mark.slow),
        pytest.param("LunarLander-v3", "gravity", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_one_compiled_call_plays_every_kind_as_each_plays_alone(env_id, figure):
    env, params = jaxsafe.make(env_id)
    faults, policy = every_kind(env, figure), jaxsafe.random_policy(env, params)
    env, params = anomalies.inject(env, params, anomalies.stack(faults))

    def trace(fault):
        def step(state, key):
            action = policy(key, None)
            *_, info = result = env.step(key, state, action, params.replace(anomaly=fault))
            return result[1], (info["final_observation"], info["differs"])

        start = env.reset(KEY, params.replace(anomaly=fault))[1]
        return jax.lax.scan(step, start, jax.random.split(KEY, 16))[1]

    counted = counting(trace)
    together, differs = jax.jit(jax.vmap(counted))(params.anomaly)
    assert len(counted.traces) == 1
    assert differs.any(axis=1).tolist() == [True] * (len(faults) - 1) + [False]
    for index, fault in enumerate(faults):
        assert_close(together[index], jax.jit(trace)(fault)[0], atol=1e-3)


def test_a_lane_carries_only_what_its_batch_needs():
    def carried(*faults):
        env, params = anomalies.inject(*WALK, anomalies.stack(faults).at(0))
        return sum(x.size for x in jax.tree.leaves(jax.eval_shape(env.reset, KEY, params)[1]))

    plain = carried(anomalies.noise(), anomalies.drift(1), anomalies.change("wall", factor=2))
    assert plain == carried(anomalies.nominal())
    # Seven past readings and the current one, of two sensors.
    assert carried(anomalies.delay(7), anomalies.delay(3), anomalies.stuck()) == plain + 16


@pytest.mark.slow
def test_conformance_with_memories_actuators_and_a_change():
    env, params = WALK
    for fault in (
        anomalies.delay(2),
        anomalies.dropped_commands(0.5),
        anomalies.change("wall", value=0),
    ):
        env, params = anomalies.inject(env, params, fault)
    check_env(env, params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: anomalies.dropout(1.5), "probability must be at most 1"),
        (lambda: anomalies.change("wall", index=0.5), "index takes whole numbers"),
        (lambda: anomalies.fault("noise"), "takes an anomalies.Kind"),
        (lambda: play(anomalies.fault(CEILING._replace(memory=1), top=1)), "must return"),
        (lambda: anomalies.delay(1.5), "whole number"),
        (lambda: anomalies.delay(10**6), "at most 10000"),
        (lambda: anomalies.fault(CEILING, tip=1), r"takes the strengths \('top',\)"),
        (lambda: anomalies.fault(CEILING, top=1, actuators=0), "acts on sensors alone"),
        (lambda: play(anomalies.actuator_gain(2, actuators="strid")), "Did you mean 'stride'"),
        (lambda: play(anomalies.change("wal", factor=2)), "Did you mean 'wall'"),
        (lambda: play(anomalies.change("wall", factor=[1, 2])), r"has the shape \(\), not \(2,\)"),
        (lambda: play(anomalies.actuator_gain(2), made(Pension)), "discrete actions and no"),
        (
            lambda: play(anomalies.change("demand_mean", factor=2), jaxsafe.make("SupplyChain-v0")),
            "No step of SupplyChain-v0 reads params.demand_mean",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        call()
