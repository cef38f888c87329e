"""Simulated studies of the papers' sizes or a multiple of them, and the peer for each analysis.

A peer does only the analysis's heaviest step, on a share of the work that it states.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import correlation, maxt, triples
from benchmarks.harness import Peer, installed, once
from benchmarks.peers.cores import CORES, on_processes
from gxjax import simulate


def with_options(study, **options):
    return replace(study, options=study.options | options)


def differential(times):
    return simulate.differential(n_genes=round(7070 * times), group_sizes=(27, 11))


def classify(times):
    """Smooth noise is the slow case: as in the paper, a third of the genes need every shuffle."""
    study = simulate.osteogenesis(n_probes=round(34_130 * times), background="random_walk")
    return with_options(study, most_variable=round(2500 * times))


def strong_sets(times):
    """A multiple of the triples, not of the genes."""
    study = simulate.strong_sets(n_genes=round(597 * times ** (1 / 3)), n_samples=25)
    return with_options(study, exhaustive=True)


def four_classes(times):
    """Like the paper's gliomas, of which each kind is searched against the rest."""
    study = strong_sets(times)
    study.matrix.samples["tissue"] = np.repeat([*"ABCD"], (10, 4, 5, 6))
    return study


def network(times):
    return simulate.osteoblasts(n_genes=round(101 * times), n_quiet=round(400 * times))


def cluster(times, n_samples=111):
    sizes = tuple(round(size * times) for size in (820, 686, 30))
    study = simulate.cluster(cluster_sizes=sizes, n_samples=n_samples)
    return with_options(study, permutations=10_000)


def survival(times):
    study = cluster(1, n_samples=max(round(111 * times), 40))
    signature = study.truth.loc[study.truth["cluster"] == 3, ["gene"]].head(12)
    options = {"signature": signature, "time": "years", "event": "died", "keep": "tissue=tumour"}
    return replace(study, options=options | {"strata": "stage", "clinical": "metastasis"})


def multtest(study):
    y, labels = study.matrix.to_numpy(), study.matrix.samples["group"] == "treated"
    return maxt.multtest(y, labels, 10_000, int(np.clip(2 * 10**8 // y.size, 100, 2500)))


def permutation_product(study):
    n_genes = min(study.options.get("most_variable", 2500), study.matrix.shape[0])
    length = 12 if "treatment" in study.options else study.matrix.shape[1]
    count = min(2 * 10**8 // (n_genes * length), 10_000)
    seconds, _ = correlation.time_peer(*correlation.profiles(n_genes, 109, length), count)
    evidence = f"the shuffles alone, timed on {count:,}"
    return Peer(correlation.PEER, seconds * 10_000 / count, True, evidence)


def triple_loop(study):
    x, labels = study.matrix.to_numpy(), study.matrix.samples["tissue"] == "tumour"
    return triples.numba_peer(x, labels.to_numpy(float), max(len(x) ** 2 * x.size // 10**9, 1))


def forests(study):
    """Tree ensembles like dynGENIE3's, on as many genes and transitions."""
    if not installed("sklearn"):
        return Peer("random forests")
    from benchmarks.peers.scikit_learn import forest_importances

    genes = pd.unique(study.truth[["regulator", "target"]].to_numpy().ravel())
    courses = study.matrix.to_numpy()[study.matrix.genes.index.get_indexer(genes)].T
    on_processes(forest_importances, [(courses[:3, :2], courses[:3, :1])] * 4 * CORES)
    jobs = [(courses[:-1], courses[1:, [core % len(genes)]]) for core in range(CORES)]
    seconds, _ = once(lambda: on_processes(forest_importances, jobs))
    evidence = f"a different estimator, timed on {CORES} targets"
    return Peer("random forests", seconds * len(genes) / CORES, True, evidence)


def mixtures(study):
    if not installed("sklearn"):
        return Peer("scikit-learn")
    from benchmarks.peers.scikit_learn import converged_mixture

    values = np.nan_to_num(study.matrix.to_numpy())
    values -= values.mean(1, keepdims=True)
    axes = np.linalg.eigh(np.cov(values.T))[1][:, -study.options.get("factors", 3) :]
    on_processes(converged_mixture, [(values[:20, :2], 1)] * 4 * CORES)
    jobs = [(values @ axes, size) for size in range(10, 0, -1)]
    seconds, _ = once(lambda: on_processes(converged_mixture, jobs))
    evidence = "five starts for each size alone, timed on one"
    return Peer("scikit-learn", 5 * seconds, True, evidence)


PEERS = {
    "differential": multtest,
    "classify": permutation_product,
    "strong_sets": triple_loop,
    "network": forests,
    "cluster": mixtures,
}
