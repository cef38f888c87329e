"""Which genes regulate which."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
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
from gxjax.analyses.network.larna import PENALTIES, noise_level, penalty_grid
from gxjax.methods.network.lasso import lasso_path
from gxjax.methods.network.working_sets import spread_out
from gxjax.numerics.xla import wide_jit
from gxjax.options.compare import LassoOptions
from gxjax.preparation.regression import Adjustment, standardised, unexplained
from gxjax.preparation.scale import Block
from gxjax.simulate.scores import call_rates, ranking_of


def _score(found: Found, truth: Truth) -> Scores:
    """Over ordered pairs of different genes."""
    n_genes = next(iter(found.values())).shape[1]
    linked, pairs = (
        np.zeros((len(truth.each), n_genes, n_genes), bool),
        ~np.eye(n_genes, dtype=bool),
    )
    for edges, wiring in zip(linked, truth.each, strict=True):
        edges[wiring.nonzero()] = True
    linked, scores = linked[:, pairs], {}
    if "score" in found:
        rankings = list(map(ranking_of, found["score"][:, pairs], linked))
        scores |= {name: [ranking[name] for ranking in rankings] for name in rankings[0]}
    if "chosen" in found:
        chosen = np.nan_to_num(found["chosen"][:, pairs]) != 0
        scores["sensitivity"], scores["false_share"] = call_rates(chosen, linked)
    return scores


def _unanswered(found: Found, _: Truth) -> NDArray[np.float64]:
    n_genes = next(iter(found.values())).shape[1]
    return missing_share(found.values(), ~np.eye(n_genes, dtype=bool))


def _read(analysed: Analysed) -> dict[str, Any]:
    genes, edges = analysed.study.matrix.genes.index, analysed.tables["edges"]
    edges = edges.loc[edges["regulator"].isin(genes)]
    score, chosen = np.zeros((2, len(genes), len(genes)))
    cells = genes.get_indexer(edges["target"]), genes.get_indexer(edges["regulator"])
    score[cells], chosen[cells] = edges["score"], edges["weight"]
    converged = not (analysed.tables["genes"]["status"] == "not_converged").any()
    return {"score": score, "chosen": chosen, "converged": converged}


def _ranked(studies: Replicate, options: LassoOptions) -> Found:
    n_genes = studies.values.shape[1]
    before = np.flatnonzero(np.diff(studies.labels[0]) == 0)
    pose = _as_published if options.as_published else _standardised
    problem = pose(studies.values[..., before], studies.values[..., before + 1])
    score, converged = jax.device_get(_mean_weights(*(part.astype(np.float32) for part in problem)))
    return {"score": score[:, :, :n_genes], "converged": converged}


def _as_published(x: Block, y: Block) -> tuple[Block, ...]:
    """Inputs, targets, each target's unpenalised input, and the penalties."""
    x = np.concatenate([x, np.ones_like(x[:, :1])], axis=1)
    top = 1.001 * np.prod([np.sqrt(np.square(part).mean(2)).max(1) for part in (x, y)], axis=0)
    return x, y, np.zeros_like(y), penalty_grid(top, None)


def _standardised(x: Block, y: Block) -> tuple[Block, ...]:
    n_studies, n_genes, n_steps = shape = x.shape
    centred = Adjustment.of(np.ones((1, n_steps)), np.ones(n_steps)).removed_from
    x = standardised(centred(x.reshape(-1, n_steps))).rows
    y = standardised(unexplained(centred(y.reshape(-1, n_steps)), x)).rows
    penalties = penalty_grid(1.001, noise_level(n_genes, n_steps))
    return *(part.reshape(shape) for part in (x, y, x)), np.tile(penalties, (n_studies, 1))


@wide_jit()
@jax.vmap
def _mean_weights(
    x: Float[Array, "inputs Q"],
    y: Float[Array, "targets Q"],
    own: Float[Array, "targets Q"],
    penalties: Float[Array, " penalties"],
) -> tuple[Float[Array, "targets inputs"], Array]:
    path = lasso_path(x.T, y.T, penalties, unpenalised=own.T)
    indices, sizes = (jnp.hstack(part) for part in (path.indices, jnp.abs(path.values)))
    return spread_out(indices, sizes, len(x)) / len(penalties), path.converged.all()


TASK = Task(
    outputs={"score": 2, "chosen": 2},
    metrics=("average_precision", "auroc", "sensitivity", "false_share"),
    score=_score,
    unanswered=_unanswered,
    read=_read,
    kernels={
        "lasso_path": Kernel(
            _ranked,
            LassoOptions,
            lambda genes, samples, _: PENALTIES * genes * min(genes, samples),
        )
    },
    unscored={"resamples": 0},
)
