"""`rollout` and `evaluate`."""

from functools import partial

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import LogWrapper
from helpers import KEY, assert_close, assert_same_trees, counting
from toys import Walk, made, stride

import jaxsafe

ENV, PARAMS = made(Walk)
RANDOM = jaxsafe.random_policy(ENV, PARAMS)
FORWARD = stride(1.0)


def records(traj):
    return traj.replace(carry=None)


class Counter(jaxsafe.Policy):
    """Strides `pace` times the number of steps that it has taken in this episode."""

    pace: jax.Array

    def init(self, key):
        return jnp.zeros(())

    def __call__(self, key, memory, obs):
        return (self.pace * memory)[None], memory + 1


def test_full_strides_end_every_third_step():
    info = ("final_observation", "costs")
    traj = jaxsafe.rollout(ENV, PARAMS, FORWARD, KEY, num_envs=5, num_steps=7, info=info)
    start = traj.obs[0, :, 0]
    assert traj.obs[:, 0, 1].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert traj.terminated[:, 0].tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert not traj.truncated.any()
    assert_close(traj.info["final_observation"][2, :, 0], start + 3)
    assert_close(traj.info["costs"]["past_wall"][:3], [0 * start, start, start + 1])
    assert_close(traj.cost[2], start + 1.5)


def test_standing_still_is_truncated():
    traj = jaxsafe.rollout(ENV, PARAMS, stride(0.0), KEY, num_envs=2, num_steps=12)
    assert np.flatnonzero(traj.truncated[:, 0]).tolist() == [5, 11]
    assert not traj.terminated.any()


def test_every_episode_has_a_new_uniform_start():
    every_step = PARAMS.replace(max_steps_in_episode=1)
    traj = jaxsafe.rollout(ENV, every_step, RANDOM, KEY, num_envs=40, num_steps=25)
    starts = np.sort(traj.obs[..., 0].ravel())
    assert len(np.unique(starts)) >= 999
    assert np.abs(starts - np.linspace(0, 1, 1000)).max() < 0.06  # Kolmogorov-Smirnov, p = 0.001


def test_a_lane_does_not_depend_on_the_others():
    def eager(key, obs):
        return jax.random.uniform(key, (1,))

    few, many = (
        records(jaxsafe.rollout(ENV, PARAMS, eager, KEY, num_envs=n, num_steps=40)) for n in (3, 50)
    )
    assert few.terminated.any()
    assert few.truncated.any()
    assert_same_trees(few, jax.tree.map(lambda x: x[:, :3], many))


def test_carrying_on_equals_one_long_rollout():
    policy = Counter(jnp.array(0.3))
    whole = jaxsafe.rollout(ENV, PARAMS, policy, KEY, num_envs=6, num_steps=18)
    first = jaxsafe.rollout(ENV, PARAMS, policy, KEY, num_envs=6, num_steps=9)
    second = jaxsafe.rollout(ENV, PARAMS, policy, KEY, num_steps=9, carry=first.carry)
    joined = jax.tree.map(lambda *x: jnp.concatenate(x), records(first), records(second))
    assert_same_trees(joined, records(whole))
    assert_same_trees(second.carry, whole.carry)


def test_reusing_a_record_changes_nothing_but_gives_it_up():
    sizes = {"num_envs": 3, "num_steps": 5}
    old = jaxsafe.rollout(ENV, PARAMS, RANDOM, jax.random.key(9), **sizes)
    reused = jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, reuse=old, **sizes)
    assert old.obs.is_deleted()
    assert_same_trees(reused, jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, **sizes))
    with pytest.raises(jaxsafe.InputError, match=r"not float32 \(4, 3, 2\)"):
        jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, num_steps=4, carry=old.carry, reuse=reused)


def test_only_the_fields_asked_for_are_kept():
    sizes = {"num_envs": 3, "num_steps": 5, "info": "costs"}
    whole = jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, **sizes)
    some = jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, keep=("reward", "cost"), **sizes)
    assert_same_trees(some, whole.replace(obs=None, action=None, terminated=None, truncated=None))
    assert "5 steps in 3 environments" in repr(some)
    assert_same_trees(jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, reuse=some, **sizes), whole)


