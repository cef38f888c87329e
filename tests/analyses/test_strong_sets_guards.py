import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gxjax.analyses.strong_sets import candidates, guards
from gxjax.methods import spread_classifier
from tests.analyses.test_strong_sets import FRAME, LABELS, UNGUARDED, X, baseline, run
from tests.kernels.test_strong_sets_reference import balanced, plain_errors

PAIRS = np.array(list(itertools.combinations(range(90), 2)))


@pytest.fixture
def drawn(monkeypatch):
    """The shuffles and folds of the last run."""
    seen = {}

    def watch(name):
        draw = getattr(guards.Guards, name)

        def watched(*arguments):
            seen[name] = draw(*arguments)
            return seen[name]

        monkeypatch.setattr(guards.Guards, name, watched)

    watch("_shuffles")
    watch("_folds")
    return seen


def min_p(least, errors):
    """By the definition, from every shuffle's least errors: sizes × shuffles."""
    pools = [np.append(row, ours.min()) for row, ours in zip(least, errors, strict=True)]
    best_rank = np.min([(pool[None] <= pool[:-1, None]).sum(1) for pool in pools], axis=0)
    ranks = [
        (pool[None] <= ours[:, None] + 1e-11).sum(1)
        for pool, ours in zip(pools, errors, strict=True)
    ]
    return [(1 + (best_rank[None] <= r[:, None]).sum(1)) / (1 + len(best_rank)) for r in ranks]


def test_p_search_counts_whole_searches_of_shuffled_labels(drawn):
    sets = run(folds=0, permutations=7).sets
    every = [np.array(list(itertools.combinations(range(90), d))) for d in (1, 2, 3)]
    least = [[plain_errors(X[genes], y, 0.6).min() for y in drawn["_shuffles"]] for genes in every]
    expected = min_p(least, [rows["error"].to_numpy() for _, rows in sets.groupby("size")])
    assert_allclose(sets["p_search"], np.concatenate(expected))
    assert sets["p_search"].nunique() > 3


@given(st.integers(0, 10**6), st.floats(0.05, 1))
def test_shuffles_cut_short_by_a_cap_never_lower_a_p_value(seed, cap):
    random = np.random.default_rng(seed)
    least, errors = random.random((3, 30)).round(2), cap * random.random((3, 5))
    capped = np.where(least <= cap, least, np.inf)
    exact, bounded = (
        list(guards.adjusted_p(dict(enumerate(known)), dict(enumerate(errors))).values())
        for known in (least, capped)
    )
    assert_allclose(exact, min_p(least, errors))
    assert (np.array(bounded) >= exact).all()


def test_cross_validation_refits_the_scaling_and_the_search(drawn):
    found = run(permutations=0, folds=4).validation.set_index("size").loc[2]
    wrong = np.zeros(20)
    for held in drawn["_folds"]:
        x, y = X / X[:, ~held].std(1, keepdims=True), LABELS[~held]
        pair = PAIRS[plain_errors(x[PAIRS][..., ~held], y, 0.6, balanced(y)).argmin()]
        fitted = spread_classifier(x[pair][:, ~held], y, 0.6, balanced(y))
        wrong[held] = (fitted.weights @ x[pair][:, held] + fitted.intercept > 0.5) != LABELS[held]
    assert_array_equal(drawn["_folds"].sum(0), 1)
    assert wrong.any()
    expected = [wrong.mean(), wrong[LABELS == 1].mean(), wrong[LABELS == 0].mean()]
    assert_allclose(found[["cv_error", "cv_target_error", "cv_rest_error"]].tolist(), expected)


def test_noise_looks_good_to_the_search_and_not_to_its_guards():
    tables = []
    for seed in range(12):
        noise = pd.DataFrame(
            np.random.default_rng(seed).normal(size=X.shape), FRAME.index, FRAME.columns
        )
        tables.append(run(noise, permutations=19, seed=seed).validation.iloc[-1])
    found = pd.DataFrame(tables)
    assert found["error"].mean() < 0.2
    assert 0.38 < found["cv_error"].mean() < 0.62
    assert found["p_search"].median() > 0.25


def test_a_short_budget_says_what_it_left_out_and_what_would_do():
    result = run(guard_work=2.5e8)
    note = next(line for line in result.summary if line.startswith("Left out to fit"))
    assert "p_search for" in note
    assert "size 3 ('tumour')" in note
    assert result.sets.query("size == 3")["p_search"].isna().any()
    assert result.sets.query("size == 2")["p_search"].notna().all()
    enough = float(re.search(r"--guard-work (\S+)\.$", note)[1])
    assert_allclose(run(guard_work=enough).sets["p_search"], baseline().sets["p_search"])
    assert run(guard_work=0).validation[["p_search", "cv_error"]].isna().all(axis=None)


def test_gaps_are_imputed_from_neighbours_and_afresh_in_each_fold(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    values = 8 + 2 * LABELS * (np.arange(91) < 30)[:, None] + 0.3 * random.normal(size=(91, 20))
    whole = pd.DataFrame(values, [*FRAME.index, "sparse"], FRAME.columns)
    gapped = whole.mask(np.eye(91, 20, dtype=bool))
    gapped.loc["sparse", :"s08"] = np.nan
    widths, impute = [], candidates.impute

    def watched(values, count, engine):
        widths.append((values.shape[1], engine.checkpoints is not None))
        return impute(values, count, engine)

    monkeypatch.setattr(candidates, "impute", watched)
    result = run(gapped, folds=2, permutations=0, out=tmp_path)
    assert widths == [(20, True), (10, False), (10, False)]
    assert "Gaps imputed from the 10 nearest genes: 20." in result.summary
    assert "Genes left out for gaps, past --most-missing: 1." in result.summary
    errors = [
        r.sets.query("size == 1").set_index("gene_1")["error"]
        for r in (result, run(whole[:90], **UNGUARDED))
    ]
    # A gene's mean in place of its gap would add 0.025.
    assert (errors[0] - errors[1]).abs()[FRAME.index[:20]].max() < 0.005
