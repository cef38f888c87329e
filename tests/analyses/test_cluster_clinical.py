import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gxjax
from benchmarks.validation.cluster_calibration import least_adjusted_p, related
from gxjax.analyses.clinical import read_variables
from gxjax.data.labels import TEXT
from gxjax.methods.cluster.ratios import ranked_ratios

pytestmark = pytest.mark.slow


def sheet_of(**columns):
    table = pd.DataFrame(columns).astype(TEXT)
    return table.set_axis(pd.Index([f"s{i:02}" for i in table.index], name="sample"))


def plain_ratios(rows, inside):
    return np.abs(np.corrcoef(rows, inside)[-1, :-1])


def test_p_values_match_every_relabelling_of_the_labelled_samples():
    random, labels = np.random.default_rng(1), np.arange(30) // 10
    rows = random.normal(size=(30, 10))
    rows[:10, :3] += 0.8
    rows[:, 8:] += 50  # samples with no label must have no say
    sheet = sheet_of(group=["a"] * 3 + ["b"] * 5 + [None] * 2)
    table, (ratios,) = related(rows, labels, sheet, 20_000)

    splits = [np.isin(np.arange(8), chosen) for chosen in itertools.combinations(range(8), 3)]
    every = np.array([plain_ratios(rows[:, :8], split) for split in splits])
    means = np.sqrt((every**2).reshape(56, 3, 10).mean(2))
    assert_allclose(ratios[:, 0], every[0])
    assert_allclose(table["ratio"], means[0])
    assert_allclose(table["p"], (means >= means[0]).mean(0), atol=0.01)
    z = (means - means.mean(0)) / means.std(0)
    assert table["p_adjusted"].min() == pytest.approx((z.max(1) >= z[0].max()).mean(), abs=0.01)
    assert (table["p_adjusted"] >= table["p"]).all()

    order, median, most = ranked_ratios(ratios[:10])
    assert list(order) == list(np.argsort(-every[0, :10]))
    assert (most >= median).all()
    assert most[0] <= every[:, :10].max() + 1e-12


def test_the_budget_and_the_samples_order_change_nothing():
    random, labels = np.random.default_rng(0), np.arange(30) // 10
    rows, sheet = random.normal(size=(30, 10)), sheet_of(group=np.arange(10) % 2)
    table, ratios = related(rows, labels, sheet, 99)
    other, other_ratios = related(rows[:, ::-1], labels, sheet[::-1], 99, memory=40_000)
    assert_frame_equal(table, other)
    assert_allclose(ratios, other_ratios)


def test_shuffled_outcomes_are_called_at_the_stated_rate():
    random, labels = np.random.default_rng(0), np.arange(30) // 5
    rows = random.normal(size=(6, 40))[labels] + random.normal(size=(30, 40))
    sheet = sheet_of(first=np.arange(40) % 2, second=np.where(np.arange(40) < 8, "x", "y"))
    least = np.array(list(least_adjusted_p(rows, labels, sheet, 200, 199)))
    assert 0.11 < (least <= 0.2).mean() < 0.27


def test_numbers_are_cut_at_quartiles_and_unusable_columns_refused():
    sheet = sheet_of(age=np.arange(40.0), same=["x"] * 40, name=[f"n{i}" for i in range(40)])
    (age,) = read_variables(sheet, ("age", "age"))
    assert list(age.codes) == list(np.arange(40) // 10)
    assert age.levels[:2] == ["up to 9", "over 9 to 19"]
    (centre,) = read_variables(sheet_of(centre=np.arange(40) % 12), ("C(centre)",))
    assert list(centre.codes) == list(np.arange(40) % 12)
    for name in ("same", "name"):
        with pytest.raises(gxjax.InputError, match="Choose another column"):
            read_variables(sheet, (name,))


def test_the_papers_study_from_matrix_to_survival(cli):
    study = gxjax.simulate.cluster()
    study.matrix.to_frame().to_csv("m.tsv", sep="\t")
    study.matrix.samples.to_csv("s.tsv", sep="\t")
    inputs = ["m.tsv", "--samples", "s.tsv"]
    cli("cluster", *inputs, "--clinical", *study.options["clinical"], "--out", "c")
    found = gxjax.load("c")
    assert study.score(found)["adjusted_rand_index"] > 0.95
    linked = found.associations.query("p_adjusted <= 0.05").groupby("variable")["cluster"]
    assert linked.agg(list).to_dict() == {"tissue": [1, 2, 3], "metastasis": [3]}
    curve = found.ratios.query("variable == 'metastasis' and cluster == 3")
    assert (curve["ratio"] > curve["shuffled_most"]).all()

    outcome = ["--time", "years", "--event", "died", "--clinical", "metastasis"]
    cli("survival", *inputs, *outcome, "--signature", "c/signatures.tsv", "--cluster", 3)
    followed = gxjax.load("gxjax-survival")
    assert (followed.tests["p"] < 0.05).all()
    assert followed.hazards["hazard_ratio"].item() > 2
