"""The `cluster` workflow."""

import functools

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Int32, PRNGKeyArray
from numpy.typing import NDArray

from gxjax.analyses.study import Study, prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.matrix import Matrix
from gxjax.data.values import Selected
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.clustering.mixture import Fits, Whitened, fit_many, mixture_of, whiten
from gxjax.numerics.moments import merge_moments
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation.components import factor_scores, principal_axes, summarise_profiles

_MOST_SAMPLES = 20_000
_FEWEST_GENES = 10
_TOLERANCE, _MOST_STEPS = 1e-6, 5000


@analysis("cluster", outputs=("genes", "models"))
def cluster(matrix: Matrix, options: ClusterOptions, engine: Engine) -> Findings:
    n_samples = matrix.shape[1]
    if not 3 <= n_samples <= _MOST_SAMPLES:
        raise InputError(f"Clustering takes 3 to {_MOST_SAMPLES:,} samples, not {n_samples:,}.")
    study = prepare_study(matrix, engine, take_logs=True, gaps_allowed=True)
    status = np.where(
        study.usable & (2 * study.facts.n_missing > n_samples), "mostly_missing", study.status
    )
    rows = study.in_name_order(status == "ok")
    if len(rows) < _FEWEST_GENES:
        raise InputError(
            f"Only {len(rows)} genes can be clustered; {_FEWEST_GENES} are the fewest."
        )
    points, shares = _factor_scores(study, rows, options.factors, engine)

    data = whiten(points)
    n_slots = min(options.max_components, len(rows) // 2)
    sizes, restarts = np.mgrid[1 : n_slots + 1, : options.restarts].reshape(2, -1).astype(np.int32)
    blocks = engine.blocks(
        sizes,
        restarts,
        work_per_row=24 * n_slots * min(len(rows), 512),
        most_rows=64 if engine.on_gpu else 4,
    )
    kernel = functools.partial(_fit_block, n_slots=n_slots)
    fits = engine.map(kernel, blocks, data, jax.random.key(options.seed), label="Fitting mixtures")

    # A converged fit outranks any other, and of equal fits the first wins whatever the rounding.
    every = pd.DataFrame({"components": sizes, "free_energy": fits.free_energy})
    every = every.assign(
        converged=fits.converged, steps=fits.steps, rounded=every["free_energy"].round(6)
    )
    ranked = every.sort_values(["converged", "rounded"], ascending=False, kind="stable")
    winner = int(ranked.index[0])
    models = ranked.drop_duplicates("components").sort_index().drop(columns="rounded")
    models.insert(2, "chosen", models.index == winner)

    predictive = np.asarray(mixture_of(data, fits, winner, sizes[winner]).predictive)
    component = predictive.argmax(1)
    counts = np.bincount(component)
    number = np.argsort(np.argsort(-counts, kind="stable")) + 1
    placed = {"cluster": number[component], "probability": predictive.max(1)}
    factors = {f"factor_{i + 1}": column for i, column in enumerate(points.T)}
    genes = pd.DataFrame(placed | factors, index=rows).reindex(range(len(status)))
    genes = genes.astype({"cluster": "Int64"})
    genes.insert(0, "gene", study.names)
    genes.insert(3, "status", status)

    listed = ", ".join(f"{count:,}" for count in sorted(counts[counts > 0], reverse=True))
    headline = f"{sizes[winner]} components have the largest free energy. Cluster sizes: {listed}."
    notes = [
        "Components describe density, and need not be separate groups.",
        f"{len(shares)} principal components, holding {shares.sum():.0%} of the variance.",
    ]
    if sizes[winner] == n_slots:
        notes.append("That is the largest size tried; raise --max-components to try more.")
    if n_gaps := study.facts.n_missing[rows].sum():
        notes.append(f"{n_gaps:,} values are missing; each gene is placed by the samples it has.")
    if n_unfinished := (~fits.converged).sum():
        notes.append(f"{n_unfinished} of {len(sizes)} fits did not converge and were passed over.")
    return Findings({"genes": genes, "models": models}, [headline], [*notes, *study.notes])


def _factor_scores(
    study: Study, rows: NDArray[np.intp], n_factors: int | None, engine: Engine
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The rows' scores, in their order, and each factor's share of the variance."""
    n_samples = study.matrix.shape[1]
    stored = np.sort(rows)
    values = Selected(study.values, stored, np.arange(n_samples))
    blocks = engine.holding(16 * n_samples**2).blocks(
        values, work_per_row=32 * n_samples, reused=True
    )
    levels = study.survey.sample_sums / study.survey.sample_counts.clip(1)
    weighted = blocks.beside(np.ones(len(rows)))
    summary = engine.fold(
        summarise_profiles, merge_moments, weighted, levels, label="Finding factors"
    )
    axes, shares = principal_axes(summary, n_factors)
    if len(shares) == 0:
        raise InputError("All genes have the same profile, so there is nothing to cluster.")
    scores = engine.map(factor_scores, blocks, levels, axes, label="Scoring genes")
    return np.asarray(scores)[np.searchsorted(stored, rows)], shares


@functools.partial(jax.jit, static_argnames="n_slots")
def _fit_block(
    sizes: Int32[Array, " fits"],
    restarts: Int32[Array, " fits"],
    data: Whitened,
    key: PRNGKeyArray,
    n_slots: int,
) -> Fits:
    keys = jax.vmap(functools.partial(jax.random.fold_in, key))(restarts * n_slots + sizes)
    return fit_many(data, sizes.clip(1), keys, n_slots, _TOLERANCE, _MOST_STEPS)
