"""The permutation test of a gene's best correlation with a marker, with every permutation."""

import jax
import numpy as np

import gxjax
from benchmarks.harness import ON_GPU, Peer, fastest, installed, time_gxjax
from benchmarks.peers.cores import CORES, on_threads
from gxjax.methods import correlation_pvalues
from gxjax.methods.classification.correlation import TIE
from gxjax.numerics.resampling import random_permutations
from gxjax.simulate.classify import osteogenesis


def unit(rows):
    rows = rows - rows.mean(1, keepdims=True)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def with_numpy(genes, markers, permutations, batch):
    threshold = (genes @ markers.T).max(1) - TIE
    columns = np.ascontiguousarray(genes.T)

    def count(permutations):
        shuffled = np.ascontiguousarray(markers[:, permutations].swapaxes(0, 1))
        products, total = np.empty((batch * len(markers), len(genes)), np.float32), 0
        for start in range(0, len(permutations), batch):
            rows = shuffled[start : start + batch].reshape(-1, genes.shape[1])
            tile = np.matmul(rows, columns, out=products[: len(rows)])
            total += (tile.reshape(-1, len(markers), len(genes)).max(1) >= threshold).sum(0)
        return total

    return sum(on_threads(count, np.array_split(permutations, CORES)))


def with_torch(genes, markers, permutations, batch):
    import torch

    genes, markers, permutations = (torch.tensor(a).cuda() for a in (genes, markers, permutations))
    threshold, total = (genes @ markers.T).amax(1) - TIE, 0
    for part in permutations.long().split(batch):
        products = markers[:, part].transpose(0, 1).reshape(-1, genes.shape[1]) @ genes.T
        total += (products.view(len(part), len(markers), -1).amax(1) >= threshold).sum(0)
    return total.cpu().numpy()


def compare(quick):
    n_genes, n_markers = (34_130, 481) if ON_GPU and not quick else (2391, 109)
    n_permutations = 200 if quick else 10_000
    random, key = np.random.default_rng(0), jax.random.key(0)
    genes, markers = (unit(random.normal(size=(n, 12))) for n in (n_genes, n_markers))
    on_device = jax.device_put((genes, markers))
    comparison, ours = time_gxjax(
        f"Permutation correlation, {n_genes:,} genes × {n_markers} markers × 12, "
        f"{n_permutations:,} permutations",
        15 if ON_GPU else 2,
        lambda: correlation_pvalues(*on_device, key, n_permutations),
    )
    permutations = np.asarray(random_permutations(key, n_permutations, 12))
    name, peer, batches = (
        ("PyTorch", with_torch, (20, 100)) if ON_GPU else ("NumPy", with_numpy, (1, 4, 16))
    )
    if not installed(name.lower().removeprefix("py")):
        comparison.peers.append(Peer(name))
    else:
        runs = [fastest(lambda b=b: peer(genes, markers, permutations, b)) for b in batches]
        seconds, counts = min(runs, key=lambda run: run[0])
        worst = np.abs(counts - ours.count).max()
        comparison.peers.append(
            Peer(f"{name} blocked product", seconds, worst <= 2, f"counts within {worst}")
        )
    yield comparison
    if not ON_GPU:
        yield whole_analysis(comparison.peers[0], n_permutations)


def whole_analysis(shuffling, n_permutations):
    """From intensities to error rates, beside the peer's permutation step alone.

    Smooth noise is the slow case: as in the paper, a third of the genes need every permutation.
    """
    study = osteogenesis(background="random_walk")
    comparison, _ = time_gxjax(
        "Whole classify analysis, 34,130 probes × 36 arrays, decoys included",
        2,
        lambda: gxjax.classify(study.matrix, **study.options, permutations=n_permutations).summary,
    )
    comparison.peers.append(Peer(shuffling.name, shuffling.seconds, evidence="permutations only"))
    return comparison
