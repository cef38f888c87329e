"""The far tails of `differential`, and rows that agree with themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gxjax
from benchmarks.validation import differential_studies as studies


def test_the_strongest_genes_of_a_large_study_lead():
    values = np.random.default_rng(0).normal(8, 1, (40, 5000))
    values[:10, 2500:] += 1.3
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], 2500)})
    genes = gxjax.differential(values, samples=sheet, test="group", permutations=200).genes
    assert {*genes["gene"][:10].astype(int)} == {*range(10)}
    assert (genes["q"][:10] < 1e-300).all()
    assert np.isfinite(genes.select_dtypes(float)).all(axis=None)
    assert genes["neg_log10_p"][:10].is_unique


@pytest.mark.parametrize(
    "design", [{"sizes": (4, 12)}, {"sizes": (4, 12), "batch": "uneven"}, {"sizes": (4, 4, 8)}]
)
def test_a_row_agrees_with_itself(design):
    study = studies.gaussian(np.random.default_rng(0), first_sd=3, share=0.1, **design)
    genes = study.analyse(permutations=200)
    assert_allclose(genes["z"], genes["effect"] / genes["se"])
    assert_allclose(genes["lower"] + genes["upper"], 2 * genes["effect"], atol=1e-12)
    assert not np.allclose(genes["se"], genes["se_hc0"], 0.01)
    if "t" in genes:
        assert_allclose(genes["t"], genes["z"], atol=1e-9)
        excludes_zero = genes["lower"] * genes["upper"] > 0
        assert excludes_zero[genes["p"] < 0.05].all()
        assert (genes["p"] >= 2 * stats.norm.sf(genes["t"].abs())).all()


def test_without_resampling_the_interval_and_p_are_one_test():
    genes = studies.gaussian(np.random.default_rng(0), (3, 3), share=0.3).analyse()
    assert ((genes["lower"] * genes["upper"] > 0) == (genes["p"] < 0.05)).all()


@pytest.mark.parametrize("design", ["~ group", "~ batch + group"])
def test_genes_beyond_the_resamples_keep_distinct_p_values(design):
    values = np.random.default_rng(0).normal(8, 0.2, (30, 20))
    values[:3, 10:] += [[1.4], [3.6], [5.4]]
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], 10), "batch": ["x", "y"] * 10})
    genes = gxjax.differential(
        values, samples=sheet, test="group", design=design, permutations=200
    ).genes
    assert list(genes["gene"][:3]) == ["2", "1", "0"]
    assert (np.diff(genes["neg_log10_p"][:4]) < -2).all()


@pytest.mark.parametrize("normalise", ["none", "factors"])
@pytest.mark.parametrize(("n", "blocks"), [(8, None), (12, None), (12, "pair")])
def test_a_gene_that_no_relabelling_changes_has_p_of_one(n, blocks, normalise):
    values = np.random.default_rng(0).normal(8, 1, (400, 1)) + np.zeros(n)
    values += np.random.default_rng(1).normal(0, 0.3, values.shape)
    values[0] = [1] * (n - 1) + [9]
    sheet = pd.DataFrame({"group": list("ab" * (n // 2)), "pair": np.arange(n) // 2})
    options = {"test": "group", "blocks": blocks, "normalise": normalise}
    genes = gxjax.differential(values, samples=sheet, **options).genes.set_index("gene")
    assert genes.loc["0", ["p", "p_fwer", "q"]].tolist() == [1, 1, 1]
    assert (genes["p"] == 1).sum() <= 2
