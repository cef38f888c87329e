"""How much noisier one tested group is than another, across all genes."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.analyses.differential.moderation import Prior
from gxjax.analyses.differential.pvalues import Vector
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.model import LinearModel
from gxjax.numerics.precision import ratio_or_zero

_MOST_PASSES, _SETTLED, _WIDEST = 10, 0.01, 100.0


@jax.jit
def _standardised_squares(
    y: Float[Array, "genes samples"], model: LinearModel, prior: Prior
) -> Float[Array, "2 samples"]:
    """For each sample, its squared residuals over their genes' variances, and their number."""
    fit = model.fit(y)
    squares = fit.residuals**2
    total = squares.sum(1)
    shares = ratio_or_zero(prior.df + fit.df, prior.df * prior.variance + total)
    counted = (total > 0)[:, None] & ~jnp.isnan(y)
    return jnp.stack([(squares * shares[:, None]).sum(0), counted.sum(0, dtype=y.dtype)])


def group_precisions(
    engine: Engine, blocks: Blocks, model: LinearModel, prior: Prior, groups: NDArray[np.intp]
) -> Vector:
    """Weights for the samples, under which every group's residuals are as large as expected."""
    design, precisions = np.asarray(model.design), np.ones(len(groups))
    for _ in range(_MOST_PASSES):
        weighted = replace(model, precisions=jnp.asarray(precisions))
        sums = engine.fold(
            _standardised_squares, jnp.add, blocks, weighted, prior, label="Weighing"
        )
        squares, counts = np.asarray(sums)
        leverage = np.square(np.linalg.qr(design * np.sqrt(precisions)[:, None])[0]).sum(1)
        expected = np.bincount(groups, counts * (1 - leverage).round(9))
        observed = np.bincount(groups, squares)
        known = (expected > 0) & (observed > 0)
        if not known.any():
            break
        excess = np.ones(len(known))
        excess[known] = observed[known] / expected[known] / (observed.sum() / expected.sum())
        precisions = (precisions / excess[groups]).clip(1 / _WIDEST, _WIDEST)
        if np.abs(np.log(excess)).max() < _SETTLED:
            break
    return precisions
