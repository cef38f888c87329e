"""Enumeration, nested marker sets, exclusions and early stopping, against float64 NumPy."""

import functools
import itertools
import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gxjax.methods import correlation_pvalues
from gxjax.methods.classify import counting, hopper
from gxjax.methods.classify.correlation import TIE
from gxjax.methods.classify.filtering import count_until_decided
from tests.kernels.compiling import unoptimised
from tests.kernels.test_classification import unit_rows


@pytest.mark.parametrize("length", [4, 6, 8])
def test_short_profiles_take_every_order_once(x64, length):
    random = np.random.default_rng(length)
    profiles, markers = random.normal(size=(9, length)), random.normal(size=(5, length))
    profiles[0], profiles[1] = markers[0], np.arange(length) // 2  # a match, and tied values
    orders = np.array(list(itertools.permutations(range(length))))
    best = np.array([1 - cdist(row[orders], markers, "correlation").min(1) for row in profiles])
    test = unoptimised(correlation_pvalues, 3)(profiles, markers, jax.random.key(0), 40_320)
    assert_allclose(test.p, (best >= best[:, :1] - TIE).mean(1), rtol=1e-14)
    assert test.p[0] * math.factorial(length) < len(markers) + 0.5


def nested_case(length):
    random = np.random.default_rng(length)
    genes, markers = (unit_rows(random.normal(size=(n, length))) for n in (50, 30))
    genes[:20] = unit_rows(genes[:20] + markers[:20])
    orders = np.array([random.permutation(length) for _ in range(200)], np.int32)
    ends, excluded = np.int32([3, 3, 14, 27]), random.random((50, 30)) < 0.1
    excluded[:, 0] = False

    def best(order):
        r = np.where(excluded, -np.inf, genes @ markers[:, order].T)
        return np.maximum.accumulate(r, axis=1)[:, ends - 1]

    thresholds = best(np.arange(length)) - TIE
    reached = np.array([best(order) >= thresholds for order in orders])
    return (genes, markers, orders, thresholds, ends, excluded), reached


@pytest.mark.parametrize("length", [12, 79])
def test_nested_sets_with_exclusions_count_like_separate_runs(x64, length):
    arguments, reached = nested_case(length)
    assert_array_equal(unoptimised(counting.count_reaching)(*arguments), reached.sum(0))


def test_a_gene_stops_after_the_batch_that_decides_it(x64):
    (genes, markers, orders, thresholds, ends, excluded), reached = nested_case(12)
    thresholds[::2, 0], thresholds[7] = np.nan, np.nan
    batches = np.pad(orders, [(0, 24), (0, 0)], constant_values=-1).reshape(7, 32, 12)
    count = unoptimised(functools.partial(count_until_decided, n_batches=7, enough=20, tile=16))
    counts, taken = count(genes, markers, batches, thresholds, ends, excluded)

    wanted = ~np.isnan(thresholds)
    so_far = np.array([reached[: 32 * n].sum(0) * wanted for n in range(8)])
    needed = np.minimum(((so_far < 20) & wanted).any(2).sum(0), 7)
    assert {0, 1, 7} <= set(needed)
    assert_array_equal(taken, needed)
    assert_array_equal(counts, so_far[needed, np.arange(50)])


@pytest.mark.parametrize("excluding", [False, True])
def test_the_fused_kernel_is_used_only_where_it_gives_the_same(monkeypatch, excluding):
    (genes, markers, orders, thresholds, ends, excluded), _ = nested_case(12)
    floats = [part.astype("f") for part in (genes, markers, thresholds[:, 2:3])]
    arguments = *floats[:2], orders, floats[2], ends[2:3], excluded & excluding
    expected = unoptimised(counting.plain_count)(*arguments)
    monkeypatch.setattr(counting, "on_hopper", lambda: True)
    traced = jax.jit(lambda *given: counting.count_reaching(*given)).trace(*arguments)
    assert "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()

    def products(left, right):
        return jax.numpy.einsum("gd,kbd->gbk", left.astype("f"), right.astype("f")).max(2)

    monkeypatch.setattr(hopper, "_largest_products", products)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cuda, default: cuda())
    assert_allclose(
        unoptimised(lambda *x: counting.count_reaching(*x))(*arguments), expected, atol=1
    )
