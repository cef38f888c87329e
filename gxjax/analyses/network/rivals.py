"""How each of the paper's rivals is run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.job import Job
from gxjax.analyses.network.paths import NetworkPath
from gxjax.analyses.network.profiles import Profiles
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.network.rivals.backward import backward_search
from gxjax.methods.network.rivals.bayesian import bayesian_network, discretise
from gxjax.methods.network.rivals.chance import random_network
from gxjax.methods.network.rivals.forward import forward_search
from gxjax.methods.network.rivals.lagged import lagged_correlation
from gxjax.methods.network.rivals.metric import correlation_tree
from gxjax.methods.network.rivals.sparse_qr import sparse_qr
from gxjax.options.network import NetworkOptions

_LISTED_PER_TARGET = 100
_SLAP_PENALTY = 0.003
# Targets × regulators: roughly an hour on two cores, or what a dense genes × genes array allows.
_MOST_PAIRS = {
    "backward": 1_500**2,
    "ddbn": 2_000**2,
    "sga": 2_000**2,
    "slap": 2_000**2,
    "cmc": 10_000**2,
    "coexpression": 10_000**2,
}


def fit_rival(
    profiles: Profiles, regulators: NDArray[np.intp], options: NetworkOptions, engine: Engine
) -> NetworkPath:
    all_pairs = options.method in ("cmc", "coexpression")
    n_pairs = profiles.n_genes * (profiles.n_genes if all_pairs else len(regulators))
    if n_pairs > (most := _MOST_PAIRS.get(options.method, n_pairs)):
        raise InputError(
            f"--method {options.method} takes up to {most:,} pairs of genes, not {n_pairs:,}. "
            f"Narrow the genes with --housekeeping{'' if all_pairs else ' or --regulators'}, "
            "or use the lasso."
        )
    return _RIVALS[options.method](Job(profiles, regulators, options, engine))


def _sqr(job: Job) -> NetworkPath:
    x, y, _ = job.model.problem
    (weights,) = job.run(
        lambda y, x: [sparse_qr(x, y.T)], y.rows, shared=x.rows.T, work=24 * len(x.rows), rows=256
    )
    slopes = job.model.slopes(weights)
    return replace(job.by_score(job.model.in_own_units(slopes), abs(slopes)), model=job.model)


def _search(job: Job) -> NetworkPath:
    x, y, _ = job.model.problem
    n_inputs, n_steps = x.rows.shape
    search, work = forward_search, 160 * (job.most + 2) * (n_inputs + n_steps)
    if job.options.method == "backward":
        search, work = backward_search, 24 * n_inputs**2
    (weights,) = job.run(
        lambda y, x: [search(x, y.T, job.most)], y.rows, shared=x.rows.T, work=work, rows=8
    )
    return job.by_size(weights, linear=True)


def _sigmoid(job: Job) -> NetworkPath:
    from gxjax.methods.network.rivals.sigmoid import sigmoid_network  # optax is slow to import

    options, (x, y, _) = job.options, job.model.problem
    penalty = (options.penalty or _SLAP_PENALTY) if options.method == "slap" else 0.0

    def kernel(y: Any, keys: Any, x: Any) -> list[Any]:
        keys = jax.random.wrap_key_data(keys)
        return [sigmoid_network(x, y.T, keys, penalty, job.most, options.restarts)]

    work = 8 * options.restarts * sum(x.rows.shape)
    y, x = y.rows.astype(np.float32), x.rows.T.astype(np.float32)
    (weights,) = job.run(kernel, y, job.keys, shared=x, work=work, rows=4)
    return job.by_size(weights, linear=False)


def _ddbn(job: Job) -> NetworkPath:
    profiles, restarts = job.profiles, job.options.restarts
    levels, before = np.asarray(discretise(profiles.sources()[:-1])), profiles.transitions.before
    job = replace(job, regulators=np.r_[job.regulators, profiles.n_genes : len(levels)])

    def kernel(y: Any, keys: Any, x: Any) -> list[Any]:
        return [bayesian_network(x, y.T, jax.random.wrap_key_data(keys), restarts)]

    x, y = levels[np.ix_(job.regulators, before)].T, levels[: profiles.n_genes, before + 1]
    (weights,) = job.run(kernel, y, job.keys, shared=x, work=256 * restarts * x.shape[1], rows=4)
    return job.by_score(job.placed(weights), abs(job.placed(weights)))


def _stlc(job: Job) -> NetworkPath:
    genes = job.profiles.sources()[: job.profiles.n_genes]

    def kernel(targets: Any, shared: Any) -> list[Any]:
        best = jax.device_get(lagged_correlation(shared[0], targets, shared[1], 1, job.last_lag))
        leading = _leading(best.z)
        return [best.r * leading, best.z * leading]

    shared = (genes[job.regulators], job.profiles.transitions.series)
    r, z = job.run(kernel, genes, shared=shared, work=80 * len(job.regulators), rows=256)
    return job.by_score(job.placed(r), job.placed(z))


def _random(job: Job) -> NetworkPath:
    def kernel(keys: Any, _: None) -> list[Any]:
        weights = np.asarray(random_network(jax.random.wrap_key_data(keys), len(job.regulators)))
        return [weights * _leading(np.abs(weights))]

    (weights,) = job.run(kernel, job.keys, shared=None, work=32 * len(job.regulators), rows=256)
    return job.by_score(job.placed(weights), abs(job.placed(weights)))


def _leading(merit: NDArray[Any]) -> NDArray[np.bool_]:
    place = max(merit.shape[1] - _LISTED_PER_TARGET, 0)
    return merit >= np.partition(merit, place, axis=1)[:, place, None]


def _cmc(job: Job) -> NetworkPath:
    n_genes = job.profiles.n_genes
    job.engine.holding(64 * n_genes**2)
    genes, series = job.profiles.sources()[:n_genes], job.profiles.transitions.series
    tree = jax.device_get(correlation_tree(genes, series, job.last_lag))
    link = np.r_[np.arange(n_genes - 1), np.flatnonzero(tree.lag == 0)]
    ends = np.stack([tree.target, tree.regulator])
    ends = np.hstack([ends, ends[::-1, tree.lag == 0]])
    return _from_links(job, ends, tree.r[link], 1 / (1 + tree.distance[link]))


def _coexpression(job: Job) -> NetworkPath:
    from scipy.spatial.distance import pdist

    from gxjax.methods.network.rivals.coexpression import closeness

    options, n_genes = job.options, job.profiles.n_genes
    job.engine.holding(24 * n_genes**2)
    genes = job.profiles.sources()[:n_genes]
    if options.linkage in ("centroid", "median", "ward") and options.distance != "euclidean":
        raise InputError(f"--linkage {options.linkage} needs --distance euclidean.")
    try:
        close = closeness(pdist(genes, cast(Any, options.distance)), options.linkage)
    except ValueError as error:
        raise InputError(f"--distance {options.distance!r} cannot be used here: {error}") from None
    # Keep the finest cuts, whole, up to the number of pairs that the other rivals list.
    place = len(close) - _LISTED_PER_TARGET * n_genes // 2 - 1
    pair = np.flatnonzero(close > (np.partition(close, place)[place] if place >= 0 else 0))
    row_start = np.arange(n_genes) * (2 * n_genes - np.arange(n_genes) - 1) // 2
    first = np.searchsorted(row_start, pair, side="right") - 1
    ends = np.stack([first, pair - row_start[first] + first + 1])
    return _from_links(
        job, np.hstack([ends, ends[::-1]]), np.ones(2 * len(pair)), np.tile(close[pair], 2)
    )


def _from_links(job: Job, ends: NDArray[np.intp], weight: Any, score: Any) -> NetworkPath:
    """`ends` holds the targets, then the regulators."""
    shape = (job.profiles.n_genes,) * 2
    weight, score = (
        job.placed(sparse.csr_array((values, tuple(ends)), shape)[:, job.regulators])
        for values in (weight, score)
    )
    return job.by_score(weight, score)


_RIVALS: dict[str, Callable[[Job], NetworkPath]] = {
    "sqr": _sqr,
    "backward": _search,
    "forward": _search,
    "ddbn": _ddbn,
    "sga": _sigmoid,
    "slap": _sigmoid,
    "stlc": _stlc,
    "cmc": _cmc,
    "coexpression": _coexpression,
    "random": _random,
}
