import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import gxjax
from gxjax.simulate.scores import adjusted_rand_index

STUDY = gxjax.simulate.cluster(cluster_sizes=(300, 200, 100), n_samples=20)


def test_nki295(cli, public_data):
    path = public_data / "nki295/expression.tsv.gz"
    cli("cluster", path, "--max-components", 4, "--factors", 3)
    genes, models = (
        pd.read_csv(f"gxjax-cluster/{name}.tsv", sep="\t") for name in ("genes", "models")
    )
    values = pd.read_csv(path, sep="\t", index_col=0).to_numpy()
    scores = PCA(3, svd_solver="full").fit_transform(values - values.mean(1, keepdims=True))
    assert_allclose(np.abs(genes.filter(like="factor")), np.abs(scores), atol=1e-6)
    assert models["chosen"].idxmax() == models["free_energy"].idxmax()
    assert genes["cluster"].value_counts().index.is_monotonic_increasing


def test_gaps_do_not_move_genes_between_clusters():
    frame = STUDY.matrix.to_frame() + np.linspace(5, 12, 600)[:, None]
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    gappy.iloc[0, :15] = np.nan
    genes = gxjax.cluster(gappy).genes
    assert genes["status"].iloc[0] == "mostly_missing"
    assert adjusted_rand_score(genes["cluster"][1:], STUDY.truth["cluster"][1:]) > 0.95


def test_noise_is_one_cluster():
    models = gxjax.cluster(np.random.default_rng(0).normal(size=(600, 20)), factors=2).models
    assert list(models.loc[models["chosen"], "components"]) == [1]


def test_adjusted_rand_index_matches_scikit_learn():
    first, noise = np.random.default_rng(0).integers(4, size=(2, 200))
    second = np.where(noise == 0, 0, first)
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))
