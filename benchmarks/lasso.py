"""Lasso paths for every target of a network, each solution to a relative duality gap of 1e-4."""

import jax
import numpy as np
from scipy import sparse

import gxjax
from benchmarks.harness import ON_GPU, Peer, fastest, installed, time_gxjax
from benchmarks.peers.cores import CORES, on_processes
from benchmarks.peers.r import has_r, run_r
from gxjax import simulate
from gxjax.analyses.network.model import Problem
from gxjax.analyses.network.solving import solve
from gxjax.engine import start_engine
from gxjax.methods import lasso_path
from gxjax.preparation.regression import Scaled

GLMNET = """
glmnet.control(fdev = 0, devmax = 1)
one <- function(t) glmnet(x, y[, t], lambda = penalties, standardize = FALSE, intercept = FALSE,
                          thresh = threshold,
                          type.gaussian = if (naive) "naive" else "covariance")$beta
warm <- one(1)
paths <- timed(everywhere(seq_len(ncol(y)), one))
give("last", sapply(paths, function(path) path[, length(penalties)]))
"""


def problem(n_genes):
    """200 standardised transitions, with a few factors that all genes share."""
    values = simulate.network(n_genes=n_genes).matrix.to_numpy()
    random = np.random.default_rng(1)
    values += random.normal(0, 0.15, (n_genes, 5)) @ random.normal(size=(5, values.shape[1]))
    courses = values.reshape(n_genes, 10, 21)
    pair = (part.reshape(n_genes, -1).T for part in (courses[..., :-1], courses[..., 1:]))
    return [(part - part.mean(0)) / part.std(0) for part in pair]


def cost_and_gap(x, y, weights, penalty):
    residual = y - x @ weights.T
    cost = 0.5 * np.square(residual).mean(0) + penalty * np.abs(weights).sum(1)
    dual = residual * np.minimum(1, penalty * len(x) / np.abs(x.T @ residual).max(0))
    return cost, cost - 0.5 * (np.square(y) - np.square(y - dual)).mean(0)


def through_engine(x, y, penalties):
    """As `network` runs it: on every core, to a gap of 1e-5, and back as sparse matrices."""
    posed = Problem(Scaled(x.T, None), Scaled(y.T, None), np.zeros_like(y.T))
    with start_engine("auto", 2 * 10**9) as engine:
        return fastest(lambda: solve(posed, penalties, np.ones(x.shape[1]), engine).gap)[0]


def compare(quick):
    n_genes = 60 if quick else 5000 if ON_GPU else 1000
    x, y = problem(n_genes)
    yield compare_path(x, y, 0.15, 50 if ON_GPU else 2)
    if not quick:
        yield compare_path(x, y[:, : n_genes // 4], 0.02, None)
        yield compare_forests()


def compare_forests():
    """The whole default analysis, with its shuffles and resamples, beside tree ensembles."""
    study = simulate.network(model="kinetic", hubs=True)
    comparison, _ = time_gxjax(
        "A network of 100 genes from 200 transitions",
        100,
        lambda: len(gxjax.network(study.matrix, **study.options).edges),
    )
    if not installed("sklearn"):
        comparison.peers.append(Peer("random forests"))
        return comparison
    from benchmarks.peers.scikit_learn import forest_importances

    courses = study.matrix.to_numpy().reshape(100, 10, 21)
    x, y = (part.reshape(100, -1).T for part in (courses[..., :-1], courses[..., 1:]))
    jobs = [(x, y[:, [i, i + CORES]]) for i in range(min(CORES, 50))]
    seconds, _ = fastest(lambda: on_processes(forest_importances, jobs), budget=0)
    evidence = f"{2 * len(jobs)} targets; a different estimator"
    comparison.peers.append(Peer("random forests", seconds * 50 / len(jobs), True, evidence))
    return comparison


def compare_path(x, y, lowest, target):
    penalties = np.geomspace(0.9, lowest, 30)
    single = [a.astype(np.float32) for a in (x, y, penalties)]
    on_device = jax.device_put(single)
    comparison, path = time_gxjax(
        f"Lasso paths, {y.shape[1]:,} targets × {x.shape[1]:,} inputs × 200, "
        f"30 penalties down to {lowest}",
        target,
        lambda: lasso_path(*on_device),
    )
    assert path.converged.all()
    comparison.through_engine = through_engine(x, y, penalties)
    our_cost = cost_and_gap(x, y, np.asarray(path.weights_at(-1)), lowest)[0]

    def judged(name, seconds, weights):
        """Slow peers get the first targets only, and their time is scaled up."""
        cost, gap = cost_and_gap(x, y[:, : len(weights)], weights, lowest)
        worst = np.abs(cost - our_cost[: len(weights)]).max()
        evidence = f"objectives within {worst:.0e}, gap {gap.max():.0e}, {len(weights):,} targets"
        return Peer(name, seconds * y.shape[1] / len(weights), worst <= 1e-4, evidence)

    for name, module, solver, share in (
        ("scikit-learn", "sklearn", "plain", 1),
        ("scikit-learn, Gram matrix", "sklearn", "gram", 1),
        ("celer", "celer", "celer", 4),
    ):
        if not installed(module, "sklearn"):
            comparison.peers.append(Peer(name))
            continue
        from benchmarks.peers.scikit_learn import lasso_paths

        parts = np.array_split(single[1][:, : y.shape[1] // share], CORES, axis=1)
        jobs = [(single[0], part, single[2], solver) for part in parts if part.size]
        seconds, last = fastest(lambda jobs=jobs: on_processes(lasso_paths, jobs), budget=0)
        comparison.peers.append(judged(name, seconds, sparse.vstack(last).toarray()))

    if not has_r("glmnet"):
        comparison.peers.append(Peer("glmnet"))
        return comparison
    # glmnet does not stop on the gap. It counts at its loosest threshold that gives the same
    # objectives, although its gap is then larger than the others'. It is also shown at our gap.
    for naive, equal_gap in ((1, False), (0, False), (1, True)):
        for threshold in 10.0 ** -np.arange(9 if equal_gap else 5, 13):
            found = run_r(
                "glmnet", GLMNET, x=x, y=y, penalties=penalties, threshold=threshold, naive=naive
            )
            name = f"glmnet, {'naive' if naive else 'covariance'} {threshold:g}"
            weights = found["last"].reshape(y.shape[1], -1)
            peer = judged(name, found["seconds"][0], weights)
            if peer.agrees and not (
                equal_gap and cost_and_gap(x, y, weights, lowest)[1].max() > 1e-4
            ):
                break
        comparison.peers.append(peer)
    return comparison
