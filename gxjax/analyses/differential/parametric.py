"""The tests whose p-values come from a distribution: Z, moderated t and F, and moderated Welch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import NDArray
from scipy import special

from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.moderation import Prior
from gxjax.analyses.differential.pvalues import (
    Vector,
    holm,
    log_p_chi_squared,
    log_p_f,
    stepwise_bonferroni,
)
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.model import LinearModel
from gxjax.methods.differential.two_groups import moderated_welch
from gxjax.numerics.precision import matmul

_QUANTILE = 0.975


class Inference(NamedTuple):
    """`f` is the test's statistic as an F or a squared t. `margin` is half of a 95% interval."""

    name: str
    f: Vector
    log_p: Vector
    p_fwer: Vector
    margin: NDArray[np.float64]


@jax.jit
def _wald(y: Float[Array, "genes samples"], model: LinearModel) -> Float[Array, " genes"]:
    return model.fit(y).wald()


def asymptotic_test(engine: Engine, blocks: Blocks, model: LinearModel, fit: Fit) -> Inference:
    n_tested = model.n_tested
    if n_tested == 1:
        kind, chi_squared = "Z", fit.z[:, 0] ** 2
    else:
        kind, chi_squared = "Wald", np.asarray(engine.map(_wald, blocks, model, label="Testing"))
    log_p = log_p_chi_squared(chi_squared, n_tested)
    name = f"asymptotic {kind} test, which calls too many genes in small groups"
    margin = special.ndtri(_QUANTILE) * fit.se
    return Inference(
        name, chi_squared / n_tested, log_p, stepwise_bonferroni(np.exp(log_p)), margin
    )


def moderated_test(fit: Fit, prior: Prior) -> Inference:
    n_tested, f = fit.effect.shape[1], fit.moderated_f(prior)
    df = np.minimum(fit.df + prior.df, fit.df.sum())
    se = np.sqrt(fit.unscaled * prior.shrink(fit.variance, fit.df)[:, None])
    return _with_holm(f"moderated {'t' if n_tested == 1 else 'F'} test", f, df, se)


@jax.jit
def _within_groups(
    y: Float[Array, "genes samples"], model: LinearModel, second: Bool[Array, " samples"]
) -> tuple[Float[Array, "genes 2"], ...]:
    """Each group's sum of squares, total weight and number of values."""
    groups = jnp.stack([~second, second], axis=1).astype(y.dtype)
    weights = model.weights(y)
    weights = jnp.ones_like(y) if weights is None else weights
    parts = model.fit(y).residuals ** 2, weights, (weights > 0).astype(y.dtype)
    return tuple(matmul(part, groups) for part in parts)


def welch_test(
    engine: Engine,
    blocks: Blocks,
    model: LinearModel,
    fit: Fit,
    prior: Prior,
    second: NDArray[np.bool_],
) -> Inference:
    """Each group's prior follows that group's variance in all genes."""
    sums = engine.map(_within_groups, blocks, model, second, label="Testing")
    ss, weight, count = (np.asarray(part).T for part in sums)
    df = count - 1
    typical = prior.df * prior.variance + fit.explained + ss.sum(0)
    relative = (ss / typical).sum(1) / df.sum(1).clip(1)
    overall = np.average(relative, weights=df.sum(1))
    relative = relative / overall if overall > 0 else np.ones(2)
    variance, df = moderated_welch(ss, weight, df, prior.df, prior.variance * relative.clip(1e-8))
    # A contrast may have scaled the difference of means.
    se = np.sqrt(variance)[:, None] / np.ptp(np.asarray(model.design)[:, -1])
    return _with_holm("moderated Welch test", (fit.effect / se)[:, 0] ** 2, df, se)


def _with_holm(name: str, f: Vector, df: Vector, se: NDArray[np.float64]) -> Inference:
    log_p = log_p_f(f, se.shape[1], df)
    distinct, which = np.unique(df, return_inverse=True)
    margin = special.stdtrit(distinct, _QUANTILE)[which, None] * se
    return Inference(f"{name} with Holm", f, log_p, holm(np.exp(log_p)), margin)
