"""The paper's baselines against plain float64 references."""

import itertools
import math
import re

import jax
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans

from gxjax.methods.network.baselines.associations import (
    bayesian_network,
    closeness,
    correlation_tree,
    discretise,
    lagged_correlation,
)
from gxjax.methods.network.baselines.regressions import (
    backward_search,
    forward_search,
    sigmoid_network,
    sparse_qr,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(20, 14)) + RANDOM.normal(size=(20, 1))
RANK_7 = RANDOM.normal(size=(20, 7)) @ RANDOM.normal(size=(7, 14))
Y = RANDOM.normal(size=(20, 6))
SERIES = np.repeat([0, 1], [12, 8])
KEYS = jax.random.split(jax.random.key(0), 6)


def least_squares(x, y, inputs):
    weights = np.zeros(x.shape[1])
    weights[list(inputs)] = np.linalg.lstsq(x[:, list(inputs)], y, rcond=1e-9)[0]
    return weights


def test_sparse_qr_uses_as_many_pivots_as_the_rank(x64):
    found = jax.vmap(sparse_qr, (0, None))(np.stack([X, RANK_7]), Y)
    for x, rank, weights in zip((X, RANK_7), (14, 7), found, strict=True):
        pivots = scipy.linalg.qr(x, pivoting=True)[2][:rank]
        assert_allclose(weights, [least_squares(x, y, pivots) for y in Y.T], atol=1e-9)


@pytest.mark.parametrize("x", [X, RANK_7])
def test_backward_search_matches_refitting_after_every_removal(x64, x):
    for y, found in zip(Y.T, backward_search(x, Y, 4), strict=True):
        kept = list(range(14))
        while kept:
            weights = least_squares(x, y, kept)
            if len(kept) <= 4:
                assert_allclose(found[len(kept) - 1], weights, atol=1e-3)
            kept.remove(min(kept, key=lambda i: abs(weights[i])))


def test_forward_search_matches_a_beam_of_sets_and_stops_at_the_rank(x64):
    for y, found in zip(Y.T, forward_search(X, Y, 9), strict=True):
        beam = [frozenset()]
        for weights in found:
            grown = {old | {new} for old in beam for new in range(14) if new not in old}
            beam = sorted(grown, key=lambda s: np.linalg.norm(y - X @ least_squares(X, y, s)))[:5]
            assert_allclose(weights, least_squares(X, y, beam[0]), atol=1e-9)
    assert ((forward_search(RANK_7, Y, 9)[:, -1] != 0).sum(1) == 7).all()


def test_levels_are_those_of_k_means():
    rows = np.random.default_rng(1).gamma(2, size=(4, 60))
    for row, found in zip(rows, discretise(rows), strict=True):
        start = row.min() + np.ptp(row) * np.array([[1], [3], [5]]) / 6
        assert_array_equal(found, KMeans(3, init=start, tol=0).fit_predict(row[:, None]))


def test_hill_climbing_finds_the_best_family_of_all():
    random = np.random.default_rng(2)
    x = random.integers(0, 3, (150, 7), np.int32)
    rules = [
        x[:, 1],
        (x[:, 0] + x[:, 4]) % 3,
        x[:, [2, 3, 5]].sum(1) // 3,
        0 * x[:, 0],
        2 - x[:, 6],
    ]
    y = np.where(random.random((5, 150)) < 0.1, random.integers(0, 3, (5, 150)), rules)

    def log_posterior(child, family):
        state = x[:, list(family)] @ 3 ** np.arange(len(family))
        tallies = [np.bincount(child[state == s]) for s in set(state)]
        each = (
            math.log(2) - math.lgamma(t.sum() + 3) + sum(map(math.lgamma, t + 1)) for t in tallies
        )
        return sum(each) - len(family)

    families = [f for size in range(4) for f in itertools.combinations(range(7), size)]
    found = bayesian_network(x, y.T.astype(np.int32), KEYS[:5], 20)
    for child, values in zip(y, found, strict=True):
        assert tuple(np.flatnonzero(values)) == max(families, key=lambda f: log_posterior(child, f))
    loss = log_posterior(y[4], [6]) - log_posterior(y[4], [])
    assert found[4, 6] == pytest.approx(-loss / 150, rel=1e-4)


def test_the_sigmoid_fit_recovers_its_slopes_and_the_penalty_shrinks_them():
    x = np.random.default_rng(3).uniform(-1, 1, (200, 14))
    drive = x[:, 2] - 0.5 * x[:, 9]
    reach = np.log(9) / np.abs(drive).max()  # so that the response runs from about 0.1 to 0.9
    y = 1 / (1 + np.exp(-reach * drive))[:, None]
    plain, penalised = (sigmoid_network(x, y, KEYS[:1], p, 3, 4)[0] for p in (0.0, 0.01))
    assert_array_equal((plain != 0).sum(1), [1, 2, 3])
    assert_allclose(plain[1, [2, 9]], np.array([1, -0.5]) * reach / 4, rtol=0.05)
    assert 0 < penalised[1, 2] < 0.9 * plain[1, 2]


def best_lag(regulator, target, lags):
    def at(lag):
        first = np.flatnonzero(SERIES[: 20 - lag] == SERIES[lag:])
        r = np.corrcoef(regulator[first], target[first + lag])[0, 1]
        return abs(np.arctanh(min(abs(r), 1 - 2**-26))) * np.sqrt(len(first) - 3), r, lag

    return max(map(at, lags))


def test_lagged_correlation_never_crosses_a_series(x64):
    found = lagged_correlation(X.T, Y.T, SERIES, 1, 11)
    expected = [[best_lag(x, y, range(1, 9)) for x in X.T] for y in Y.T]
    assert_allclose(np.stack([found.z, found.r, found.lag], -1), expected)


def test_the_correlation_tree_is_the_minimum_spanning_tree_of_the_profiles(x64):
    tree = correlation_tree(X.T, SERIES, 3)
    z, r, _ = np.transpose([[best_lag(x, y, range(4)) for x in X.T] for y in X.T], (2, 0, 1))
    expected = minimum_spanning_tree(squareform(pdist(np.abs(np.where(z >= z.T, r, r.T)))))
    links = np.column_stack([tree.target, tree.regulator])
    assert set(map(frozenset, links)) == set(map(frozenset, np.transpose(expected.nonzero())))
    assert (z[*links.T] >= z.T[*links.T] - 1e-12).all()


def test_closeness_counts_the_cuts_that_keep_a_pair_together():
    distances = pdist(X, "cosine")
    cuts = hierarchy.cut_tree(hierarchy.linkage(distances, "average"))
    assert_allclose(closeness(distances, "average"), 20 * (1 - pdist(cuts, "hamming")))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sparse_qr(x, x),
        lambda x: backward_search(x, x, 3),
        lambda x: forward_search(x, x, 3),
        lambda x: bayesian_network(discretise(x), discretise(x), KEYS, 2),
        lambda x: sigmoid_network(x, x, KEYS, 0.1, 3, 2),
        lambda x: correlation_tree(x.T, SERIES, 3),
    ],
)
def test_products_for_a_gpu_are_full_precision_float32(x64, call):
    traced = jax.jit(call).trace(Y.astype(np.float32))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line and "f64" not in line for line in products)
    assert "callback" not in program
