"""A pure function cannot raise on values, so it must answer those it cannot use with NaN."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gxjax import methods as m
from gxjax.methods import Status
from gxjax.methods.classify.correlation import shuffle_orders

pytestmark = pytest.mark.usefixtures("quick_compilation")

KEY, NAN = jax.random.key(0), np.nan
X = np.random.default_rng(0).normal(size=(6, 12))
LABELS, ONES = np.arange(12) % 2.0, np.ones(12)


def changed(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


def all_nan(*arrays):
    return all(np.isnan(array).all() for array in arrays)


BAD_LABELS = {
    "1 and 2": LABELS + 1,
    "±1": 2 * LABELS - 1,
    "only 0": 0 * ONES,
    "only 1": ONES,
    "a third class": changed(LABELS, 0, 2),
    "a half": changed(LABELS, 0, 0.5),
    "a gap": changed(LABELS, 0, NAN),
}
BAD_PROBLEMS = {
    name: (labels, 0.6, ONES, Status.BAD_LABELS) for name, labels in BAD_LABELS.items()
} | {
    "a class with no weight": (LABELS, 0.6, LABELS, Status.BAD_LABELS),
    "a negative weight": (LABELS, 0.6, changed(ONES, 0, -1), Status.BAD_WEIGHTS),
    "a missing weight": (LABELS, 0.6, changed(ONES, 0, NAN), Status.BAD_WEIGHTS),
    "no weight": (LABELS, 0.6, 0 * ONES, Status.BAD_WEIGHTS),
    "1 v 1": (LABELS, 0.6, changed(ONES, slice(2, None), 0), Status.TOO_FEW_SAMPLES),
    "a negative σ": (LABELS, -0.6, ONES, Status.BAD_SETTING),
    "a missing σ": (LABELS, NAN, ONES, Status.BAD_SETTING),
}


@pytest.mark.parametrize("name", BAD_LABELS)
def test_max_t_takes_only_zeros_and_ones(name):
    test = m.max_t(X, BAD_LABELS[name], KEY, 20)
    assert all_nan(test.z, test.p_fwer, test.null_max)
    assert (test.status == Status.BAD_LABELS).all()


def test_max_t_names_each_degenerate_gene_and_spares_the_others():
    y = X.copy()
    y[0, 0], y[1, 0], y[2], y[3] = NAN, np.inf, 1e25 * y[2], 7
    test = m.max_t(y, LABELS, KEY, 20)
    assert_array_equal(test.status, [*3 * [Status.NOT_FINITE], Status.CONSTANT, 0, 0])
    assert all_nan(test.z[:3], test.p_fwer[:3])
    without = m.max_t(changed(X, slice(4), 0), LABELS, KEY, 20)
    assert_array_equal(test.p_fwer[3:], without.p_fwer[3:])


@pytest.mark.parametrize("name", BAD_PROBLEMS)
def test_no_set_is_scored_on_a_problem_that_cannot_be_used(name):
    labels, sigma, weights, status = BAD_PROBLEMS[name]
    fit = m.spread_classifier(X[:2], labels, sigma, weights)
    best = m.search_sets(X, labels, np.array(sigma), 1, 3, weights)
    soft = m.soft_spread_error(X, labels, sigma, np.full(6, 0.5), weights)
    assert fit.status == best.status == status
    assert all_nan(fit.error, fit.weights, fit(X[:2]), best.by_error.error, soft)
    assert (best.by_error.genes == -1).all()


@pytest.mark.parametrize("value", [NAN, np.inf])
def test_a_set_with_a_gap_has_no_classifier(value):
    fit = m.spread_classifier(changed(X[:2], (1, 3), value), LABELS, 0.6, ONES)
    assert fit.status == Status.NOT_FINITE
    assert all_nan(fit.error, fit.weights)


def test_the_label_of_a_sample_with_no_weight_is_free():
    weights = changed(ONES, 0, 0)
    padded = m.spread_classifier(X[:2], changed(LABELS, 0, -1), 0.6, weights)
    assert padded.status == Status.OK
    assert_allclose(padded.error, m.spread_error(X[:2], LABELS, 0.6, weights), rtol=1e-6)


@pytest.mark.parametrize("value", [-0.2, 1.5, NAN])
def test_memberships_lie_from_zero_to_one(value):
    assert all_nan(m.soft_spread_error(X, LABELS, 0.6, changed(np.full(6, 0.5), 0, value), ONES))


@pytest.mark.parametrize(("place", "value"), [(0, NAN), (0, np.inf), (slice(5), -np.inf)])
def test_scores_that_leave_no_choice(place, value):
    assert all_nan(m.soft_choice(changed(X[:, 0], place, value), 2, 0.1))


@pytest.mark.parametrize("temperature", [0.0, -0.1, NAN, np.inf])
def test_a_temperature_is_positive(temperature):
    assert all_nan(
        m.soft_choice(X[:, 0], 2, temperature),
        m.soft_vote(X, X, LABELS[:6], 2, temperature),
        m.soft_correlation_pvalues(X[:, :8], X[:, :8], KEY, temperature, 32),
    )


@pytest.mark.parametrize("name", ["±1", "a half", "a gap", "1 and 2"])
def test_classes_are_numbered_from_zero(name):
    classes = BAD_LABELS[name][:6]
    assert all_nan(m.soft_vote(X, X, classes, 2, 0.1), m.KnnClassifier(X, classes, 2)(X))
    assert_array_equal(m.knn_vote(X, X, classes, 1), classes if name == "1 and 2" else -1)


def test_every_marker_needs_a_class():
    with pytest.raises(ValueError, match="6 markers"):
        m.knn_vote(X, X, LABELS[:5])


def test_profiles_that_cannot_be_correlated():
    profiles = changed(changed(X, 0, 1), (1, 0), np.inf)[:, :4]
    test = m.correlation_pvalues(profiles, X[:, :4], KEY, 20)
    assert_array_equal(test.status, [Status.CONSTANT, Status.NOT_FINITE, 0, 0, 0, 0])
    assert_array_equal(test.nearest, [-1, -1, 2, 3, 4, 5])
    assert (
        m.correlation_pvalues(profiles, 0 * X[:, :4], KEY, 20).status == Status.NO_MARKERS
    ).all()
    assert all_nan(m.soft_correlation_pvalues(X[:, :8], 0 * X[:, :8], KEY, 0.1, 32))


def test_every_order_is_taken_only_if_that_many_were_asked_for():
    for count in (24, 1000):
        orders = sorted(map(tuple, shuffle_orders(KEY, count, 4).tolist()))
        assert orders == list(itertools.permutations(range(4)))
    # Random shuffles give (b + 1)/(B + 1), which is a whole number of steps.
    hard = 21 * m.correlation_pvalues(X[::-1, 4:8], X[:, :4], KEY, 20).p
    soft = 33 * m.soft_correlation_pvalues(X[:, 4:], X[:, :8], KEY, 1e-6, 32)
    for steps in (hard, soft):
        assert_allclose(steps, np.round(steps), atol=1e-3)


@pytest.mark.parametrize(
    ("third", "status"),
    [
        (1 - LABELS, Status.COLLINEAR),
        (1000.1 + 0.3 * LABELS, Status.COLLINEAR),
        (0 * ONES, Status.COLLINEAR),
        (changed(X[0], 0, NAN), Status.NOT_FINITE),
    ],
)
@pytest.mark.parametrize("weights", [None, np.ones((6, 12))])
def test_a_design_that_cannot_be_fitted(third, status, weights):
    fit = m.robust_z(X, np.column_stack([ONES, LABELS, third]), weights)
    assert all_nan(fit.effect, fit.se, fit.z, fit.residual_ss)
    assert (fit.status == status).all()


@pytest.mark.parametrize("covariate", [1e-9 * X[0], 1e9 * X[0], 2020 + np.arange(12) // 3])
def test_a_covariates_units_do_not_make_it_collinear(covariate):
    fit = m.robust_z(X[::-1] ** 2, np.column_stack([ONES, LABELS, covariate]), None)
    design = np.column_stack([ONES, LABELS, (covariate - covariate.mean()) / covariate.std()])
    assert not fit.status.any()
    assert_allclose(fit.effect[:, 1], np.linalg.lstsq(design, X[::-1].T ** 2)[0][1], atol=2e-3)


def test_each_gene_that_cannot_be_fitted_has_a_status_and_spares_the_others():
    design, y, weights = np.column_stack([1 - LABELS, LABELS, X[0]]), X[::-1] ** 2, np.ones((6, 12))
    clean = m.robust_z(y, design, weights)
    weights[0, 0], weights[1, 0], y[2, 0], y[3, 1::2], y[4, 3::2] = -1, NAN, np.inf, NAN, NAN
    fit = m.robust_z(y, design, weights)
    faults = "BAD_WEIGHTS BAD_WEIGHTS NOT_FINITE COLLINEAR TOO_FEW_SAMPLES OK"
    assert [Status(code).name for code in fit.status[:, 1].tolist()] == faults.split()
    assert_array_equal(np.isfinite(fit.z), fit.status == Status.OK)
    assert_array_equal(fit.z[5], clean.z[5])
    assert fit.status[4, 0] == Status.OK  # the other group's mean owes nothing to the group of one


@pytest.mark.parametrize(
    ("y", "weights", "status"),
    [
        (X, changed(ONES[:6], 0, -1), Status.BAD_WEIGHTS),
        (X, 0 * ONES[:6], Status.BAD_WEIGHTS),
        (NAN * X, ONES[:6], Status.NOT_FINITE),
    ],
)
def test_factors_that_cannot_be_estimated(y, weights, status):
    factors = m.heterogeneity_factors(y, weights)
    assert factors.status == status
    assert not factors.converged
    assert all_nan(factors.offset, factors.scale)


def test_the_factors_take_an_infinity_for_a_gap():
    y = X + 5 * np.arange(6)[:, None]
    gap, infinity = (
        m.heterogeneity_factors(changed(y, (0, 0), value), ONES[:6]) for value in (NAN, -np.inf)
    )
    assert infinity.status == Status.OK
    assert_allclose(infinity.scale, gap.scale, equal_nan=False)
