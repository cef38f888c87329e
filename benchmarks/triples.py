"""The whole search of triples, with the lists by error and by improvement both exact."""

import math

import jax
import numpy as np
import pandas as pd

import gxjax
from benchmarks.harness import ON_GPU, Peer, fastest, installed, once, time_gxjax
from gxjax.methods import search_sets

SIGMA, TOP = 0.6, 100


def numba_peer(x, labels, ours):
    from benchmarks.peers.triple_loop import best_triples

    best_triples(x[:20], labels, SIGMA, TOP)  # compile
    seconds, lists = once(lambda: best_triples(x, labels, SIGMA, TOP))
    same = all(map(np.array_equal, lists, (ours.by_error.genes, ours.by_improvement.genes)))
    return Peer(
        "numba parallel loop", seconds, same, "both lists identical" if same else "lists differ"
    )


def torch_peer(x, labels, ours):
    """Errors alone, for a sample of the triples, scaled to the whole search."""
    import torch

    from benchmarks.peers.triple_loop import summaries

    covariance, target, sd, signed, offset = (
        torch.tensor(a).float().cuda() for a in summaries(x, labels)
    )
    sample = np.random.default_rng(0).integers(len(x), size=(2**22, 3))
    sample[:TOP] = ours.by_error.genes
    sets, identity = torch.tensor(sample).cuda(), torch.eye(3).cuda()

    def errors():
        spread = SIGMA * sd[sets].amax(1)
        system = covariance[sets[:, :, None], sets[:, None]] + spread[:, None, None] ** 2 * identity
        w = torch.linalg.solve(system, target[sets])
        margins = ((signed[sets] * w[:, :, None]).sum(1) + offset) / (spread * w.norm(dim=1))[
            :, None
        ]
        return torch.special.ndtr(-margins).mean(1)[:TOP].cpu().numpy()

    seconds, found = fastest(errors)
    worst = np.abs(found - ours.by_error.error).max()
    whole = seconds * math.comb(len(x), 3) / len(sample)
    return Peer(
        "PyTorch batched solve",
        whole,
        worst < 1e-5,
        f"errors within {worst:.0e}; timed on a sample",
    )


def through_engine(x, labels):
    """The analysis without its guards, which adds singles, pairs, leave-one-out and the tree."""
    frame = pd.DataFrame(x).rename(index="g{}".format, columns="s{}".format)
    matrix = gxjax.read(frame, samples=pd.DataFrame({"class": labels}, frame.columns), scale="log2")
    options = {"sigma": SIGMA, "top": TOP, "as_published": True, "permutations": 0, "folds": 0}
    return fastest(lambda: gxjax.strong_sets(matrix, label="class", **options).summary)[0]


def compare(quick):
    n_genes, n_samples = (80, 25) if quick else (7070, 38) if ON_GPU else (597, 25)
    random = np.random.default_rng(0)
    labels = (np.arange(n_samples) < 0.4 * n_samples).astype(float)
    shared = random.normal(0, 0.4, (n_genes, 3)) @ random.normal(size=(3, n_samples))
    x = (
        random.normal(size=(n_genes, n_samples))
        + shared
        + np.outer(random.normal(0, 0.5, n_genes), labels)
    )
    with jax.enable_x64():
        comparison, ours = time_gxjax(
            f"Triple search, {n_genes:,} genes × {n_samples} samples",
            70 if ON_GPU else 50,
            lambda: search_sets(x, labels, SIGMA, 3, TOP),
        )
    comparison.through_engine = None if quick else through_engine(x, labels)
    module, peer = ("torch", torch_peer) if ON_GPU else ("numba", numba_peer)
    comparison.peers.append(peer(x, labels, ours) if installed(module, "numba") else Peer(module))
    yield comparison
