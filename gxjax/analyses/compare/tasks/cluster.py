"""Which genes belong together."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from gxjax.analyses.compare.task import (
    Analysed,
    Found,
    Kernel,
    Replicate,
    Scores,
    Task,
    Truth,
    missing_share,
)
from gxjax.methods.cluster.mixture import fit_mixture
from gxjax.numerics.order_statistics import row_medians
from gxjax.numerics.xla import wide_jit
from gxjax.options.compare import MixtureOptions
from gxjax.preparation.scale import Block
from gxjax.simulate.scores import adjusted_rand_index


def _score(found: Found, truth: Truth) -> Scores:
    """A gene of a negative cluster was not placed, and all such count as one group."""
    labels = np.nan_to_num(found["cluster"], nan=-1).clip(-1)
    return {
        "adjusted_rand_index": list(map(adjusted_rand_index, labels, truth.each)),
        "clusters": [len(np.unique(each[each >= 0])) for each in labels],
    }


def _read(analysed: Analysed) -> dict[str, Any]:
    models = analysed.tables["models"]
    return {
        "cluster": analysed.genes["cluster"].fillna(0).to_numpy(int) - 1,
        "converged": models.loc[models["chosen"], "converged"].all(),
    }


def _of_given_size(studies: Replicate, options: MixtureOptions) -> Found:
    points = _factor_scores(studies.values, options.factors).astype(np.float32)
    sizes = options.components, options.restarts
    return jax.device_get(_fitted(points, studies.seed, options.max_steps, *sizes))


def _factor_scores(values: Block, n_factors: int) -> Block:
    """Studies × genes × factors. A gap is its gene's mean."""
    n_studies, n_genes, _ = values.shape
    medians = row_medians(values.mT.reshape(-1, n_genes)).reshape(n_studies, 1, -1)
    present = ~np.isnan(values)
    profiles = np.where(present, values - medians, 0)
    profiles -= present * (profiles.sum(2) / present.sum(2).clip(1))[..., None]
    profiles -= profiles.mean(1, keepdims=True)
    return profiles @ np.linalg.eigh(profiles.mT @ profiles).eigenvectors[..., -n_factors:]


@wide_jit("n_components", "n_restarts")
def _fitted(
    points: Array, seeds: Array, max_steps: int, n_components: int, n_restarts: int
) -> dict[str, Array]:
    def one(points: Array, seed: Array) -> dict[str, Array]:
        key = jax.random.key(seed)
        fit = fit_mixture(points, n_components, key, n_restarts=n_restarts, max_steps=max_steps)
        return {"cluster": fit.predictive.argmax(1), "converged": fit.converged}

    return jax.vmap(one)(points, seeds)


TASK = Task(
    outputs={"cluster": 1},
    metrics=("adjusted_rand_index", "clusters"),
    score=_score,
    unanswered=lambda found, _: missing_share(found.values()),
    read=_read,
    kernels={
        "fit_mixture": Kernel(
            _of_given_size,
            MixtureOptions,
            lambda genes, samples, options: (
                genes * max(samples, options.components * options.restarts)
            ),
        )
    },
    unscored={"clinical": (), "resamples": 0},
)
