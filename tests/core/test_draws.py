"""The cheap random draws: random play and shuffles."""

import jax
import numpy as np
import pytest
from helpers import KEY
from scipy import stats

import jaxsafe
from jaxsafe.core.runtime import draws


@pytest.mark.parametrize("keys", ["split", "counted"])
def test_actions_are_uniform_over_the_box_and_independent(keys):
    env, params = jaxsafe.make("UC-v1", scale_action=False)
    space, count = env.action_space(params), 20_000
    batch = (
        jax.random.split(KEY, count)
        if keys == "split"
        else jax.vmap(jax.random.key)(np.arange(count))
    )
    actions = jax.vmap(jaxsafe.random_policy(env, params), (0, None))(batch, None)
    assert space.contains(actions)
    shares = np.asarray((actions - space.low) / (space.high - space.low))
    assert min(stats.kstest(column, "uniform").pvalue for column in shares.T) > 1e-4
    neighbours = np.hstack([shares[1:], shares[:-1]])
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(26)).max() < 4.5 / np.sqrt(count)
    cells = np.histogramdd(shares[:, :3], bins=8, range=[(0, 1)] * 3)[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("count", [1, 2, 768, 4096, 2**16, 2**16 + 1])
def test_a_shuffle_holds_every_row_once(count):
    np.testing.assert_array_equal(np.sort(draws.permutation(KEY, count)), np.arange(count))


def test_all_orders_are_equally_likely():
    orders = jax.vmap(lambda key: draws.permutation(key, 5))(jax.random.split(KEY, 24_000))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 120
    assert stats.chisquare(counts).pvalue > 1e-4
