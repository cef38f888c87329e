import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gxjax
from tests.analyses.test_strong_sets import FRAME, LABELS, SHEET, UNTESTED, baseline, run

NEW = gxjax.simulate.strong_sets(seed=1, n_genes=90, n_samples=20).matrix.to_frame()


@functools.cache
def predictions():
    return gxjax.predict(baseline(), NEW).predictions


def test_scores_are_those_of_ridge_regression_on_the_standardised_training_genes():
    best = predictions().query("best and size == 3")
    genes = best[["gene_1", "gene_2", "gene_3"]].iloc[0].tolist()
    old, new = FRAME.loc[genes].to_numpy(), NEW.loc[genes].to_numpy()
    old, new = ((x - old.mean(1)[:, None]) / old.std(1)[:, None] for x in (old, new))
    spread = 0.6 * max(old[:, c == LABELS].std(1, ddof=1).max() for c in (0, 1))
    weights = np.linalg.solve(old @ old.T / 20 + spread**2 * np.eye(3), old @ LABELS / 20)
    assert_allclose(best["score"], weights @ new + 0.5)
    assert best["predicted"].tolist() == np.where(weights @ new > 0, "tumour", "normal").tolist()


def test_one_linear_sample_with_its_genes_in_another_order(tmp_path):
    run(2**FRAME, scale="linear", out=tmp_path, **UNTESTED)
    one = gxjax.predict(tmp_path, 2 ** NEW.iloc[::-1, [4]])
    assert_frame_equal(
        one.predictions, predictions().query("sample == 's05'").reset_index(drop=True)
    )
    assert one.classes["predicted"].tolist() == one.predictions.query("best")["predicted"].tolist()
    with pytest.raises(gxjax.InputError, match=r"'s05'.* over 3 SD.*fitted on linear values"):
        gxjax.predict(tmp_path, NEW[["s05"]])


def test_samples_far_from_the_study_are_named():
    for new, scale in (NEW.assign(s02=NEW["s02"] + 9), None), (NEW[["s02"]] + 9, "log2"):
        summary = gxjax.predict(baseline(), new, scale=scale).summary
        assert sum(line.startswith("In sample 's02', most") for line in summary) == 1


def test_labels_of_the_new_samples_give_each_sets_accuracy():
    sheet = SHEET.assign(tissue=[None, *SHEET["tissue"][1:]])
    result = gxjax.predict(baseline(), FRAME, samples=sheet)
    calls = result.predictions.query("best and size == 1")["predicted"].to_numpy()
    row = result.accuracy.iloc[0]
    assert (row["calls"], row["wrong"]) == (19, (calls != SHEET["tissue"].to_numpy())[1:].sum())
    assert row["sensitivity"] == (calls[LABELS == 1] == "tumour").mean()


def test_a_label_of_neither_class_is_not_scored():
    result = gxjax.predict(
        baseline(), NEW, samples=SHEET.replace(["tumour", "normal"], ["tumor", "Normal"])
    )
    assert "Labels that the study did not have, not scored: 'tumor'." in result.summary
    assert set(result.accuracy["calls"]) == {10}
    assert (
        "accuracy" not in gxjax.predict(baseline(), NEW, samples=SHEET.assign(tissue=None)).tables
    )


def test_a_gap_or_an_absent_gene_is_never_taken_as_zero():
    gene = predictions().query("best and size == 3")["gene_1"].iloc[0]
    gapped = NEW.copy()
    gapped.loc[gene, "s01"] = np.nan
    found = gxjax.predict(baseline(), gapped).predictions
    uses = (found[["gene_1", "gene_2", "gene_3"]] == gene).any(axis=1) & (found["sample"] == "s01")
    assert (found["predicted"].isna() == uses).all()

    result = gxjax.predict(baseline(), NEW.drop(index=gene))
    assert any(f"lacks {gene!r}" in line for line in result.summary)
    assert not (result.predictions[["gene_1", "gene_2", "gene_3"]] == gene).any(axis=None)
    with pytest.raises(gxjax.InputError, match=r"none of the result's sets.*'xg01'"):
        gxjax.predict(baseline(), NEW.rename(index="x{}".format))
    with pytest.raises(gxjax.InputError, match=f"several rows for {gene!r}"):
        gxjax.predict(baseline(), pd.concat([NEW, NEW.loc[[gene]]]))


def test_among_several_classes_the_strongest_claim_wins():
    sheet = SHEET.assign(tissue=pd.Series(list("abc" * 7)[:20], SHEET.index))
    new_sheet = sheet.assign(tissue=["d", *sheet["tissue"][1:]])
    result = gxjax.predict(run(sheet=sheet, **UNTESTED), NEW, samples=new_sheet)
    assert "Labels with no sets of their own, scored as the rest: 'd'." in result.summary
    assert set(result.accuracy["calls"]) == {20}
    scores = result.predictions.query("size == 1").pivot(
        index="sample", columns="target", values="score"
    )
    expected = scores.idxmax(axis=1).where(scores.max(axis=1) > 0.5, "none")
    assert (
        result.classes.query("size == 1")["predicted"].fillna("none").tolist() == expected.tolist()
    )
    assert expected.nunique() == 4


def test_calls_are_those_of_the_headline_panel():
    marked = 9 * np.outer(FRAME.index == "g07", LABELS)
    result = gxjax.predict(run(FRAME + marked), NEW + marked)
    assert result.summary[1] == "By the best sets of size 1: normal (10), tumour (10)."
    singles = result.classes.query("size == 1").drop(columns="size").reset_index(drop=True)
    assert_frame_equal(result.calls, singles)
    assert "no better than chance" not in str(result)
    assert "did not test its panel for 'tumour'" in str(gxjax.predict(run(**UNTESTED), NEW))
    assert "supported no panel for 'tumour'" in str(gxjax.predict(run(FRAME[:8], size=1), NEW))
