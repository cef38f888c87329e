"""A full-covariance mixture with restarts, every start run for the same number of steps."""

import jax
import numpy as np

from benchmarks.harness import ON_GPU, Peer, fastest, installed, once, time_gxjax
from benchmarks.peers.cores import CORES, on_processes
from benchmarks.peers.r import has_r, run_r
from gxjax.methods import fit_mixture

# mclust maximises the likelihood, so its means differ from the posterior's by the prior's pull.
MCLUST = """
control <- emControl(tol = 0, itmax = steps)
one <- function(start) meVVV(points, unmap(starts[, start]), control = control, warn = FALSE)
fits <- timed(everywhere(seq_len(ncol(starts)), one))
give("steps", sum(sapply(fits, function(fit) abs(attr(fit, "info")[[1]]))))
give("means", fits[[which.max(sapply(fits, function(fit) fit$loglik))]]$parameters$mean)
"""


def compare(quick):
    yield compare_fit(341, 3, 8, 4 if quick else 32, 100)
    if not quick:
        yield compare_fit(1_000_000 if ON_GPU else 100_000, 16, 16, 8, 20)


def compare_fit(n, d, n_components, n_restarts, n_steps):
    random = np.random.default_rng(0)
    # Corners of a cube: groups that are distinct, so that all peers can agree, but that touch.
    corners = (np.arange(n_components)[:, None] >> np.arange(d) % 4) % 2
    centres = corners * (7 if d == 3 else 5) + random.normal(0, 0.3, corners.shape)
    points = (centres[np.arange(n) % n_components] + random.normal(size=(n, d))).astype(np.float32)
    on_device, key = jax.device_put(points), jax.random.key(0)
    comparison, ours = time_gxjax(
        f"Mixture, {n:,} × {d}, {n_components} components, {n_restarts} starts of {n_steps} steps",
        (1000 if n > 1000 else None) if ON_GPU else 20,
        lambda: fit_mixture(
            on_device,
            n_components,
            key,
            n_restarts=n_restarts,
            max_steps=n_steps,
            tolerance=-np.inf,
        ),
    )
    assert ours.steps == n_steps

    def judged(name, seconds, means, allowed):
        worst = np.linalg.norm(ours.means[:, None] - means[None], axis=2).min(1).max()
        return Peer(name, seconds, worst <= allowed, f"best fit's means within {worst:.0e} SD")

    if not installed("sklearn"):
        comparison.peers += [Peer("scikit-learn"), Peer("mclust")]
        return comparison
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import pairwise_distances_argmin

    from benchmarks.peers.scikit_learn import mixture

    # With more cores than starts, extra starts fill them, and the time is scaled down to match.
    n_jobs = max(n_restarts, CORES)
    on_processes(mixture, [(points[:300], 2, 1, seed) for seed in range(4 * CORES)])
    jobs = [(points, n_components, n_steps, seed) for seed in range(n_jobs)]
    seconds, fits = (fastest if n < 1000 else once)(lambda: on_processes(mixture, jobs))
    best = max(fits, key=lambda fit: fit[0])[1]
    comparison.peers.append(judged("scikit-learn", seconds * n_restarts / n_jobs, best, 0.02))

    if not has_r("mclust"):
        comparison.peers.append(Peer("mclust"))
        return comparison
    seeds = [kmeans_plusplus(points, n_components, random_state=seed)[0] for seed in range(n_jobs)]
    starts = np.column_stack([pairwise_distances_argmin(points, chosen) + 1 for chosen in seeds])
    found = run_r("mclust", MCLUST, points=points, starts=starts, steps=n_steps)
    seconds = found["seconds"][0] * n_restarts * n_steps / found["steps"][0]
    allowed = 0.02 + 10 * n_components / n
    comparison.peers.append(judged("mclust", seconds, found["means"].reshape(-1, d), allowed))
    return comparison
