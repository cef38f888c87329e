"""`predict` on samples that were measured apart from the study's."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gxjax
from gxjax import InputError
from tests.analyses.test_strong_sets import FRAME, LABELS, SHEET, UNTESTED, baseline, run
from tests.analyses.test_strong_sets_prediction import NEW

pytestmark = pytest.mark.slow

CANDIDATES = pd.Series(FRAME.index)  # so that the search keeps its compiled shape
RANDOM = np.random.default_rng(0)
SHIFTS = RANDOM.normal(1, 1, 20)


def whole(frame):
    """With enough other genes to level the samples by, of which three hardly vary."""
    others = np.linspace(4, 12, 300)[:, None] + 0.3 * RANDOM.normal(size=(300, 20))
    others[:3] = 10 + 0.05 * RANDOM.normal(size=(3, 20))
    return pd.concat([frame, pd.DataFrame(others, [f"h{i}" for i in range(300)], frame.columns)])


OLD, LATER = whole(FRAME), whole(NEW)
HOUSEKEEPING = ["h0", "h1", "h2"]


def fitted(frame=OLD, **options):
    return run(frame, candidates=CANDIDATES, no_report=True, **UNTESTED | options)


@functools.cache
def levelled():
    return fitted()


def scores(result, frame, **options):
    return gxjax.predict(result, frame, **options).predictions["score"]


def test_scores_are_the_weights_on_logs_less_their_median_ratio_to_the_study():
    levels = LATER.sub(OLD.mean(axis=1), axis=0).median()
    best = levelled().classifiers.query("size == 3").iloc[0]
    genes, weights = best.filter(like="gene_"), best.filter(like="weight_").to_numpy(float)
    expected = weights @ (LATER - levels).loc[genes].to_numpy() + best["intercept"]
    found = gxjax.predict(levelled(), LATER + SHIFTS).predictions.query("best and size == 3")
    assert_allclose(found["score"], expected)


def test_the_search_and_its_cross_validation_see_levelled_samples():
    plain, shifted = (fitted(frame, folds=4).validation for frame in (OLD, OLD + SHIFTS))
    pd.testing.assert_frame_equal(plain, shifted)


@pytest.mark.parametrize(("background", "least"), [(0, 0), (20, 0), (20, -20)])
def test_a_multiplier_of_linear_values_changes_nothing(background, least):
    old, new = ((2**frame - background).clip(lower=least) for frame in (OLD, LATER))
    result = fitted(old, scale="linear")
    assert_allclose(scores(result, new * 2**SHIFTS), scores(result, new))


def test_a_gene_at_the_floor_does_not_take_on_the_samples_levels():
    old = (OLD + LABELS).clip(lower=5)
    old.loc["g01"] = [5] * 19 + [5.01]
    assert "g01" not in fitted(old, reference_genes=HOUSEKEEPING).sets["gene_1"][:10].tolist()


def test_a_panel_that_rises_as_a_whole_in_one_class_keeps_that_difference():
    result = fitted(OLD + 3 * LABELS)
    calls = gxjax.predict(result, LATER + 3 * LABELS).classes
    assert (calls["predicted"] == calls["sample"].map(SHEET["tissue"])).all()
    with pytest.raises(InputError, match="SD below the study's"):
        gxjax.predict(result, LATER + 3 * LABELS - 3)


def test_natural_logs_are_not_taken_for_those_to_base_2():
    levels = np.resize(np.linspace(-4, 4, 90), (390, 1))
    with pytest.raises(InputError, match=r"vary 0.[67]\d* times as much"):
        gxjax.predict(fitted(OLD + levels), (LATER + levels) * np.log(2))


def test_another_declared_base_is_converted_and_an_undeclared_one_refused():
    in_log10 = LATER * np.log10(2)
    assert_allclose(scores(levelled(), in_log10, scale="log10"), scores(levelled(), LATER))
    linear = fitted(2**OLD, scale="linear")
    assert_allclose(scores(linear, in_log10, scale="log10"), scores(levelled(), LATER))
    with pytest.raises(InputError, match=r"vary 0.3\d* times as much.*another base"):
        gxjax.predict(levelled(), in_log10)
    with pytest.raises(InputError, match="does not record the base"):
        gxjax.predict(fitted(scale=None), in_log10, scale="log10")


def test_genes_that_each_moved_in_their_own_way_are_refused():
    moved = LATER + np.resize([2.2, -2.2], (390, 1))
    with pytest.raises(InputError, match="SD from the study's in a typical gene"):
        gxjax.predict(levelled(), moved)


def test_a_panel_alone_cannot_be_levelled_without_reference_genes():
    panel = LATER.loc[FRAME.index]
    with pytest.raises(InputError, match=r"of the 390 genes.*--reference-genes.*--comparable"):
        gxjax.predict(levelled(), panel + 1, scale="log2")
    assert_allclose(
        scores(levelled(), panel, comparable=True), scores(levelled(), LATER), atol=0.15
    )
    assert_allclose(scores(levelled(), LATER[:192] + 1), scores(levelled(), LATER), atol=0.15)


def test_a_sample_with_only_the_panels_values_gets_no_call():
    new = LATER.copy()
    new.loc["h0":, "s01"] = np.nan
    calls = gxjax.predict(levelled(), new).classes
    assert calls["predicted"].isna().equals(calls["sample"] == "s01")


@pytest.mark.parametrize("scale", ["log2", "counts"])
def test_a_panel_with_its_reference_genes_is_enough(scale):
    old, new = (frame if scale == "log2" else (2**frame).round() for frame in (OLD, LATER))
    result = fitted(old, reference_genes=HOUSEKEEPING, scale=scale)
    genes = result.classifiers.query("size == 3").iloc[0].filter(like="gene_").tolist()
    panel = new.loc[genes + HOUSEKEEPING]
    panel = panel + SHIFTS if scale == "log2" else 8 * panel
    found, expected = (
        gxjax.predict(result, frame, scale=scale).classes.query("size == 3")["score"]
        for frame in (panel, new)
    )
    assert_allclose(found, expected, atol=1e-9 if scale == "log2" else 0.01)
    with pytest.raises(InputError, match="lacks the reference gene 'h2'"):
        gxjax.predict(result, panel[:-1], scale=scale)


def test_a_small_panel_is_not_levelled_and_refuses_a_shifted_cohort():
    for shifted in NEW + 0.5, NEW[["s01"]] - 1:
        with pytest.raises(InputError, match=r"SD (above|below) the study's.*--reference-genes"):
            gxjax.predict(baseline(), shifted, scale="log2")
    assert scores(baseline(), NEW + 0.5, comparable=True).notna().all()


def test_a_cohort_of_one_class_is_not_taken_for_a_shifted_one():
    result = run(FRAME + 3 * LABELS, **UNTESTED)
    calls = gxjax.predict(result, (NEW + 3).iloc[:, LABELS == 1]).classes
    assert set(calls["predicted"]) == {"tumour"}


def test_a_sample_far_from_every_class_gets_no_call():
    calls = gxjax.predict(baseline(), NEW.assign(s02=NEW["s02"] + 9)).classes
    assert calls["predicted"].isna().equals(calls["sample"] == "s02")


def test_as_published_levels_nothing():
    result = fitted(as_published=True)
    best = result.classifiers.iloc[0]
    found = gxjax.predict(result, LATER + 1, samples=SHEET).classes.query("size == 1")
    expected = best["weight_1"] * (LATER.loc[best["gene_1"]] + 1) + best["intercept"]
    assert_allclose(found["score"], expected)


@pytest.mark.parametrize("n_genes", [60, 300])
def test_clusters_of_samples_hold_in_other_units_or_refuse_them(n_genes):
    random, kind = np.random.default_rng(0), np.arange(48) % 2
    logs = random.uniform(1, 9, (n_genes, 1)) + 0.5 * random.normal(size=(n_genes, 2))[:, kind]
    linear = pd.DataFrame(2 ** (logs + 0.3 * random.normal(size=logs.shape)) - 3).clip(lower=0)
    quick = {"resamples": 0, "max_components": 4, "no_report": True}
    result = gxjax.cluster(linear.iloc[:, :24], axis="samples", scale="linear", **quick)
    new = linear.iloc[:, 24:]
    placed = gxjax.predict(result, new).samples
    assert list(placed["cluster"]) == list(result.samples["cluster"])
    if n_genes < 100:
        with pytest.raises(InputError, match="SD above the study's"):
            gxjax.predict(result, 1.7 * new)
    else:
        pd.testing.assert_frame_equal(gxjax.predict(result, 50 * new).samples, placed)
