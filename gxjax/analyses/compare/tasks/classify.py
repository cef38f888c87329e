"""Which class each unlabelled gene belongs to."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from numpy.typing import NDArray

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
from gxjax.methods.classify.correlation import correlation_pvalues, exact_if_short
from gxjax.methods.classify.vote import NO_CLASS, knn_vote
from gxjax.numerics.xla import wide_jit
from gxjax.options.compare import VoteOptions
from gxjax.preparation.profiles import symmetric_fold, unit_rows


def _score(found: Found, truth: Truth) -> Scores:
    if "classes" not in found:
        return {}
    true, blank = np.array(truth.each), truth.labels == NO_CLASS
    assigned, hidden = blank & (found["classes"] >= 0), blank & (true != NO_CLASS)
    right = (assigned & (found["classes"] == true)).sum(1)
    false_share = (assigned.sum(1) - right) / assigned.sum(1).clip(1)
    return {
        "sensitivity": right / np.where(hidden.any(1), hidden.sum(1), np.nan),
        "false_share": false_share,
        "fp_rate_bias": found.get("fp_rate", np.nan) - false_share,
    }


def _unanswered(found: Found, truth: Truth) -> NDArray[np.float64]:
    """Markers need no class, and with no finds there is no `fp_rate`."""
    return missing_share([found.get("classes", truth.labels)], truth.labels == NO_CLASS)


def _read(analysed: Analysed) -> dict[str, Any]:
    """`fp_rate` is that of all the classes' finds together."""
    genes, markers = analysed.genes, analysed.study.options["markers"]
    codes = analysed.labels[genes.index.get_indexer(markers["gene"])]
    found = genes["class"].map(dict(zip(markers["class"], codes, strict=True)))
    classes = analysed.tables["classes"]
    sought = classes.loc[~classes["control"] & (classes["assigned"] > 0)]
    rate = np.average(sought["fp_rate"], weights=sought["assigned"]) if len(sought) else np.nan
    return {
        "classes": found.where(genes["status"] == "assigned", NO_CLASS).to_numpy(int),
        "fp_rate": rate,
    }


def _published(studies: Replicate, options: VoteOptions) -> Found:
    folds = symmetric_fold(studies.values, 2)
    profiles = unit_rows(folds.reshape(-1, folds.shape[2])).reshape(folds.shape)
    markers = np.nonzero(studies.labels != NO_CLASS)[1].reshape(len(folds), -1)
    n_shuffles = exact_if_short(options.permutations, folds.shape[2])
    sizes = n_shuffles, min(options.neighbours, markers.shape[1])
    p, votes = jax.device_get(_tested(studies._replace(values=profiles), markers, *sizes))
    return {"classes": np.where(p <= np.float32(options.p0), votes, NO_CLASS)}


@wide_jit("n_permutations", "n_neighbours")
def _tested(
    studies: Replicate,
    markers: Int[Array, "studies markers"],
    n_permutations: int,
    n_neighbours: int,
) -> tuple[Array, Array]:
    def one(study: Replicate, markers: Array) -> tuple[Array, Array]:
        genes, key = study.values, jax.random.key(study.seed)
        rough = genes.astype(jnp.float32)
        test = correlation_pvalues(rough, rough[markers], key, n_permutations, count_ties=False)
        return test.p, knn_vote(genes, genes[markers], study.labels[markers], n_neighbours)

    return jax.vmap(one)(studies, markers)


TASK = Task(
    outputs={"classes": 1, "fp_rate": 0},
    metrics=("sensitivity", "false_share", "fp_rate_bias"),
    score=_score,
    unanswered=_unanswered,
    read=_read,
    kernels={"knn_vote": Kernel(_published, VoteOptions, lambda genes, *_: 256 * genes)},
)
