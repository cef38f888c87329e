"""Step-down maxT on the robust Z.

The groups are equal in size, which makes Z a multiple of multtest's Welch t, so the two must agree.
"""

import jax
import numpy as np

from benchmarks.harness import ON_GPU, Peer, fastest, time_gxjax
from benchmarks.peers.cores import CORES, on_threads
from benchmarks.peers.r import has_r, run_r
from gxjax.methods import max_t
from gxjax.numerics.resampling import random_relabellings

MULTTEST = """
one <- function(core) mt.maxT(y, labels, test = "t", B = count)
result <- timed(everywhere(seq_len(cores), one))[[1]]
give("p", result$adjp[order(result$index)])
"""


def with_numpy(y, labels, relabellings, batch):
    y = y - y.mean(1, keepdims=True)
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    n1, n0 = float(labels.sum()), float((1 - labels).sum())

    def scores(labels, values, squares):
        sums, z = labels @ values, labels @ squares
        z *= n1**-2 - n0**-2
        z += n0**-2
        sums *= sums
        z -= sums * (n1**-3 + n0**-3)
        return np.divide(sums, z, out=z)

    observed = scores(labels[None], y.T, y.T**2)[0]
    order = np.argsort(observed)
    values, threshold = np.ascontiguousarray(y[order].T), observed[order] * np.float32(1 - 2.5e-5)
    squares = values**2

    def count(relabellings):
        total = np.zeros(len(y), np.int32)
        for start in range(0, len(relabellings), batch):
            z = scores(relabellings[start : start + batch], values, squares)
            total += (np.maximum.accumulate(z, axis=1, out=z) >= threshold).sum(0, dtype=np.int32)
        return total

    counts, p = sum(on_threads(count, np.array_split(relabellings, CORES))), np.empty(len(y))
    p[order] = (np.maximum.accumulate(counts[::-1])[::-1] + 1) / (len(relabellings) + 1)
    return p


def compare(quick):
    n_genes, n_permutations = (500, 1000) if quick else (7070, 200_000 if ON_GPU else 20_000)
    random, key = np.random.default_rng(0), jax.random.key(0)
    labels = (np.arange(38) < 19).astype(np.float32)
    effects = random.normal(0, 0.9, n_genes) * (random.random(n_genes) < 0.3)
    y = (random.normal(size=(n_genes, 38)) + np.outer(effects, labels)).astype(np.float32)
    on_device = jax.device_put((y, labels))
    comparison, ours = time_gxjax(
        f"Step-down maxT, {n_genes:,} genes × 38 samples, {n_permutations:,} permutations",
        None if ON_GPU else 2,
        lambda: max_t(*on_device, key, n_permutations),
    )
    relabellings = np.asarray(random_relabellings(key, n_permutations, labels > 0), np.float32)
    runs = [
        fastest(lambda b=b: with_numpy(y, labels, relabellings, b), budget=1) for b in (8, 32, 128)
    ]
    seconds, p = min(runs, key=lambda run: run[0])
    worst = np.abs(p - ours.p_fwer).max() * (n_permutations + 1)
    comparison.peers.append(
        Peer(
            "NumPy product",
            seconds,
            worst < 2.5 + n_permutations / 1e4,
            f"counts within {worst:.0f}",
        )
    )

    if not has_r("multtest"):
        comparison.peers.append(Peer("multtest"))
    else:
        count = min(n_permutations // CORES, 5000)
        found = run_r("multtest", MULTTEST, y=y, labels=labels, count=count)
        seconds = found["seconds"][0] * n_permutations / (count * CORES)
        worst = np.abs(found["p"] - ours.p_fwer).max()
        evidence = f"p within {worst:.3f}, on {count:,} other permutations a core"
        comparison.peers.append(Peer("multtest", seconds, worst < 2.5 / count**0.5, evidence))
    yield comparison
