import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gxjax
from gxjax.preparation.profiles import symmetric_fold

STUDY = gxjax.simulate.classify(n_genes=600)


def test_eisen_brown_finds_hidden_ribosomal_genes(cli, public_data):
    known = pd.read_csv(public_data / "eisen_brown/genes.tsv", sep="\t").dropna(subset="mips_class")
    known.iloc[::2].to_csv("markers.csv", index=False)
    arguments = [
        "--markers",
        "markers.csv",
        "--marker-column",
        "mips_class",
        "--permutations",
        1000,
    ]
    cli("classify", public_data / "eisen_brown/expression.tsv.gz", *arguments)
    genes = pd.read_csv("gxjax-classify/genes.tsv", sep="\t", index_col="gene")
    hidden = known.iloc[1::2].query("mips_class == 'Ribo'")["gene"]
    assert (genes.loc[hidden, "class"] == "Ribo").mean() >= 0.85
    assert (genes["status"] == "assigned").sum() <= 300


def test_genes_like_a_negative_control_are_not_assigned():
    genes = gxjax.classify(STUDY.matrix, **STUDY.options, controls="class_1").genes
    assert set(genes.loc[genes["class"] == "class_1", "status"]) == {"marker", "control"}


def test_only_the_most_variable_genes_are_classified():
    genes = gxjax.classify(STUDY.matrix, **STUDY.options, most_variable=200).genes
    change = np.square(STUDY.matrix.to_numpy()).sum(1)
    assert set(np.flatnonzero(genes["status"] != "not_variable")) == set(np.argsort(-change)[:200])


def test_ratios_and_their_logs_agree_as_published():
    logs = STUDY.matrix.to_frame()
    from_logs = gxjax.classify(logs, **STUDY.options, as_published=True).genes
    from_ratios = gxjax.classify(2**logs, **STUDY.options, as_published=True, scale="ratio").genes
    pd.testing.assert_frame_equal(from_logs, from_ratios)
    assert_allclose(symmetric_fold(np.log10([4, 1, 0.25]), 10), [3, 0, -3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["time=0", "time=1", "time=2", "time=3"]}, "4 samples have too few orders"),
        ({"permutations": 50}, "needs --permutations 100"),
        ({"controls": "nope"}, "the classes are 'class_1'"),
        ({"markers": pd.Series({"TP53": "x"}, name="class")}, r"0 of its 1 ids \('TP53'\).*'g001'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.classify(STUDY.matrix, **STUDY.options | options)
