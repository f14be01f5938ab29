"""The learners that use the model, on problems whose optimum is known in closed form."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers import LogWrapper
from helpers import KEY, OPERATIONS, assert_close, assert_same_trees, cases
from toys import Dial, made

import jaxsafe
from jaxsafe.algorithms import loop
from jaxsafe.algorithms.auto import choose
from jaxsafe.algorithms.model_based.base import leave_one_out
from jaxsafe.training import training_loop

SMALL = {"steps": 4 * 32 * 400, "hidden": [8], "learning_rate": 0.02}
both = pytest.mark.parametrize("algo", ["hdpo", "vine"])


class Dials(Dial):
    fixed_length = 4


class Order(jaxsafe.State):
    size: jax.Array


class Oven(jaxsafe.ConstrainedEnv):
    """An order is 0.2 or 0.8 in size. Lighting the oven costs 0.3, a unit 0.2, and a sale pays 1.

    So only the large order is worth baking, and for exactly its size.
    """

    observation_names, action_names, fixed_length = ("order",), ("bake",), 4

    @property
    def default_params(self):
        return jaxsafe.Params(max_steps_in_episode=4)

    def start(self, key, params):
        return Order(time=0, size=jnp.where(jax.random.bernoulli(key), 0.8, 0.2))

    def transition(self, key, state, action, params):
        reward = self.sales(action[0], state.size) - 0.2 * action[0] - 0.3 * (action[0] > 0)
        state = self.start(key, params).replace(time=state.time + 1)
        return jaxsafe.Transition(state, reward, {}, state.time >= 4)

    def sales(self, baked, size):
        return jnp.minimum(baked, size)

    def switches(self, params):
        return jaxsafe.Switches(np.array([0]), off=0, low=0.01, high=1)

    def get_obs(self, state, params=None, key=None):
        return state.size[None]

    def action_space(self, params=None):
        return spaces.Box(0.0, 1.0, (1,))

    def observation_space(self, params=None):
        return spaces.Box(0.0, 1.0, (1,))


class Cliff(Oven):
    """A sale pays 2 a unit, and nothing at all past 0.6. No gradient tells of that."""

    def sales(self, baked, size):
        return jnp.where(baked <= 0.6, 2 * baked, 0)


class Kink(Oven):
    def sales(self, baked, size):
        return jnp.sqrt(0 * baked)


def trained(kind, algo, **options):
    return jax.jit(jaxsafe.make_learner(*made(kind), algo, **SMALL | options).fit)(KEY)


def baked(policy):
    return [policy(KEY, jnp.int32(1), jnp.array([size]))[0][0] for size in (0.2, 0.8)]


def test_a_draw_is_judged_against_the_other_replays_of_its_scenario():
    values = jnp.array([[1.0, 3, 100, 100], [4, 0, 7, 5]])
    # From the second step: 4 - 0 and 7 - 5. From the first: (1 - 3) + 4 / 2, and 0 + 2 / 2.
    assert_close(leave_one_out(values, 2, 0.5), [[0, 0, 1, -1], [4, -4, 2, -2]])


@both
def test_switches_and_levels_are_learned_together(algo):
    small, large = baked(trained(Oven, algo)[0])
    assert small == 0
    assert_close(large, 0.8, atol=0.03)


@pytest.mark.heavy
def test_only_replays_see_a_cliff():
    assert all(0.55 < size <= 0.6 for size in baked(trained(Cliff, "vine")[0]))
    assert not any(0.55 < size <= 0.6 for size in baked(trained(Cliff, "hdpo")[0]))


@pytest.mark.parametrize("algo", cases(["hdpo", "vine"], {"hdpo"}))
def test_a_named_limit_is_kept_and_the_other_cost_is_free(algo):
    env, params = made(Dials)
    policy = trained(Dials, algo, cost_limit={"first": 25})[0]
    first, second = jaxsafe.rollout(env, params, policy, KEY, num_steps=4).action.mean((0, 1))
    assert first == 0
    assert second > 0.9


@pytest.mark.heavy
def test_without_a_margin_the_limit_is_spent():
    policy = trained(Dials, "hdpo", cost_limit=4.8, cost_margin=0, steps=4 * 32 * 1500)[0]
    result = jaxsafe.evaluate(*made(Dials), policy, KEY, episodes=1)
    assert_close(result.cost, [4.8], atol=0.25)


def test_gradients_that_are_never_finite_end_the_training():
    with pytest.raises(jaxsafe.TrainingDiverged, match="NaN"):
        jaxsafe.train(*made(Kink), "hdpo", steps=4 * 32 * 20, hidden=[], progress=False)


def test_refusals():
    for message, (task, algo, options) in {
        "fixed_length. For CartPole-v1": (jaxsafe.make("CartPole-v1"), "hdpo", {}),
        "length of an episode, 4": (made(Oven), "hdpo", {"rollout_steps": 3}),
        "replays must be 2 or more": (made(Oven), "hdpo", {"replays": 1}),
        "must divide num_envs, 32": (made(Oven), "vine", {"replays": 5}),
    }.items():
        with pytest.raises(jaxsafe.InputError, match=message):
            jaxsafe.train(*task, algo, progress=False, **options)


def test_what_auto_picks():
    def pick(env_id, shield=None, network=None, **options):
        return choose(jaxsafe.make(env_id, **options)[0], "auto", shield, network)

    assert pick("SupplyChain-v0") == ("hdpo", True)
    assert pick("SupplyChain-v0", shield=False) == ("hdpo", False)
    assert pick("Blending-simple") == ("vine", True)
    assert pick("Blending-simple", shield=False) == ("ppo-lag", False)
    assert pick("SupplyChain-v0", T=2_000) == ("ppo-lag", True)
    assert pick("SupplyChain-v0", network=object()) == ("ppo-lag", True)
    assert pick("SupplyChain-v0", rules="published") == ("ppo-lag", False)
    assert choose(LogWrapper(jaxsafe.make("UC-v0")[0]), "auto", None) == ("ppo-lag", False)
    assert pick("CartPole-v1") == ("ppo-lag", False)


@pytest.mark.parametrize("folder", cases(["UC-v1", "ASU1"], {"UC-v1"}))
def test_a_stored_policy_still_acts_as_it_did(folder):
    """The problem's features and head are part of the format."""
    run = jaxsafe.load_run(Path(__file__).parents[1] / "runs/model_based" / folder)
    with pytest.raises(jaxsafe.InputError, match="needs its memory"):
        run.policy()(KEY, jnp.zeros(3))
    env, params = run.manifest.rebuild()
    result = jaxsafe.evaluate(env, params, run.policy(), KEY, episodes=1)
    assert_close(result.returns, [run.summary["seeds"][0]["return"]], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_auto_beats_the_heuristic_on_unseen_days_at_no_cost(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    policy = jaxsafe.train(env, params, "auto", seed=7, solves=0, progress=False).policy()
    params = jaxsafe.with_split(params, "test")
    ours, rule = (
        jaxsafe.evaluate(env, params, x, KEY, episodes=512)
        for x in (policy, jaxsafe.rule_based_policy(env, params))
    )
    assert ours.zero_cost_rate >= 0.99
    assert ours.returns.mean() > rule.returns.mean()


@pytest.mark.heavy
def test_a_broken_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    size = {"steps": 4 * 32 * 6, "hidden": [4], "episodes": 1, "progress": False}
    whole, run_chunk, calls = jaxsafe.train(*made(Oven), "hdpo", **size), loop.run_chunk, []

    def breaking(*arguments):
        calls.append(arguments[2])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return run_chunk(*arguments)

    monkeypatch.setattr(training_loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "run_chunk", breaking)
    with pytest.raises(KeyboardInterrupt):
        jaxsafe.train(*made(Oven), "hdpo", out=tmp_path / "run", **size)
    resumed = jaxsafe.train(*made(Oven), "hdpo", out=tmp_path / "run", resume=True, **size)
    assert sum(calls[2:]) == 5
    assert_same_trees(resumed.actors.weights, whole.actors.weights)
