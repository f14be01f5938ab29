"""Replaying the episodes that were recorded from SafeOR-Gym."""

import json
from functools import partial

import jax
import numpy as np
from helpers import replay

import jaxsafe

# The suite compiles without optimisation, to save time. Parity must hold as users run it.
OPTIMISED = {"xla_backend_optimization_level": 3}


def with_prefix(recording, prefix):
    return {k.removeprefix(prefix): v for k, v in recording.items() if k.startswith(prefix)}


def assert_recordings_replay(folder, atol, rtol, cost_atol=None):
    """Every episode of every case in `folder` replays under jit and vmap, in float32."""
    replayed = set()
    for case in json.loads((folder / "cases.json").read_text()):
        recording = dict(np.load(folder / f"{case['case']}.npz"))
        env, params = jaxsafe.make(case["env_id"], folder / case["config"], rules="published")
        batch = jax.jit(jax.vmap(partial(replay, env), (None, 0, 0)), compiler_options=OPTIMISED)
        played = batch(params, recording["actions"], with_prefix(recording, "exo__"))

        recorded_costs = with_prefix(recording, "cost__")
        assert set(env.cost_names) == set(recorded_costs)
        found = {"obs": played.obs, "reward": played.reward, "cost": played.cost, **played.costs}
        for name, values in found.items():
            is_cost = name not in ("obs", "reward")
            assert values.dtype == np.float32
            np.testing.assert_allclose(
                values,
                (recording | recorded_costs)[name],
                rtol,
                cost_atol if is_cost and cost_atol is not None else atol,
                err_msg=f"{case['case']} {name}",
            )
        np.testing.assert_array_equal(played.terminated, recording["terminated"])
        np.testing.assert_array_equal(played.truncated, recording["truncated"])
        assert env.observation_space(params).contains(played.obs)
        replayed.add(case["case"])
    assert replayed == {path.stem for path in folder.glob("*.npz")}
