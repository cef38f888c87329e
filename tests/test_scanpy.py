"""gxjax and scanpy in one process. CI installs scanpy after the other tests, and runs this."""

import numpy as np
import pytest

import gxjax

pytestmark = pytest.mark.scanpy


def test_each_takes_what_the_other_makes(cli):
    import scanpy as sc

    study = gxjax.simulate.differential(n_genes=300, group_sizes=(6, 6), effects=(6, 8))
    data = sc.AnnData(study.matrix.to_frame().T)
    data.obs["group"] = study.matrix.samples["group"].tolist()
    sc.tl.rank_genes_groups(data, "group", groups=["treated"], reference="control", method="t-test")
    data.write_h5ad("from-scanpy.h5ad")

    result = gxjax.differential("from-scanpy.h5ad", test="group", out="out")
    called = set(result.genes.query("q <= 0.01")["gene"])
    ranked = sc.get.rank_genes_groups_df(data, "treated").sort_values("pvals")["names"]
    assert len(called) >= 10
    assert len(called & set(ranked[: len(called)])) >= 0.9 * len(called)
    assert gxjax.differential(data, test="group").genes.equals(result.genes)

    data.var = data.var.join(result.genes.set_index("gene")[["status", "q"]])
    data.write_h5ad("from-scanpy.h5ad")
    cli("export", "from-scanpy.h5ad", "--out", "from-gxjax.h5ad")
    again = sc.read_h5ad("from-gxjax.h5ad")
    np.testing.assert_array_equal(again.X, data.X)
    assert again.obs["group"].tolist() == data.obs["group"].tolist()
    again.write_h5ad("again.h5ad")
