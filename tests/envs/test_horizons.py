"""Every operations problem compiles to a program whose size does not depend on its horizon."""

import jax
import jax.numpy as jnp
import pytest
from helpers import KEY, OPERATIONS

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


def maintenance(keys, horizon):
    return {"T": horizon, **dict.fromkeys(["demand", "electricity_prices"], [1] * (horizon + 30))}


def task_network(keys, horizon):
    return {
        key: {name: repeated(series, horizon) for name, series in keys[key].items()}
        for key in ("demand", "utility_costs")
    }


def by_keyword(keys, horizon):
    return {"T": horizon}


STRETCHED = {
    "ASU1": air_separation,
    "Battery-v0": grid_storage,
    "Capacity-Expansion": capacity_expansion,
    **dict.fromkeys(["GASU-v0", "GASU-v1"], maintenance),
    **dict.fromkeys(["rtn-v0", "stn-v0"], task_network),
}


@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_program_does_not_grow_with_the_horizon_and_has_no_matrix_product(env_id):
    content = jaxsafe.generate(env_id)
    keys = content.get("env_init_cfgs", content)

    def program(horizon):
        env, params = jaxsafe.make(
            env_id, rules="corrected", **STRETCHED.get(env_id, by_keyword)(keys, horizon)
        )
        state = jax.eval_shape(env.reset, KEY, params)[1]
        return jax.jit(env.step).lower(KEY, state, jnp.zeros(env.num_actions), params).as_text()

    short, long = program(30), program(3000)
    assert long.count("\n") == short.count("\n")
    assert "dot_general" not in short
