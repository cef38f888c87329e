import functools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gxjax
from gxjax.facts.version_1 import Version1Result, recover_facts
from gxjax.report import page_of
from tests.analyses.test_classify_inputs import MARKERS, OPTIONS, PAPER, SAMPLES, SMALL
from tests.analyses.test_classify_rates import noisy
from tests.report.drawn import assert_same_details, axes_of, drawable, xy_of
from tests.report.pages import HOSTILE, check_report, texts_of
from tests.results.test_version_1 import VERSION_1

FRAME = SMALL.matrix.to_frame()


@functools.cache
def baseline():
    return gxjax.classify(FRAME, **SMALL.options)


def by_finds(result):
    return result.classes.sort_values("assigned", ascending=False, kind="stable").set_index("class")


def test_profiles_are_the_quartiles_of_the_standardised_markers_and_finds():
    result, standard = baseline(), stats.zscore(FRAME.to_numpy(), axis=1)
    groups = result.details["profiles"].groupby(["class", "group"], sort=False)
    lines = xy_of(result, "class-profiles")
    assert len(lines) == len(groups) == 8
    for ((name, group), table), line in zip(groups, lines, strict=True):
        status = "marker" if group == "markers" else "assigned"
        own = standard[(result.genes["class"] == name) & (result.genes["status"] == status)]
        assert_allclose(table[["lower", "median", "upper"]].T, np.percentile(own, [25, 50, 75], 0))
        assert np.corrcoef(line[:, 1], table["median"])[0, 1] == pytest.approx(1)
    shuffled = gxjax.classify(FRAME.sample(frac=1, random_state=0), **SMALL.options, memory="4MB")
    assert_same_details(shuffled, result, 1e-12)


def test_ranks_and_sensitivity_agree_with_the_class_table():
    result = gxjax.classify(PAPER.matrix, **OPTIONS)
    classes = by_finds(result).query("not control")
    climbs = xy_of(result, "sensitivity")
    assert_allclose([line[-1, 1] for line in climbs[1::2]], classes["sensitivity"])
    assert_allclose([line[-1, 1] for line in climbs[::2]], classes["voters"] / classes["markers"])
    assert {line[-1, 0] for line in climbs} == {600}

    listed = OPTIONS["markers"].query("`class` == @classes.index[0]")["gene"]
    ranks = result.genes.set_index("gene")["change"].rank(ascending=False)[listed]
    x, shares = xy_of(result, "marker-ranks")[0].T
    assert_array_equal(x[1:-1], np.sort(ranks))
    assert_allclose(shares, stats.ecdf(ranks).cdf.evaluate(x))
    assert axes_of(result, "marker-ranks").get_xlabel() == "rank by χ²"
    for words in ("ratios to 'solvent'", "first 600", "1,000 shuffles", "were Tubulin and Hsp"):
        assert words in page_of(result).methods


def test_components_draw_every_marker_and_find_in_its_class():
    table, lines = baseline().projection, iter(xy_of(baseline(), "components"))
    for name in by_finds(baseline()).index:
        for status in ("assigned", "marker"):
            own = table.loc[(table["class"] == name) & (table["status"] == status)]
            assert_array_equal(next(lines), own[["pc1", "pc2"]])


def test_a_tuned_result_shows_its_grid_and_reports_the_setting_chosen():
    result = noisy(tune="class_2", target_fp=0.3)
    chosen = result.tuning.query("chosen").iloc[0]
    table = result.tuning.query("p0 == @chosen.p0")
    for line, rate in zip(xy_of(result, "sensitivity"), ("sensitivity", "fp_rate"), strict=False):
        assert_array_equal(line, table[["most_variable", rate]])
    for words in (f"first {chosen.most_variable:,} ", f"≤ {chosen.p0:g} ", "30% for class_2"):
        assert words in page_of(result).methods


def test_methods_follow_as_published():
    published = gxjax.classify(FRAME, **SMALL.options, as_published=True)
    for words in ("decoy", "background", "kriging", "binomial"):
        assert words in page_of(baseline()).methods
        assert words not in page_of(published).methods


def test_two_markers_that_find_nothing_and_a_result_without_details():
    result = gxjax.classify(FRAME, markers=MARKERS[:2].assign(**{"class": "a"}), p0=0.0001)
    assert result.summary[1].startswith("None of the 598")
    assert drawable(result) == ["class-profiles", "marker-ranks", "sensitivity"]
    assert drawable(replace(baseline(), details={})) == list(baseline().plots[1:])


def test_the_page_starts_with_the_finds_and_keeps_names_literal(browser, tmp_path):
    names = dict(zip(MARKERS["class"].unique(), HOSTILE, strict=False))
    result = gxjax.classify(FRAME, markers=MARKERS.replace(names), p0=0.002)
    order = page_of(result).order["genes"]
    n_found = result.classes["assigned"].sum()
    assert (result.genes["status"].iloc[order[:n_found]] == "assigned").all()
    text = check_report(browser, result, tmp_path)
    assert f"like {HOSTILE[0]}" in text
    assert "no more like any marker" in text
    for name in result.plots:
        assert any(shown.startswith(HOSTILE[2]) for shown in texts_of(tmp_path / f"{name}.svg"))


def test_names_come_through_whole_and_a_version_1_result_keeps_its_own_methods():
    samples = SAMPLES.replace({"solvent": "drug; 6h"})
    result = gxjax.classify(PAPER.matrix, samples=samples, **OPTIONS | {"reference": "drug; 6h"})
    methods = page_of(result).methods
    assert "Profiles were ratios to 'drug; 6h' at the same time, given noise of 25%" in methods

    old = gxjax.load(VERSION_1 / "results" / "classify")
    methods = page_of(old).methods
    for words in ("the log ratios, at 12 points", "its 2 nearest", "11 draws of 7", "most draws"):
        assert words in methods
    assert "binomial" not in methods
    options = old.run["options"] | {"treatment": "treatment", "reference": "drug; 6h"}
    saved = Version1Result("classify", result.notes, options, old.tables, result.model, {})
    then, now = recover_facts(saved).profiles, result.facts.profiles
    assert (then.description, then.points) == (now.description, now.points)


def test_the_papers_estimate_of_false_finds_comes_with_a_caution():
    published = gxjax.classify(FRAME, **SMALL.options, as_published=True)
    assert "can be far too low" in published.summary[1]
    assert "too low" not in baseline().summary[1]
