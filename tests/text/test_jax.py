"""The JAX environment, and what follows its action mask."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY
from kitchen import WIN, kitchen, play_under_jax, quest
from scipy import stats

import jaxsafe
import textenv
from jaxsafe.algorithms.components.actor import Actor, Explorer
from jaxsafe.algorithms.on_policy.base import OnPolicy
from jaxsafe.algorithms.registry import LEARNERS


@pytest.fixture(scope="module")
def pair():
    """In the second game, the key pays 1 and wins, and the bleach is called soap."""
    other = kitchen(quests=[quest(1, "in k_0 I", optional=False), quest(-1, "open c_0")])
    dict(other["infos"])["o_0"]["name"] = "soap"
    return textenv.to_jax([kitchen(), other], max_steps=12)


def is_allowed(traj):
    return np.take_along_axis(np.asarray(traj.obs["mask"]), traj.action[..., None], axis=-1).all()


def test_it_keeps_the_contract(pair):
    jaxsafe.testing.check_env(*pair)


def test_only_what_is_in_sight_is_observed(pair):
    (played,) = play_under_jax(*pair, [(0, ["look", *WIN])])
    assert played[0]["seen"] == {
        *("at(P, kitchen)", "at(fridge, kitchen)", "at(table, kitchen)", "at(key, kitchen)"),
        *("at(candle, kitchen)", "on(apple, table)", "on(bleach, table)", "closed(fridge)"),
        *("cold(candle)", "locked(gate)"),
    }
    assert played[1]["seen"] - played[0]["seen"] == {"open(fridge)", "in(milk, fridge)"}
    assert played[-2]["seen"] == {"at(P, hall)", "open(gate)", "in(key, I)", "in(apple, I)"}
    assert played[-1]["success"]


def test_random_play_keeps_to_the_mask_and_the_weights(pair):
    env, params = pair
    policy, options = (
        jaxsafe.random_policy(env, params),
        {"num_envs": 64, "num_steps": 30, "info": "game"},
    )
    traj = jaxsafe.rollout(env, params, policy, KEY, **options)
    assert is_allowed(traj)
    assert set(np.unique(traj.info["game"])) == {0, 1}
    assert (
        jaxsafe.rollout(env, params.replace(game_weights=[0, 1]), policy, KEY, **options)
        .info["game"]
        .all()
    )

    allowed = [0, 15, 16, 17, 40, env.num_actions - 1]
    obs = {"obs": None, "mask": jnp.zeros(env.num_actions, bool).at[np.array(allowed)].set(True)}
    drawn, counts = np.unique(
        jax.jit(jax.vmap(policy, (0, None)))(jax.random.split(KEY, 6000), obs), return_counts=True
    )
    assert drawn.tolist() == allowed
    assert stats.chisquare(counts).pvalue > 1e-3


def test_an_untrained_actor_explores_within_the_mask_with_finite_gradients(pair):
    learner = jaxsafe.make_learner(*pair, "ppo-saute", hidden=(4,))
    env, params = pair

    @jax.jit
    def explore():
        actor = Actor.create(KEY, learner.architecture, None, 0, learner.limits)
        obs, explorer = env.reset(KEY, params)[0], Explorer(actor)
        draw = jax.vmap(explorer, (0, None, None))
        actions, (choice, _) = draw(jax.random.split(KEY, 500), explorer.init(KEY), obs)

        def entropy(weights):
            features = actor.features(obs, actor.init(KEY))
            return actor.replace(weights=weights).distribution(features).entropy()

        return obs["mask"], actions, choice.log_prob, jax.grad(entropy)(actor.weights)

    mask, actions, log_prob, gradient = jax.device_get(explore())
    assert set(actions) == set(np.flatnonzero(mask))
    np.testing.assert_allclose(log_prob, -np.log(mask.sum()), atol=0.05)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.slow
@pytest.mark.parametrize("algo", [n for n, kind in LEARNERS.items() if issubclass(kind, OnPolicy)])
def test_learners_keep_to_the_mask_and_learn(pair, algo, tmp_path):
    env, params = pair[0], pair[1].replace(game_weights=[0, 1])
    sizes = {"num_envs": 16, "rollout_steps": 16, "steps": 10_000, "hidden": (16,)}
    jaxsafe.train(env, params, algo, out=tmp_path / "run", episodes=8, progress=False, **sizes)
    policy = jaxsafe.load_policy(tmp_path / "run")
    traj = jaxsafe.rollout(env, params, policy, KEY, num_envs=4, num_steps=3)
    assert np.all(traj.reward == 1)

    # Even with its favourite forbidden, it takes an action that is allowed.
    obs = jax.tree.map(lambda x: x[0, 0], traj.obs)
    obs["mask"] = obs["mask"].at[env.action_names.index("take key")].set(False)
    assert obs["mask"][policy(KEY, policy.init(KEY), obs)[0]]
    with pytest.raises(jaxsafe.InputError, match="needs an action mask"):
        policy(KEY, policy.init(KEY), obs["obs"])


def test_off_policy_learners_refuse(pair):
    with pytest.raises(jaxsafe.InputError, match="on-policy"):
        jaxsafe.train(*pair, "sac-lag")
