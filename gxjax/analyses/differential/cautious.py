"""The parametric half of the default inference, which allows for unequal variances and floors."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from gxjax.analyses.differential.fitting import Fit, fit_model
from gxjax.analyses.differential.group_variances import group_precisions
from gxjax.analyses.differential.moderation import Prior
from gxjax.analyses.differential.parametric import Inference, moderated_test, with_holm
from gxjax.analyses.differential.pvalues import holm
from gxjax.data.design import Design
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.model import LinearModel
from gxjax.methods.differential.two_groups import moderated_welch
from gxjax.numerics.precision import matmul

_MOST_PRIOR_DF = 100.0
# With fewer in a group, a variance that is small by chance misleads Welch's test in the far tail.
_ENOUGH_FOR_WELCH = 10


def capped(prior: Prior) -> Prior:
    return Prior(np.float64(min(prior.df, _MOST_PRIOR_DF)), np.float64(prior.variance))


@jax.jit
def _within_groups(
    y: Float[Array, "genes samples"],
    model: LinearModel,
    members: Float[Array, "samples groups"],
    floor: Float[Array, ""],
) -> Float[Array, "genes 4 groups"]:
    """Each group's sum of squares, total weight, number of values, and number at the floor."""
    weights = model.weights(y)
    weights = jnp.ones_like(y) if weights is None else weights
    parts = model.fit(y).residuals ** 2, weights, weights > 0, y == floor
    return jnp.stack([matmul(part.astype(y.dtype), members) for part in parts], axis=1)


def cautious_test(
    engine: Engine, blocks: Blocks, model: LinearModel, design: Design, fit: Fit, floor: float
) -> Inference:
    """Weights allow for a group that is noisier in all genes, and Welch's test for one gene's."""
    members = np.eye(design.groups.max() + 1)[design.groups]
    sums = engine.map(_within_groups, blocks, model, members, floor, label="Testing")
    ss, weight, count, floored = np.asarray(sums).transpose(1, 2, 0)
    # Values that tie because they were raised to the floor say nothing about the variance.
    tied = (floored - 1).clip(0)
    precisions, weighted = np.ones(len(members)), fit
    if design.groups.any():
        precisions = group_precisions(engine, blocks, model, capped(fit.prior()), design.groups)
        weighted = fit_model(engine, blocks, replace(model, precisions=jnp.asarray(precisions)))
    prior, df = capped(weighted.prior()), (fit.df - tied.sum(0)).clip(1)
    pooled = moderated_test(
        weighted._replace(variance=weighted.variance * fit.df / df, df=df), prior
    )
    if not design.is_two_groups:
        return pooled

    variances = prior.variance / precisions[members.argmax(0)]
    # A lone gene has no prior to lend degrees of freedom to a group with none of its own.
    own_df = (count - 1 - tied).clip(1 if len(fit.df) == 1 else 0)
    variance, df = moderated_welch(ss, weight, own_df, prior.df, variances)
    # A contrast may have scaled the difference of means.
    se = np.sqrt(variance)[:, None] / np.ptp(design.matrix[:, -1])
    alone = own_df.min(0) + 1 >= _ENOUGH_FOR_WELCH
    name = "moderated Welch test" + " (alone in groups of ten)" * bool(alone.any())
    welch = with_holm(name, (fit.effect / se)[:, 0] ** 2, df, fit.effect, se)
    return _more_cautious(welch, pooled, unless=alone)


def _more_cautious(
    first: Inference, second: Inference, unless: Bool[np.ndarray, " genes"]
) -> Inference:
    """For each gene, the whole of the test with the larger p-value, or else the first."""
    keeps = unless | (first.log_p >= second.log_p)
    effect, se, f, df, log_p = (
        np.where(keeps, one.T, other.T).T
        for one, other in zip(first[1:-1], second[1:-1], strict=True)
    )
    return Inference(first.name, effect, se, f, df, log_p, holm(np.exp(log_p)))
