"""The tests whose p-values come from a distribution: Z and Wald, and moderated t and F."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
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

_QUANTILE = 0.975


class Inference(NamedTuple):
    """Each gene's test. `f` is its statistic as an F or a squared t, on `df` degrees of freedom.

    `effect` and `se` have a column for each tested coefficient.
    """

    name: str
    effect: NDArray[np.float64]
    se: NDArray[np.float64]
    f: Vector
    df: Vector
    log_p: Vector
    p_fwer: Vector

    @property
    def margin(self) -> NDArray[np.float64]:
        """Half the width of each effect's 95% interval."""
        distinct, which = np.unique(self.df, return_inverse=True)
        return special.stdtrit(distinct, _QUANTILE)[which, None] * self.se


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
    df, p_fwer = np.full(len(log_p), np.inf), stepwise_bonferroni(np.exp(log_p))
    return Inference(name, fit.effect, fit.se, chi_squared / n_tested, df, log_p, p_fwer)


def moderated_test(fit: Fit, prior: Prior) -> Inference:
    n_tested, f = fit.effect.shape[1], fit.moderated_f(prior)
    df = np.minimum(fit.df + prior.df, fit.df.sum())
    se = np.sqrt(fit.unscaled * prior.shrink(fit.variance, fit.df)[:, None])
    return with_holm(f"moderated {'t' if n_tested == 1 else 'F'} test", f, df, fit.effect, se)


def with_holm(
    name: str, f: Vector, df: Vector, effect: NDArray[np.float64], se: NDArray[np.float64]
) -> Inference:
    log_p = log_p_f(f, se.shape[1], df)
    return Inference(f"{name} with Holm", effect, se, f, df, log_p, holm(np.exp(log_p)))
