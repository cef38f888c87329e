"""1,000 replicates of a small study through `compare`, beside a loop over a peer on every core.

Both sides draw the studies, run the method and score it. A slow peer gets the first few
replicates, and its time is scaled up.
"""

import functools
import time

import numpy as np

import gxjax
from benchmarks.harness import Peer, installed, once, time_gxjax
from benchmarks.peers.cores import CORES, on_processes

GAUSSIANS = {"n_genes": 3, "n_samples": 30, "cancelled": 0}


def compare(quick):
    if not installed("sklearn"):
        return
    from benchmarks.peers import replicate_loops as loops

    race = functools.partial(_race, 32 if quick else 1000)
    yield race(
        "spread error and leave-one-out error, 3 × 30",
        20,
        ("strong-sets", GAUSSIANS, "loo_bias", 1e-9),
        {"use": "spread_error", "as_published": True, "leave_one_out": True},
        {"SciPy": (loops.scipy_spread, 1000), "scikit-learn": (loops.ridge_spread, 64)},
    )
    if quick:
        return
    yield default_differential(10_000)
    alone = {
        name: (functools.partial(peer, leave_one_out=False), 1000)
        for name, peer in (("SciPy", loops.scipy_spread), ("scikit-learn", loops.ridge_spread))
    }
    yield race(
        "spread error alone, 3 × 30",
        20,
        ("strong-sets", GAUSSIANS, "bias", 1e-9),
        {"use": "spread_error", "as_published": True},
        alone,
    )
    clusters = {"cluster_sizes": (160, 160, 21), "n_samples": 20, "missing": 0}
    yield race(
        "mixture, 341 × 20, 3 components, 5 starts",
        20,
        ("cluster", clusters, "adjusted_rand_index", 0.02),
        "fit_mixture",
        {"scikit-learn": (loops.mixture, 64)},
    )
    yield race(
        "robust Z with its factors, 1,000 × 12",
        1,
        ("differential", {"n_genes": 1000, "group_sizes": (6, 6)}, "power", 1e-9),
        "robust_z",
        {"SciPy": (loops.robust_z, 1000)},
    )
    classes = {"n_genes": 300, "n_classes": 2, "class_size": 30, "n_markers": 15}
    yield race(
        "correlation filter and vote, 300 × 12, 1,000 shuffles",
        1,
        ("classify", classes, "sensitivity", 0.02),
        {"use": "knn_vote", "permutations": 1000, "p0": 0.01},
        {"NumPy and scikit-learn": (loops.knn_vote, 256)},
    )
    yield race(
        "lasso paths, 20 genes, 40 transitions",
        1,
        ("network", {"n_genes": 20, "n_series": 4, "n_times": 11}, "average_precision", 0.002),
        "lasso_path",
        {"scikit-learn": (loops.lasso_ranking, 128)},
    )


def default_differential(n_replicates):
    """The default test has no peer. Its target is 5.5 ms of CPU time for each replicate."""
    config = {"simulator": "differential", "study": {"n_genes": 200, "group_sizes": (6, 6)}}
    config["methods"], cpu_ms = {"differential": {"permutations": 200}}, []

    def run():
        start = time.process_time()
        gxjax.compare(config, replicates=n_replicates)
        cpu_ms.append(1000 * (time.process_time() - start) / n_replicates)

    job = f"{n_replicates:,} replicates: default differential test, 200 × 12, 200 permutations"
    comparison, _ = time_gxjax(job, None, run)
    comparison.figures |= {"CPU ms each": min(cpu_ms), "with compiling": cpu_ms[0]}
    return comparison


def _race(n_replicates, job, target, problem, method, peers):
    from benchmarks.peers.replicate_loops import loop

    simulator, study, metric, allowed = problem
    config = {"simulator": simulator, "study": study, "methods": {"gxjax": method}}
    comparison, ours = time_gxjax(
        f"{n_replicates:,} replicates: {job}",
        target,
        lambda: gxjax.compare(config, replicates=n_replicates).replicates.to_dict("series"),
    )
    assert (ours["status"] == "ok").all()
    for name, (peer, count) in peers.items():
        seeds = np.array(ours["seed"][: max(count, 8 * CORES)])
        shares = [part.tolist() for part in np.array_split(seeds, min(4 * CORES, len(seeds)))]
        jobs = [(peer, simulator, study, metric, part) for part in shares]
        on_processes(loop, [(*each[:-1], each[-1][:1]) for each in jobs])
        seconds, scores = once(functools.partial(on_processes, loop, jobs))
        gap = np.abs(np.concatenate(scores) - ours[metric][: len(seeds)]).mean()
        evidence = f"{metric} differs by {gap:.0e} on average, over {len(seeds):,} replicates"
        comparison.peers.append(
            Peer(name, seconds * n_replicates / len(seeds), gap <= allowed, evidence)
        )
    return comparison
