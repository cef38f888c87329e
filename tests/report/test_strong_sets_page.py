import itertools
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

import gxjax
from gxjax.report import page_of
from tests.analyses.test_strong_sets import FRAME, LABELS, SHEET, UNTESTED, X, baseline, run
from tests.analyses.test_strong_sets_validation import shuffles
from tests.kernels.test_strong_sets_reference import plain_errors
from tests.report.drawn import assert_same_details, axes_of, drawable, xy_of
from tests.report.pages import HOSTILE, check_report, texts_of
from tests.results.test_version_1 import VERSION_1


@pytest.mark.parametrize("as_published", [False, True])
def test_the_spread_samples_on_the_wrong_side_are_the_error(as_published):
    frame = FRAME.mul(np.geomspace(0.3, 3, 90), axis=0)
    result = run(frame, as_published=as_published, sigma=0.5, **UNTESTED)
    errors, signs = result.validation.set_index("size")["error"], 2 * LABELS - 1
    scores = result.details["scores"]
    assert ndtr(signs * (0.5 - scores["score"]) / scores["spread"]).mean() == pytest.approx(
        errors[3]
    )

    best = result.classifiers.query("size == 2").iloc[0]
    values, weights = (
        frame.loc[best[["gene_1", "gene_2"]]].T,
        best[["weight_1", "weight_2"]].to_numpy(float),
    )
    ax = axes_of(result, "best-pairs")
    inside, outside, boundary = (line.get_xydata() for line in ax.lines)
    assert_allclose(inside, values[LABELS == 1])
    assert_allclose(outside, values[LABELS == 0])
    assert_allclose(boundary @ weights + best["intercept"], 0.5)
    radii = np.r_[ax.collections[0].get_widths(), ax.collections[0].get_heights()] / 2
    margins = signs * (values @ weights + best["intercept"] - 0.5) / np.linalg.norm(weights * radii)
    assert ndtr(-margins).mean() == pytest.approx(errors[2])
    assert ("were not scaled" in page_of(result).methods) == as_published


def test_the_scores_drawn_are_those_that_predict_gives():
    calls = gxjax.predict(baseline(), FRAME, scale="log2").predictions.query("best and size == 3")
    inside, outside = xy_of(baseline(), "separation")[:2]
    assert_allclose(inside[:, 0], calls["score"][LABELS == 1])
    assert_allclose(outside[:, 0], calls["score"][LABELS == 0])


def test_shuffles_are_whole_searches_and_those_cut_short_are_counted():
    result = run(folds=0, permutations=7, top=1, size=3)
    ax = axes_of(result, "shuffles")
    dots = [line.get_xdata() for line in ax.lines if line.get_marker() == "o"]
    n_beyond = 0
    for size, table in result.details["shuffles"].groupby("size"):
        sets = X[np.array(list(itertools.combinations(range(90), size)))]
        least = np.array([plain_errors(sets, y, 0.6).min() for y in shuffles(7)])
        assert_allclose(dots[size - 1], least[least <= table["cap"]])
        n_beyond += (least > table["cap"]).sum()
    counts = [text.get_text().removesuffix(" worse") for text in ax.texts]
    assert sum(map(int, filter(str.isdecimal, counts))) == n_beyond > 0
    real = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "D"]
    assert_array_equal(real, result.validation["error"])
    assert "7 shuffles" in page_of(result).methods
    assert "not cross-validated" in page_of(result).methods


def test_spreads_and_improvements_are_the_tables():
    sets, curves = baseline().sets, xy_of(baseline(), "spreads")
    groups = iter(xy_of(baseline(), "improvement"))
    for size in (1, 2, 3):
        own = sets.loc[sets["size"] == size]
        best = X[FRAME.index.get_indexer(own.filter(like="gene_").iloc[0].dropna())][None]
        sigmas, errors = curves[size - 1].T
        assert_allclose(errors, [plain_errors(best, LABELS, s)[0] for s in sigmas], atol=1e-9)
        for strong in (False, True)[: 2 * (size > 1)]:
            assert_array_equal(
                next(groups), own.loc[own["strong"] == strong, ["error", "improvement"]]
            )


def test_details_ignore_the_order_of_genes_and_samples():
    frame = FRAME.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert_same_details(run(frame), baseline(), 1e-10)


def test_a_result_of_version_1_is_described_as_it_was_run():
    methods = page_of(gxjax.load(VERSION_1 / "results/strong-sets")).methods
    for fact in ("tumour from normal", "All 1,350 sets", "first 10,000", "19 shuffles", "3-fold"):
        assert fact in methods
    assert not re.search("centred|narrowed|interval", methods)


def test_single_genes_without_spread_or_tests_and_a_result_without_details():
    result = run(size=1, sigma=0, **UNTESTED)
    assert "untested against chance" in result.summary[1]
    assert drawable(result) == ["separation", "spreads"]
    assert drawable(replace(baseline(), details={})) == ["spreads", "improvement"]


def test_a_page_of_three_classes_in_noise_keeps_names_literal(browser, tmp_path):
    noise = pd.DataFrame(
        np.random.default_rng(0).normal(size=X.shape), "$x^$" + FRAME.index, FRAME.columns
    )
    result = run(noise, SHEET.assign(tissue=np.resize(HOSTILE[1:4], 20)), permutations=19, folds=2)
    text = check_report(browser, result, tmp_path)
    assert f"No panel is shown to tell {HOSTILE[1]} from the rest better than chance" in text
    assert "not for the number of classes" in text
    for name in result.plots:
        assert any(shown.startswith(HOSTILE[3]) for shown in texts_of(tmp_path / f"{name}.svg"))
    assert any(shown.startswith("$x^$g") for shown in texts_of(tmp_path / "best-pairs.svg"))
