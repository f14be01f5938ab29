"""Repairs of unit commitment, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe

KEY = jax.random.key(0)
FLEET = {
    **{"T": 6, "num_gen": 2, "forecast_length": 1, "C_LS": 100, "C_RP": 0, "R": 0},
    **{"P_min": [10, 10], "P_max": [100, 50], "a": [0, 0], "b": [1, 2], "c": [0, 0]},
    **{"UT": [1, 3], "DT": [2, 1], "RU": [20, 20], "RD": [30, 30], "SU": [15, 15]},
    **{"SD": [25, 25], "hot_cost": [0, 0], "C_SD": [0, 0], "u0": [1, 0], "p0": [80, 0]},
    **{"num_bus": 1, "num_line": 0, "bus_gen": {"0": [0, 1]}, "deterministic_demand": [[60]]},
}
CHAIN = FLEET | {
    **{"num_bus": 3, "num_line": 2, "bus_gen": {"0": [0], "1": [], "2": [1]}},
    **{"line_bus": {"0": [0, 1], "1": [1, 2]}, "B": [100, 100], "pi0": [0, 0, 0]},
    **{"F_min": [-30, -30], "F_max": [30, 30], "Pi_min": [0, -1, -1], "Pi_max": [0, 1, 1]},
    "deterministic_demand": [[10, 20, 30]],
}


def play(env_id, config, plan):
    """The repaired actions, and the episode's costs that are not 0."""
    env, params = jaxsafe.make(env_id, config)

    def step(carry, action):
        repaired = env.repair(carry[0], action, params)
        obs, state, _, _, info = env.step_env(KEY, carry[1], repaired, params)
        return (obs, state), (repaired, info["costs"])

    actions, costs = jax.lax.scan(step, env.reset_env(KEY, params), jnp.array(plan, float))[1]
    return np.asarray(actions), {name for name, cost in costs.items() if cost.sum() != 0}


def test_a_unit_winds_down_before_it_stops_and_then_rests():
    actions, costs = play("UC-v0", FLEET, [[0, 0, 100, 10]] * 3 + [[1, 0, 100, 10]] * 2)
    assert actions[:, 0].tolist() == [1, 1, 0, 0, 1]
    assert actions[[0, 1, 4], 2].tolist() == [50, 25, 15]
    assert not costs


def test_a_started_unit_ramps_and_stays_on_for_its_up_time():
    actions, costs = play("UC-v0", FLEET, [[1, 1, 80, 50]] + [[1, 0, 80, 20]] * 3)
    assert actions[:, 1].tolist() == [1, 1, 1, 0]
    assert actions[:3, 3].tolist() == [15, 20, 20]
    assert not costs


def test_a_unit_that_must_run_starts_and_one_that_cannot_stays_off():
    actions, costs = play("UC-v0", FLEET | {"must_run": [0, 1]}, [[1, 0, 80, 12]])
    assert (actions.tolist(), costs) == ([[1, 1, 80, 12]], set())
    actions, costs = play("UC-v0", FLEET | {"SU": [15, 5]}, [[1, 1, 80, 12]])
    assert (actions.tolist(), costs) == ([[1, 0, 80, 12]], set())


def test_a_unit_that_must_run_and_cannot_start_is_charged():
    config = FLEET | {"must_run": [0, 1], "SU": [15, 5]}
    assert play("UC-v0", config, [[1, 1, 80, 10]])[1] == {"ramp_up"}


def test_a_line_is_cut_to_its_limit_and_the_next_keeps_its_flow():
    actions, costs = play("UC-v1", CHAIN, [[1, 0, 80, 10, -0.5, -0.6], [1, 0, 80, 10, -0.2, -0.3]])
    np.testing.assert_allclose(actions[:, 4:], [[-0.3, -0.4], [-0.2, -0.3]], atol=1e-5)
    assert not costs


def test_a_bus_passes_on_no_more_than_it_gets():
    actions, costs = play("UC-v1", CHAIN, [[1, 0, 80, 10, -0.1, -0.35]])
    # Bus 1 lacks 15. Bus 0 has 70 to spare and bus 2 gets 25, and they share it in that ratio.
    flow = 10 + 15 * 70 / 95
    np.testing.assert_allclose(actions[0, 4:], [-flow / 100, -flow / 50], atol=1e-4)
    assert not costs


def test_the_last_unit_stays_on_where_level_angles_cannot_be_asked_for():
    config = CHAIN | {"scale_action": True, "Pi_max": [0, 0.3, 0.7], "p0": [20, 0]}
    actions, costs = play("UC-v1", config, [[-1, -1, -1, -1, 0.3, -0.2]] * 2)
    assert (actions[:, :2].tolist(), costs) == ([[1, -1]] * 2, set())


@pytest.mark.parametrize("env_id", ["UC-v0", "UC-v1"])
def test_a_faulty_observation_gives_an_action_in_the_box(env_id):
    env, params = jaxsafe.make(env_id)
    obs = jnp.array([0, -5, 3e38, -3e38, jnp.inf, jnp.nan])[:, None]
    obs = jnp.broadcast_to(obs, (len(obs), len(env.observation_names)))
    action = jnp.full(len(env.action_names), 0.7)
    assert (abs(jax.jit(jax.vmap(lambda x: env.repair(x, action, params)))(obs)) <= 1).all()


def head(env_id, config, action, **changes):
    env, params = jaxsafe.make(env_id, config | changes)
    obs, constants = env.reset_env(KEY, params)[0], env.head_constants(params)
    return env.policy_head(obs, jnp.int32(0), jnp.array(action, float), constants)


def test_a_policys_head_meets_the_load_and_calls_on_a_unit_if_it_must():
    """The first unit can give 50 to 100, and the second 10 to 15 in the hour of its start."""
    np.testing.assert_allclose(head("UC-v0", FLEET, [1, 0, 100, 10])[:3], [1, 0, 60], rtol=1e-5)
    found = head("UC-v0", FLEET, [1, 0, 100, 10], deterministic_demand=[[112]])
    np.testing.assert_allclose(found, [1, 1, 100, 12], rtol=1e-5)
    # 45 of reserve would be 5 short, and only a high price is a reason to start a unit for it.
    assert head("UC-v0", FLEET, [1, 0, 100, 10], R=45, C_RP=1)[1] == 0
    assert head("UC-v0", FLEET, [1, 0, 100, 10], R=45, C_RP=99)[1] == 1


def test_a_policys_head_finds_the_angles_of_the_power_flow():
    """The first bus sends 50 on, and the second 30, over lines of 100 for each radian."""
    found = head("UC-v1", CHAIN, [1, 0, 100, 10, 0.9, 0.9])
    np.testing.assert_allclose(found[-2:], [-0.5, -0.8], rtol=1e-4)
