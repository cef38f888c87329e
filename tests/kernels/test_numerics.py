import itertools
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gxjax.numerics.moments import merge_moments, moments
from gxjax.numerics.resampling import random_permutations, random_relabellings

KEY = jax.random.key(3)


def test_permutations_are_uniform():
    drawn = Counter(map(tuple, random_permutations(KEY, 12_000, 5).tolist()))
    assert set(drawn) == set(itertools.permutations(range(5)))
    assert stats.chisquare(list(drawn.values())).pvalue > 0.001


def test_relabellings_are_uniform():
    drawn = Counter(map(tuple, random_relabellings(KEY, 7000, jnp.arange(7) < 3).tolist()))
    assert set(drawn) == set(itertools.permutations([True] * 3 + [False] * 4))
    assert stats.chisquare(list(drawn.values())).pvalue > 0.001


def test_draws_do_not_depend_on_x64():
    def draws():
        return random_permutations(KEY, 50, 9), random_relabellings(KEY, 50, jnp.arange(9) < 4)

    narrow = draws()
    with jax.enable_x64():
        assert_array_equal(draws(), narrow)


@given(st.lists(st.booleans(), min_size=20, max_size=20))
def test_moments_of_any_split_merge_to_those_of_the_whole(first):
    random = np.random.default_rng(0)
    x, weights = 1e6 + random.normal(size=(20, 3)), random.random(20)
    with jax.enable_x64():
        parts = (moments(x, x, jnp.asarray(weights * part)) for part in (first, ~np.array(first)))
        merged = merge_moments(*parts)
    assert_allclose(
        np.asarray(merged.scatter) / weights.sum(),
        np.cov(x.T, aweights=weights, bias=True),
        atol=1e-8,
    )
