"""Repairs of the gas plant, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe


def plant(ages, demand=(150,) * 8, env_id="GASU-v0"):
    """Two compressors of 100, due at 10 days. A service takes 2 days, and 100 can be bought."""
    compressors = [
        {"comp_id": f"C{n}", "capacity": 100, "specific_energy": 400 + n, "TSLM": age}
        | {"mttf": 10, "mttr": 2, "mntr": 3, "TLCM": 0, "CDM": int(age >= 3)}
        for n, age in enumerate(ages)
    ]
    series = {"demand": [*demand, *[150] * 8], "electricity_prices": [0.1] * 16}
    return jaxsafe.make(env_id, series | {"compressors": compressors, "T": 8, "window": 8})


def repaired(made, action):
    env, params = made
    obs = env.reset_env(jax.random.key(0), params)[0]
    action = jax.jit(env.repair)(obs, jnp.array(action, float), params)
    return pytest.approx(np.asarray(action), abs=1e-5)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ([0, 0, 0, 0, 0], [0, 0, 1, 0.5, 0]),
        ([0, 0, 1, 1, 1], [0, 0, 1, 0.5, 0]),
        ([0.2, 0.4, 0.3, 0.7, 0.5], [0.2, 0.4, 0.3, 0.7, 0.5]),
        # The first is too young, and the second's output has to be bought.
        ([1, 0.8, 1, 1, 0], [0, 0.8, 1, 0, 0.5]),
    ],
)
def test_demand_is_met_in_order_of_merit(action, expected):
    assert repaired(plant((1, 4)), action) == expected


def test_a_service_begins_early_to_end_before_the_next_is_due():
    assert repaired(plant((9, 8)), [0, 0, 1, 0.5, 0]) == [1, 0, 0, 1, 0.5]


def test_a_request_that_would_block_a_due_service_is_dropped():
    assert repaired(plant((9, 4)), [0, 1, 1, 0, 0.5]) == [0, 0, 1, 0, 0.5]


def test_services_overlap_where_demand_is_low():
    assert repaired(plant((9, 4), (80,) * 8), [1, 1, 0, 0, 0]) == [1, 1, 0, 0, 0.8]


def test_a_service_begins_before_a_peak_that_would_leave_no_room():
    made = plant((7, 1), (150, 150, 250, 250, 250, 150, 150, 150))
    assert repaired(made, [0, 0, 1, 0.5, 0]) == [1, 0, 0, 1, 0.5]


@pytest.mark.parametrize(("env_id", "service"), [("GASU-v0", 0), ("GASU-v1", 1)])
def test_a_hidden_deadline_is_taken_at_its_earliest(env_id, service):
    assert repaired(plant((8, 1), env_id=env_id), [0] * 5).expected[0] == service


def test_two_that_are_due_at_once_show_the_cost():
    env, params = plant((10, 10))
    env, key = jaxsafe.shield(env), jax.random.key(0)
    info = jax.jit(env.step_env)(key, env.reset_env(key, params)[1], jnp.zeros(5), params)[-1]
    assert {name: cost for name, cost in info["costs"].items() if cost} == {"demand_mismatch": 25}