def test_a_record_in_reserved_memory_is_written_to_its_last_entry():
    """Of 8 MB and 4 MB. Under the user's own jit, XLA allocates and clears them."""
    play = partial(jaxsafe.rollout, ENV, policy=FORWARD, key=KEY, num_envs=2**17, num_steps=8)
    assert_same_trees(play(PARAMS), jax.jit(play)(PARAMS))


def test_a_rollout_of_constants_can_be_traced_into_another_program():
    play = partial(jaxsafe.rollout, ENV, PARAMS, FORWARD, KEY, num_steps=2)
    carry = play().carry
    assert_same_trees(jax.jit(lambda: play(carry=carry))(), play(carry=carry))


def test_a_gradient_reaches_weights_that_the_policy_closes_over():
    def total(length):
        return jaxsafe.rollout(ENV, PARAMS, stride(length), KEY, num_steps=4).reward.sum()

    assert jax.grad(total)(0.25) == 4


def test_a_new_program_sees_a_changed_environment():
    env = Walk()
    assert jaxsafe.rollout(env, PARAMS, FORWARD, KEY, num_steps=1).reward[0] == 1
    env.transition = lambda *given: ENV.transition(*given)._replace(reward=5.0)
    assert jaxsafe.rollout(env, PARAMS, FORWARD, KEY, num_steps=2).reward[0] == 5


def test_a_compiled_rollout_moves_nothing_between_host_and_device():
    play = partial(jaxsafe.rollout, ENV, PARAMS, RANDOM, KEY, num_steps=2)
    expected = play()
    with jax.transfer_guard("disallow"):
        found = play()
    assert_same_trees(found, expected)


def test_carrying_on_draws_new_actions_and_uses_new_params():
    env, params = jaxsafe.make("SupplyChain-v0", T=3)
    policy = jaxsafe.random_policy(env, params)
    first = jaxsafe.rollout(env, params, policy, KEY, num_envs=2, num_steps=4)
    emptied = params.replace(initial_inv=params.initial_inv * 0)
    second = jaxsafe.rollout(env, emptied, policy, KEY, num_steps=4, carry=first.carry)
    assert (first.action != second.action).all()
    assert (second.obs[2, :, :6] == 0).all()


def test_memory_restarts_with_each_episode():
    traj = jaxsafe.rollout(ENV, PARAMS, Counter(jnp.array(0.1)), KEY, num_envs=2, num_steps=8)
    assert_close(traj.action[:, 0, 0], [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0, 0.1])


@pytest.mark.parametrize(
    "run",
    [
        lambda *args: jaxsafe.rollout(*args, num_envs=4, num_steps=3),
        lambda *args: jaxsafe.evaluate(*args, episodes=4),
    ],
)
def test_new_values_do_not_compile_again(run):
    env = Walk()
    env.transition = counting(env.transition)
    run(env, PARAMS, Counter(jnp.array(0.1)), KEY)
    run(env, PARAMS, jaxsafe.random_policy(env, PARAMS), KEY)
    run(env, PARAMS, FORWARD, KEY)
    traces = len(env.transition.traces)
    changed = PARAMS.replace(wall=1, max_steps_in_episode=4)
    run(env, changed, Counter(jnp.array(0.7)), jax.random.key(1))
    run(env, changed, jaxsafe.random_policy(env, changed), KEY)
    run(env, changed, FORWARD, KEY)
    assert len(env.transition.traces) == traces


def test_evaluate_totals_the_first_episode_of_each_lane():
    def eager(key, obs):
        return jax.random.uniform(key, (1,))

    result = jaxsafe.evaluate(ENV, PARAMS, eager, KEY, episodes=30)
    traj = jaxsafe.rollout(ENV, PARAMS, eager, KEY, num_envs=30, num_steps=6)
    lengths = 1 + np.argmax(traj.terminated | traj.truncated, axis=0)
    first = np.arange(6)[:, None] < lengths
    assert len(np.unique(lengths)) > 1
    assert result.lengths.tolist() == lengths.tolist()
    assert_close(result.returns, (traj.reward * first).sum(0))
    assert_close(result.cost, (traj.cost * first).sum(0))
    assert_close(result.cost, result.costs["past_wall"] + result.costs["haste"])


def test_evaluate_in_batches_gives_the_same_episodes():
    whole, batched = (
        jaxsafe.evaluate(ENV, PARAMS, RANDOM, KEY, episodes=10, num_envs=n) for n in (10, 4)
    )
    assert_same_trees(whole, batched)


