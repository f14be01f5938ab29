"""jaxlib 0.10 gets these inner products wrong under a vmap of size 1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY
from toys import Dial

import jaxsafe
from jaxsafe.algorithms.on_policy.ppo import PPO
from jaxsafe.core.runtime.batching import without_batch_of_one

ROWS = np.random.default_rng(0).normal(size=(2, 5000)).astype(np.float32)


def inner_products(rows):
    return (rows[:, None] * rows[None]).sum(-1)


@pytest.mark.parametrize("batch", [(), (1,), (3,), (1, 3), (3, 1), (1, 1)])
def test_any_nesting_of_batches_gives_the_right_sums(batch):
    def guarded(rows):
        return without_batch_of_one(lambda x, scale: scale * inner_products(x), rows, 2.0)

    for _ in batch:
        guarded = jax.vmap(guarded)
    rows = ROWS * np.arange(1, 1 + np.prod(batch), dtype=np.float32).reshape(*batch, 1, 1)
    expected = 2 * rows.astype(float) @ rows.swapaxes(-1, -2)
    np.testing.assert_allclose(jax.jit(guarded)(rows), expected, rtol=1e-3)


class Probe(PPO):
    def learn(self, state, batch):
        rows = ROWS * jnp.where(batch.finite, 1.0, 2.0)
        return state, {"products": inner_products(rows)}


def test_a_learner_fitted_for_a_batch_of_one_seed_sums_rightly():
    small = {"steps": 8, "num_envs": 2, "rollout_steps": 4, "minibatches": 1, "hidden": [2]}
    learner = Probe(**vars(jaxsafe.make_learner(Dial(), Dial().default_params, "ppo", **small)))
    products = jax.jit(jax.vmap(learner.fit))(KEY[None])[1].losses["products"]
    np.testing.assert_allclose(products[0, 0], ROWS.astype(float) @ ROWS.T, rtol=1e-3)
