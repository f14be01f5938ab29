"""Problems whose horizon needs series of matching length compile to a program of fixed size."""

import jax
import jax.numpy as jnp
import pytest
from helpers import KEY

import jaxsafe


def repeated(series, length):
    return {str(period): series["1"] for period in range(1, length + 1)}


def air_separation(keys, horizon):
    days = horizon // 24 + 6
    return {"T": horizon, **{key: repeated(keys[key], days) for key in ("price", "demand")}}


def capacity_expansion(keys, horizon):
    demand = {region: repeated(series, horizon) for region, series in keys["demand"].items()}
    return {"T": horizon, "demand": demand, "env_type": "stochastic-noniid"}


def grid_storage(keys, horizon):
    demand = {bus: repeated(series, horizon) for bus, series in keys["PowerDemandAtBus"].items()}
    return {"time_periods": horizon, "PowerDemandAtBus": demand}


@pytest.mark.parametrize(
    ("env_id", "stretched"),
    [
        ("ASU1", air_separation),
        ("Capacity-Expansion", capacity_expansion),
        ("Battery-v0", grid_storage),
    ],
)
def test_the_program_does_not_grow_with_the_horizon_and_has_no_matrix_product(env_id, stretched):
    content = jaxsafe.generate(env_id)
    keys = content.get("env_init_cfgs", content)

    def program(horizon):
        env, params = jaxsafe.make(env_id, rules="corrected", **stretched(keys, horizon))
        state = jax.eval_shape(env.reset, KEY, params)[1]
        return jax.jit(env.step).lower(KEY, state, jnp.zeros(env.num_actions), params).as_text()

    short, long = program(30), program(3000)
    assert long.count("\n") == short.count("\n")
    assert "dot_general" not in short