def test_evaluate_memory_does_not_grow_with_episode_length():
    def scratch_bytes(hours):
        env, params = jaxsafe.make("UC-v0", T=hours)
        policy = jaxsafe.random_policy(env, params)
        run = jax.jit(lambda key: jaxsafe.evaluate(env, params, policy, key, episodes=64))
        return run.lower(KEY).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(10_000) <= 1.1 * scratch_bytes(100)


def test_a_sweep_under_vmap_equals_its_members():
    def run(wall):
        params = PARAMS.replace(wall=wall)
        traj = jaxsafe.rollout(ENV, params, FORWARD, KEY, num_envs=3, num_steps=8)
        return traj.cost, jaxsafe.evaluate(ENV, params, FORWARD, KEY, episodes=3).cost

    swept = jax.jit(jax.vmap(run))(jnp.array([0.5, 2.5]))
    for index, wall in enumerate([0.5, 2.5]):
        assert_same_trees(jax.tree.map(lambda x, i=index: x[i], swept), run(wall))


def test_evaluate_plays_the_given_scenarios():
    env, params = jaxsafe.make("SupplyChain-v0", rules="corrected", T=2)
    demand = np.array([[[0], [0]], [[1], [2]], [[10], [20]]])
    result = jaxsafe.evaluate(
        env, params, lambda key, obs: -jnp.ones(11), KEY, scenarios={"demand": demand}
    )
    price, holding = params.sales_price[0], params.inventory_holding_cost[0]
    gains = np.array([0, 1, 10]) * (3 * price + 4 * holding)
    assert_close(result.returns - result.returns[0], gains, atol=1e-3)


def test_a_gymnax_wrapper_is_not_skipped():
    info = ("returned_episode_lengths",)
    policy = Counter(jnp.array(0.1))
    traj = jaxsafe.rollout(LogWrapper(ENV), PARAMS, policy, KEY, num_steps=13, info=info)
    assert traj.info["returned_episode_lengths"][:, 0].tolist() == [0] * 5 + [6] * 8
    assert_close(traj.action[6:8, 0, 0], [0, 0.1])
    assert (jaxsafe.evaluate(LogWrapper(ENV), PARAMS, FORWARD, KEY).lengths == 3).all()


def test_a_plain_gymnax_environment_has_no_cost():
    env, params = gymnax.make("Pendulum-v1")
    policy = jaxsafe.random_policy(env, params)
    traj = jaxsafe.rollout(env, params, policy, jax.random.PRNGKey(0), num_envs=2, num_steps=201)
    assert traj.truncated[199].all()
    assert (traj.cost == 0).all()
    assert 1.9 < traj.action.max() <= 2


def test_a_nan_action_fails_its_episode_and_no_other():
    def glitch(key, obs):
        return jnp.where((obs[0] < 0.5) & (obs[1] == 0), jnp.nan, jnp.zeros(1))

    result = jaxsafe.evaluate(ENV, PARAMS, glitch, KEY, episodes=20)
    assert 0 < result.failed.sum() < 20
    assert result.cost.tolist() == np.where(result.failed, np.inf, 0).tolist()
    assert result.lengths.tolist() == np.where(result.failed, 1, 6).tolist()
    traj = jaxsafe.rollout(ENV, PARAMS, glitch, KEY, num_envs=20, num_steps=5)
    assert np.isfinite(traj.obs).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, num_steps=0), "num_steps must be"),
        (
            lambda: jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, num_steps=1, info=["final_obs"]),
            "'final_observation'",
        ),
        (
            lambda: jaxsafe.rollout(ENV, PARAMS, RANDOM, KEY, num_steps=1, keep=["rewards"]),
            "'reward'",
        ),
        (lambda: jaxsafe.rollout(ENV, PARAMS, "left", KEY, num_steps=1), "A policy is"),
        (lambda: jaxsafe.evaluate(ENV, PARAMS, lambda k, o: o, KEY), r"shape \(1,\), not \(2,\)"),
        (lambda: jaxsafe.evaluate(ENV, PARAMS, RANDOM, KEY, scenarios={}), "cannot replay"),
        (lambda: PARAMS.replace(wal=1), "Did you mean 'wall'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        call()
