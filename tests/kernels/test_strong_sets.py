import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

from gxjax.methods import search_sets, spread_classifier, spread_error
from gxjax.methods.strong_sets import screen
from gxjax.methods.strong_sets.search import prepare_search
from gxjax.methods.strong_sets.spread import leave_one_out_error
from gxjax.methods.strong_sets.survivors import Survivors


def plain_errors(x, labels, sigma, weights=None):
    """For a stack of sets: sets × genes × samples."""
    share = np.ones(len(labels)) if weights is None else weights
    share = share / share.sum()
    spread = sigma * np.max([x[..., labels == c].std(-1, ddof=1) for c in (0, 1)], axis=(0, 2))
    centred, prior = x - (x @ share)[..., None], share @ labels
    system = centred * share @ centred.mT + spread[:, None, None] ** 2 * np.eye(x.shape[1])
    w = np.linalg.solve(system, (centred @ (share * (labels - prior)))[..., None])
    margins = (2 * labels - 1) * ((w * centred).sum(1) + prior - 0.5)
    return ndtr(-margins / (spread[:, None] * np.linalg.norm(w, axis=1))) @ share


def brute_force(x, labels, sigma, size, weights=None):
    """Each set's error and improvement, by its genes."""
    errors = {}
    for d in range(1, size + 1):
        sets = list(itertools.combinations(np.flatnonzero(np.ptp(x, axis=1) > 0).tolist(), d))
        errors |= dict(
            zip(sets, plain_errors(x[np.array(sets)], labels, sigma, weights), strict=True)
        )

    def improvement(genes):
        subsets = [s for d in range(1, size) for s in itertools.combinations(genes, d)]
        return min((errors[s] for s in subsets), default=np.nan) - errors[genes]

    return {genes: (errors[genes], improvement(genes)) for genes in sets}


