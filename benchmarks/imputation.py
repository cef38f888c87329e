"""Filling gaps from the 15 nearest genes, from an array in memory to the filled array."""

import numpy as np

from benchmarks.harness import ON_GPU, Peer, fastest, installed, time_gxjax
from benchmarks.peers.r import has_r, run_r
from gxjax.analyses.imputation import impute
from gxjax.engine import start_engine

NEIGHBOURS = 15
# By default impute.knn looks for neighbours only within a k-means cluster of at most 1,500 genes.
# With `most` at the number of genes it looks everywhere, as gxjax does.
IMPUTE_KNN = """
fill <- function() filled <<- impute.knn(x, k = k, maxp = most)$data
seconds <- replicate(3, system.time(fill())[["elapsed"]])
give("seconds", min(seconds))
give("filled", t(filled))
"""


def compare(quick):
    n_genes, n_samples = (1000, 40) if quick else (5000, 100)
    random = np.random.default_rng(0)
    truth = 0.3 * random.normal(size=(n_genes, 10)) @ random.normal(size=(10, n_samples))
    truth += random.normal(0, 0.5, truth.shape)
    gaps = random.random(truth.shape) < 0.05
    x = np.where(gaps, np.nan, truth)
    with start_engine("auto", 2 * 10**9) as engine:
        comparison, ours = time_gxjax(
            f"kNN imputation, {n_genes:,} × {n_samples}, 5% missing",
            None if quick else 50 if ON_GPU else 5,
            lambda: impute(x, NEIGHBOURS, engine)[:],
        )

    def error(filled):
        return np.sqrt(np.mean((filled - truth)[gaps] ** 2))

    if installed("sklearn"):
        from sklearn.impute import KNNImputer

        seconds, theirs = fastest(lambda: KNNImputer(n_neighbors=NEIGHBOURS).fit_transform(x))
        worst = np.abs(theirs - ours).max()
        evidence = f"every estimate within {worst:.0e}"
        comparison.peers.append(Peer("scikit-learn", seconds, worst < 1e-12, evidence))
    else:
        comparison.peers.append(Peer("scikit-learn"))

    for name, most in {"impute.knn, exhaustive": n_genes, "impute.knn, approximate": 1500}.items():
        if not has_r("impute"):
            comparison.peers.append(Peer(name))
            continue
        found = run_r("impute", IMPUTE_KNN, x=x, k=NEIGHBOURS, most=most)
        theirs = error(found["filled"].reshape(x.shape))
        evidence = f"it has one thread; its error is {theirs:.3f}, and ours {error(ours):.3f}"
        agrees = error(ours) <= 1.01 * theirs
        comparison.peers.append(Peer(name, found["seconds"][0], agrees, evidence))
    yield comparison
