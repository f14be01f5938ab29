"""The cheap random draws: their statistics, random play and shuffles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY
from scipy import stats

import jaxsafe
from jaxsafe.core.runtime import draws

#: Lanes, steps, streams and entries: 2²¹ draws.
SHAPE = (128, 128, 4, 32)
#: With 22 two-sided tests, a sound generator fails one for about 1 seed in 2,000.
LEVEL = 1e-5


def drawn(draw, keys):
    """From a key for each lane and step: its own draws, and those of three side streams."""

    def streams(key):
        sides = [draws.side_key(key, stream) for stream in range(SHAPE[2] - 1)]
        return jax.vmap(lambda key: draw(key, SHAPE[3:]))(jnp.stack([key, *sides]))

    return np.asarray(jax.jit(jax.vmap(jax.vmap(streams)))(keys), float)


def folded_keys():
    """As the stepping loop makes them."""
    fold = jax.vmap(jax.random.fold_in, (None, 0))
    return jax.vmap(fold, (0, None))(fold(KEY, np.arange(SHAPE[0])), np.arange(SHAPE[1]))


def counted_keys():
    """The hardest case: the two words of a key are just the lane's and the step's number."""
    words = np.stack(np.indices(SHAPE[:2], np.uint32), axis=-1)
    return jax.random.wrap_key_data(words)


def failures(shares):
    """The tests that numbers fail, if they should be independent and uniform in [0, 1)."""

    def evenness(cells, count):
        return stats.chisquare(np.bincount(cells.ravel(), minlength=count)).pvalue

    whole = (shares * 2**24).astype(np.int32)
    found = {"high bits": evenness(whole >> 12, 4096), "low bits": evenness(whole % 4096, 4096)}
    for axis, name in enumerate(("lanes", "steps", "streams", "entries")):
        rows = np.moveaxis(whole, axis, 0)
        for lag in (1, 2, 3):
            first, second = rows[:-lag], rows[lag:]
            products = (first / 2**24 - 0.5) * (second / 2**24 - 0.5)
            z = 12 * products.mean() * np.sqrt(products.size)
            found[f"correlation of {name}, lag {lag}"] = 2 * stats.norm.sf(abs(z))
        # Pairs that do not overlap, for dependence of any form.
        first, second = rows[::2], rows[1::2]
        found[f"pairs of {name}"] = evenness((first >> 19) * 32 + (second >> 19), 1024)
        found[f"low bits of {name}"] = evenness(first % 32 * 32 + second % 32, 1024)
    return {name for name, p in found.items() if not LEVEL < p < 1 - LEVEL}


@pytest.mark.parametrize("keys", [folded_keys, counted_keys])
def test_draws_are_uniform_and_independent_across_lanes_steps_streams_and_entries(keys):
    shares = drawn(draws.uniform, keys())
    assert 0 <= shares.min() < shares.max() < 1
    assert failures(shares) == set()


def test_those_tests_pass_numpys_generator_and_find_a_flaw_on_any_axis():
    shares = np.random.default_rng(0).random(SHAPE)
    assert failures(shares) == set()
    is_copied = np.random.default_rng(1).random(SHAPE) < 0.01
    for axis in range(4):
        shares = np.where(np.roll(is_copied, axis), np.roll(shares, 1, axis), shares)
    names = ("lanes", "steps", "streams", "entries")
    assert failures(shares**1.01) >= {"high bits", *(f"correlation of {x}, lag 1" for x in names)}


def test_normal_draws_have_the_right_body_and_tails():
    values = drawn(draws.normal, folded_keys()).ravel()
    edges = np.concatenate([[-np.inf], np.linspace(-4, 4, 33), [np.inf]])
    counts, expected = np.histogram(values, edges)[0], np.diff(stats.norm.cdf(edges)) * len(values)
    assert stats.chisquare(counts, expected).pvalue > LEVEL
    for bound in (3, 4, 4.5):
        beyond = int((np.abs(values) > bound).sum())
        assert stats.binomtest(beyond, len(values), 2 * stats.norm.sf(bound)).pvalue > LEVEL


def test_the_extreme_normal_draws_are_finite(monkeypatch):
    """The least and the greatest bits give the middles of the outermost of 2²⁴ equal cells."""
    monkeypatch.setattr(draws, "_bits", lambda *_: jnp.array([0, 2**32 - 1], jnp.uint32))
    np.testing.assert_allclose(draws.normal(KEY, (2,)), stats.norm.isf(2**-25) * np.r_[-1, 1], 1e-4)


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


def test_a_rows_minibatch_does_not_depend_on_its_index_even_with_the_fewest_random_bits():
    rows = np.asarray(draws.permutation(KEY, 2**16))
    table = np.histogram2d(np.arange(2**16), rows, bins=16)[0]
    assert stats.chi2_contingency(table).pvalue > LEVEL