def awkward_genes(seed, n_genes, n_samples):
    random = np.random.default_rng(seed)
    labels = (np.arange(n_samples) < n_samples // 3) * 1.0
    x = random.normal(size=(n_genes, n_samples)) + np.outer(random.normal(size=n_genes), labels)
    x[5], x[6], x[7] = x[4], 2.5, np.nan
    x[8:14] = random.standard_cauchy((6, n_samples))
    x[14:17] *= np.array([1e3, 1e-3, 30])[:, None]
    return x, labels


def assert_best(found, truth, top, tolerance):
    """The scores are the best ones, and each belongs to its set. Twins may tie in either order."""
    lists = [(found.by_error, 0, 1), (found.by_improvement, 1, -1)][
        : 1 + (found.by_error.genes.shape[1] > 1)
    ]
    for sets, column, sign in lists:
        genes, scores = list(map(tuple, sets.genes.tolist())), (sets.error, sets.improvement)
        assert len(set(genes)) == top
        assert_allclose(np.transpose(scores), [truth[g] for g in genes], atol=tolerance)
        best = sorted(sign * pair[column] for pair in truth.values())[:top]
        assert_allclose(sign * scores[column], best, atol=tolerance)


@pytest.mark.parametrize(
    ("size", "n_samples", "balance"), [(1, 20, 0), (2, 20, 1), (3, 20, 0), (3, 50, 1)]
)
def test_both_lists_equal_brute_force(x64, size, n_samples, balance):
    x, labels = awkward_genes(size, 70, n_samples)
    weights = 1 + labels if balance else None
    found = search_sets(x, labels, 0.6, size, 40, weights)
    assert_best(found, brute_force(x, labels, 0.6, size, weights), 40, 1e-10)


def test_search_in_float32_under_jit_and_vmap():
    batch = np.random.default_rng(0).normal(size=(2, 40, 12))
    labels, sigmas = np.arange(12) % 2 * 1.0, np.array([0.4, 0.8])
    found = jax.jit(jax.vmap(lambda x, sigma: search_sets(x, labels, sigma, 3, 10)))(batch, sigmas)
    for i in range(2):
        one = jax.tree.map(lambda a, i=i: a[i], found)
        assert_best(one, brute_force(batch[i], labels, sigmas[i], 3), 10, 1e-5)


def test_ties_go_to_lower_genes_and_spare_slots_are_empty(x64):
    labels = np.arange(10) % 2
    x = np.tile(labels + np.linspace(0, 0.3, 10), (3, 1))
    found = search_sets(x, labels, 0.0, 2, 4).by_error
    assert_array_equal(found.genes, [[0, 1], [0, 2], [1, 2], [-1, -1]])
    assert_array_equal(found.error, [0, 0, 0, np.inf])


def test_the_quintic_leaves_room_for_rounding():
    t = np.linspace(-9, 9, 200_001)
    clipped = t.clip(-screen.CLIP, screen.CLIP)
    estimate = 0.5 + clipped * np.polyval(screen.QUINTIC[::-1], clipped**2)
    assert np.abs(estimate - ndtr(t)).max() < screen.SLACK - 0.001


@jax.jit
def screened(x, labels, sigma):
    search = prepare_search(x, labels, sigma)
    return screen.screen([jax.tree.map(lambda a: a[0], search.blocks)] * 3, search.samples)


@given(
    st.integers(0, 10**6), st.floats(0.02, 3), st.floats(-6, 0), st.floats(0, 4), st.floats(0, 3)
)
def test_the_screen_is_within_its_bound_or_abstains(seed, sigma, log_noise, log_units, log_effect):
    random, labels = np.random.default_rng(seed), (np.arange(16) < 5) * 1.0
    x = random.normal(size=(12, 2)) @ random.normal(size=(2, 16))
    x += 10**log_noise * random.normal(size=x.shape)
    x += np.outer(10 ** random.uniform(-1, log_effect, 12), labels)
    x *= 10 ** random.uniform(-log_units, log_units, (12, 1))
    triples = np.array(list(itertools.combinations(range(12), 3)))
    with jax.enable_x64():
        estimate = np.asarray(screened(x, labels, sigma))[*triples.T]
    assert not (np.abs(estimate - plain_errors(x[triples], labels, sigma)) > screen.SLACK).any()


def test_the_screen_does_not_abstain_on_ordinary_genes(x64):
    x, labels = np.random.default_rng(0).normal(size=(12, 16)), (np.arange(16) < 5) * 1.0
    assert np.isfinite(screened(x, labels, 0.4)[:12, :12, :12]).all()


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_survivors_are_the_true_entries(seed, density):
    mask = np.random.default_rng(seed).random(320) < density
    survivors = Survivors.of(jnp.asarray(mask))
    found = survivors.flat_indices(jnp.arange(320), jnp.cumsum(survivors.per_word))
    assert_array_equal(np.sort(np.asarray(found)[: mask.sum()]), np.flatnonzero(mask))


def test_spread_error_matches_the_formula_under_jit_and_vmap(x64):
    batch, labels = np.random.default_rng(0).normal(size=(6, 4, 15)), (np.arange(15) < 6) * 1.0
    errors = jax.jit(jax.vmap(spread_error, (0, None, None)))(batch, labels, 0.6)
    assert_allclose(errors, plain_errors(batch, labels, 0.6), 1e-12)


def test_spread_error_is_the_error_on_spread_samples(x64):
    random, labels = np.random.default_rng(0), (np.arange(20) < 8) * 1.0
    x = random.normal(size=(3, 20)) + labels
    spread = 0.6 * max(x[:, labels == c].std(1, ddof=1).max() for c in (0, 1))
    cloud = (x.T + spread * random.normal(size=(20_000, 20, 3))).reshape(-1, 3)
    design, y = np.column_stack([cloud, np.ones(len(cloud))]), np.tile(labels, 20_000)
    coefficients = np.linalg.lstsq(design, y)[0]
    fitted = spread_classifier(x, labels, 0.6)
    assert_allclose([*fitted.weights, fitted.intercept], coefficients, atol=3e-3)
    assert_allclose(fitted.error, np.mean((design @ coefficients > 0.5) != y), atol=2e-3)


def test_no_spread_gives_the_resubstitution_error_even_with_twins(x64):
    x, labels = np.random.default_rng(1).normal(size=(2, 21)), (np.arange(21) < 9) * 1.0
    design = np.column_stack([x.T, np.ones(21)])
    wrong = (design @ np.linalg.lstsq(design, labels)[0] > 0.5) != labels
    assert_allclose(spread_error(x[[0, 1, 1]], labels, 0.0), wrong.mean())
    assert spread_error(np.ones((1, 8)), np.arange(8) % 2, 0.6) == 0.5


def test_spread_error_has_the_gradient_of_finite_differences(x64):
    x, direction = np.random.default_rng(2).normal(size=(2, 3, 12))
    labels = np.arange(12) % 2 * 1.0
    ahead, behind = plain_errors(
        np.stack([x + 1e-6 * direction, x - 1e-6 * direction]), labels, 0.6
    )
    assert_allclose(
        jnp.vdot(jax.grad(spread_error)(x, labels, 0.6), direction), (ahead - behind) / 2e-6, 1e-6
    )


@pytest.mark.parametrize("as_published", [True, False])
def test_leave_one_out_refits_without_each_sample(x64, as_published):
    labels = (np.arange(16) < 5) * 1.0
    x = (np.random.default_rng(3).normal(size=(2, 16)) + labels) * [[1], [9]]
    wrong = []
    for k in range(16):
        rest, y = np.delete(x, k, 1), np.delete(labels, k)
        unit = np.ones(2) if as_published else rest.std(1, ddof=1)
        weights = None if as_published else np.where(y, 1 / y.sum(), 1 / (1 - y).sum())
        fitted = spread_classifier(rest / unit[:, None], y, 0.6, weights)
        wrong.append((fitted.weights @ (x[:, k] / unit) + fitted.intercept > 0.5) != labels[k])
    expected = np.average(wrong, weights=None if as_published else np.where(labels, 1 / 5, 1 / 11))
    assert 0 < expected < 0.5
    assert_allclose(leave_one_out_error(x, labels, 0.6, as_published=as_published), expected)
