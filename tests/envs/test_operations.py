"""What holds for every operations problem."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, assert_close, assert_same_trees, cases, play, replay

import jaxsafe
from jaxsafe.core.registry import lookup
from jaxsafe.envs.operations.groups import GroupSum

each_id = pytest.mark.parametrize("env_id", OPERATIONS)


@each_id
def test_the_bundled_instance_is_the_generators_first(env_id):
    assert json.loads(lookup(env_id).bundled.read_text()) == jaxsafe.generate(env_id)
    assert jaxsafe.generate(env_id, seed=1) != jaxsafe.generate(env_id)


def test_replace_fills_an_array_and_refuses_another_horizon():
    _, params = jaxsafe.make("UC-v0")
    assert params.replace(RU=7).RU.tolist() == [7] * 5
    with pytest.raises(jaxsafe.InputError, match="The horizon fixes shapes"):
        params.replace(max_steps_in_episode=5)


def test_a_swept_value_takes_its_fields_type_and_a_short_series_is_refused():
    _, params = jaxsafe.make("GASU-v1")
    swept = jax.vmap(lambda days: params.replace(mttr=days).mttr)(jnp.array([2.0, 3]))
    assert (swept.dtype, swept.tolist()) == (params.mttr.dtype, [[2] * 3, [3] * 3])
    with pytest.raises(jaxsafe.InputError, match=r"params.demand has shape \(\d+,\), not \(31,\)"):
        params.replace(demand=np.ones(31))


def test_a_deadline_that_is_not_a_day_falls_due_at_once():
    env, params = jaxsafe.make("GASU-v1")
    _, state = env.reset_to({"mttf": np.array([np.inf, np.nan, -3])}, params)
    assert state.deadline.tolist() == [1, 1, 1]


@each_id
def test_generated_instances_of_any_size_load(env_id):
    sizes = [3, 4, 7, 13, 60]
    made = [
        jaxsafe.make(env_id, jaxsafe.generate(env_id, size=n, seed=n), rules="corrected")
        for n in sizes
    ]
    actions = [env.num_actions for env, _ in made]
    assert actions == sorted(set(actions))
    with pytest.raises(jaxsafe.InputError, match="size must be"):
        jaxsafe.generate(env_id, size=10**9)


@each_id
def test_the_stored_config_builds_the_same_environment(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected")
    again, same = jaxsafe.make(env_id, json.loads(json.dumps(env.spec.config)), rules="corrected")
    assert again.observation_names == env.observation_names
    assert_same_trees(params, same)


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"Blending-simple", "GASU-v1", "UC-v1"}))
def test_every_cost_can_fire_on_the_bundled_instance(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected")

    def wild(key, obs):
        return jax.random.uniform(key, (len(env.action_names),), minval=-1.2, maxval=1.2)

    costs = jaxsafe.evaluate(env, params, wild, KEY, episodes=32).costs
    assert [name for name, cost in costs.items() if not cost.any()] == []


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"ASU1", "SupplyChain-v0"}))
def test_float64_agrees_with_float32(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected")
    actions = np.random.default_rng(0).uniform(-1, 1, (env.horizon, env.num_actions))
    scenario = jax.device_get(env.sample_scenario(KEY, params))
    single = play(env, params, actions, scenario)
    with jax.enable_x64():
        double = play(*jaxsafe.make(env_id, rules="corrected"), actions, scenario)
    assert double.obs.dtype == double.reward.dtype == double.cost.dtype == np.float64
    for name in ("obs", "reward", "cost"):
        assert_close(getattr(single, name), getattr(double, name), atol=1e-2)


@pytest.mark.parametrize(
    ("group_of", "groups"), [([2, -1, 0, 2], 4), ([-1, -1], 2), ([], 3), ([0] * 40 + [7, -1], 30)]
)
def test_group_sums_match_numpy(group_of, groups):
    group_of, values = np.array(group_of, int), np.arange(1.0, len(group_of) + 1)
    expected = np.bincount(group_of[group_of >= 0], values[group_of >= 0], groups)
    assert_close(GroupSum(group_of, groups)(jnp.array(values)), expected)


def test_the_example_configs_load():
    examples = {
        "two_units.json": "UC-v0",
        "triangle_grid.json": "UC-v1",
        "chain.json": "SupplyChain-v0",
    }
    folder, safety_files = (
        Path(__file__).parents[2] / "configs",
        ("safety.json", "safety_goal.json"),
    )
    assert {path.name for path in folder.glob("*.json")} == {*examples, *safety_files}
    for name, env_id in examples.items():
        assert jaxsafe.make(env_id, folder / name, rules="corrected")[0].spec.instance == name


@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize("env_id", cases(OPERATIONS, set()))
def test_the_service_level_is_a_share_under_any_actions(env_id, rules):
    env, params = jaxsafe.make(env_id, rules=rules)
    actions = np.random.default_rng(0).uniform(-1.5, 1.5, (64, env.horizon, env.num_actions))
    scenario = env.sample_scenario(KEY, params)
    played = jax.jit(jax.vmap(lambda x: replay(env, params, x, scenario)))(actions)
    level = played.served.sum(axis=1) / played.demanded.sum(axis=1)
    assert level.min() >= 0
    assert level.max() <= 1 + 1e-6
