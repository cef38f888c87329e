import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gxjax
from tests.kernels.test_strong_sets import plain_errors

STUDY = gxjax.simulate.strong_sets(n_genes=90, n_samples=20)


def test_khan_triples_have_the_errors_of_logged_standardised_balanced_genes(cli, public_data):
    khan = public_data / "khan_srbct"
    arguments = [
        "--samples",
        khan / "samples.tsv",
        "--label",
        "class",
        "--target",
        "BL",
        "--size",
        3,
    ]
    cli("strong-sets", khan / "expression.tsv.gz", *arguments, "--drop-genes", r"g\d{4}|g[5-9]\d\d")
    triples = pd.read_csv("gxjax-strong-sets/sets.tsv", sep="\t").query("size == 3")
    logs = np.log(pd.read_csv(khan / "expression.tsv.gz", sep="\t", index_col=0))
    x = np.stack([logs.loc[triples[f"gene_{i}"]] for i in (1, 2, 3)], axis=1)
    labels = (pd.read_csv(khan / "samples.tsv", sep="\t")["class"] == "BL").to_numpy(float)
    expected = plain_errors(
        x / x.std(2, keepdims=True), labels, 0.6, np.where(labels, 1 / 11, 1 / 72)
    )
    assert_allclose(triples["error"], expected, atol=1e-12)
    assert (
        (triples["listed_by"] != "error").sum()
        == (triples["listed_by"] != "improvement").sum()
        == 100
    )


def test_blocks_of_cubes_miss_no_triple():
    sets = gxjax.strong_sets(STUDY.matrix, **STUDY.options, as_published=True, memory="3MB").sets
    x = STUDY.matrix.to_numpy()[np.array(list(itertools.combinations(range(90), 3)))]
    labels = (STUDY.matrix.samples["tissue"] == "tumour").to_numpy(float)
    best = np.sort(plain_errors(x, labels, 0.6))[:100]
    assert_allclose(sets.query("size == 3")["error"][:100], best, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"most_sets": 1000}, r"1.2e\+05 sets.*--size 2"),
        ({"target": "x"}, "not one of 'normal', 'tumour'"),
        ({"keep": "tissue=normal"}, "each side needs 3"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.strong_sets(STUDY.matrix, **STUDY.options | options)
