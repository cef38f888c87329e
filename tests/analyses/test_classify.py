import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gxjax
from benchmarks.validation.real_studies import classify as real
from gxjax.methods import correlation_pvalues
from gxjax.methods.classify.profiles import symmetric_fold

STUDY = gxjax.simulate.classify(n_genes=600)
MARKERS = STUDY.options["markers"]


@pytest.mark.slow
def test_eisen_brown_finds_the_hidden_half_and_owns_up_to_the_rest(public_data):
    folder = public_data / "eisen_brown"
    labels = pd.read_csv(folder / "genes.tsv", sep="\t", index_col="gene")["mips_class"]
    table = real.hide_half(gxjax.read(folder / "expression.tsv.gz"), labels, seed=0)
    table = table.loc[real.CLASSES]
    assert (table["recall"] >= real.LEAST_RECALL).all()
    assert (table["assigned"] <= real.MOST_ASSIGNED).all()
    assert (table["fp_rate"] >= table["unlabelled"] - real.LABEL_SLACK).all()


@pytest.mark.parametrize("length", [7, 12])
@pytest.mark.slow
def test_stopping_early_changes_no_assignment(length):
    matrix = STUDY.matrix.select(samples=np.arange(12) < length)
    early, full = (
        gxjax.classify(matrix, markers=MARKERS, every_permutation=every) for every in (False, True)
    )
    assert_frame_equal(early.classes, full.classes)
    bound, early, full = early.genes["p_is_bound"], early.genes, full.genes
    assert_frame_equal(*(t.drop(columns=["p", "p_is_bound"]) for t in (early, full)))
    assert bound.mean() > 0.4
    assert not full["p_is_bound"].any()
    assert (early["p"] == full["p"])[~bound].all()
    # A gene that fails early has had at least 256 shuffles, which estimate its p to within 0.03.
    assert (early["p"][bound] > 0.01).all()
    assert_allclose(early["p"][bound], full["p"][bound], atol=0.12)

    values, is_marker = matrix.to_numpy(), full["status"] == "marker"
    pure = correlation_pvalues(values[~is_marker], values[is_marker], jax.random.key(0))
    assert_allclose(full.loc[~is_marker, "p"], pure.p, atol=2.1e-4)


def test_each_find_lists_its_nearest_markers():
    result = gxjax.classify(STUDY.matrix, **STUDY.options)
    r = STUDY.matrix.to_frame().T.corr().loc[MARKERS["gene"]]
    listed = result.neighbours.groupby("gene")
    assert set(listed.groups) == set(result.genes.query("status == 'assigned'")["gene"])
    for gene, rows in listed:
        assert rows["marker"].tolist() == r[gene].nlargest(3).index.tolist()
        assert_allclose(rows["r"], r[gene].nlargest(3))
        assert rows["marker_class"].iloc[0] == rows["class"].iloc[0]


@pytest.mark.parametrize("options", [{}, {"vote": "plain"}, {"vote": "weighted", "neighbours": 10}])
@pytest.mark.slow
def test_a_small_study_is_not_swamped_by_its_background(options):
    result = gxjax.classify(STUDY.matrix, markers=MARKERS, **options)
    assert STUDY.score(result)["sensitivity"] > 0.85
    assert STUDY.score(result)["false_share"] < 0.1


def test_degenerate_genes_and_markers_change_nothing_else():
    values = STUDY.matrix.to_frame()
    odd = pd.DataFrame([[0.5] * 12, [np.nan] * 12], ["level", "empty"], values.columns)
    markers = pd.concat([MARKERS, pd.DataFrame({"gene": ["level"], "class": "class_1"})])
    genes = gxjax.classify(pd.concat([values, odd]), markers=markers).genes
    assert genes["status"][600:].tolist() == ["constant", "all_missing"]
    assert_frame_equal(genes[:600], gxjax.classify(values, markers=MARKERS).genes)


def test_genes_like_a_negative_control_are_not_assigned():
    genes = gxjax.classify(STUDY.matrix, **STUDY.options, controls="class_1").genes
    assert set(genes.loc[genes["class"] == "class_1", "status"]) == {"marker", "control"}


@pytest.mark.slow
def test_controls_that_change_too_little_to_vote_leave_the_background_in_place():
    quietest = STUDY.matrix.to_frame().abs().sum(axis=1).nsmallest(5).index
    markers = pd.concat([MARKERS, pd.DataFrame({"gene": quietest, "class": "quiet"})])
    for kept, drawn in ((400, True), (600, False)):
        result = gxjax.classify(STUDY.matrix, markers=markers, controls="quiet", most_variable=kept)
        assert ("as background" in str(result)) == drawn


@pytest.mark.slow
def test_only_the_most_variable_genes_are_classified():
    genes = gxjax.classify(STUDY.matrix, **STUDY.options, most_variable=200).genes
    change = np.square(STUDY.matrix.to_numpy()).sum(1)
    assert set(np.flatnonzero(genes["status"] != "not_variable")) == set(np.argsort(-change)[:200])


def test_ratios_and_their_logs_agree_as_published():
    logs = STUDY.matrix.to_frame()
    from_logs = gxjax.classify(logs, **STUDY.options, as_published=True).genes
    from_ratios = gxjax.classify(2**logs, **STUDY.options, as_published=True, scale="ratio").genes
    assert_frame_equal(from_logs, from_ratios)
    assert_allclose(symmetric_fold(np.log10([4, 1, 0.25]), 10), [3, 0, -3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["time=0", "time=1", "time=2", "time=3"]}, "4 points have too few orders"),
        ({"permutations": 50}, "needs --permutations 500"),
        ({"controls": [f"class_{i}" for i in "1234"]}, "no class to look for"),
        ({"markers": MARKERS[:1], "vote": "plain"}, "hold 1 markers. The vote needs 2"),
        ({"markers": MARKERS.assign(**{"class": None})}, "Give each marker its class"),
        ({"markers": MARKERS.replace({"class_2": "CLASS_1"})}, "both 'CLASS_1' and 'class_1'"),
        ({"controls": "nope"}, "the classes are 'class_1'"),
        ({"markers": pd.Series({"TP53": "x"}, name="class")}, r"0 of its 1 ids \('TP53'\).*'g001'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.classify(STUDY.matrix, **STUDY.options | options)
