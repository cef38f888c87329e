"""The columns that the paper sets beside its Z: fold, pooled t, Welch and Wilcoxon."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxjax.analyses.differential.pvalues import Vector, stepwise_bonferroni
from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.methods.differential.factors import Factors
from gxjax.preparation.scale import Block
from gxjax.preparation.survey import gene_facts


def comparison_columns(
    engine: Engine, values: Values, factors: Factors, second: NDArray[np.bool_]
) -> dict[str, Vector]:
    """The p-values are adjusted as the paper's Z is."""
    shared = np.asarray(factors.offset), np.asarray(factors.scale), second
    fold, *p = engine.map(_compare, engine.host_blocks(values), *shared, label="Comparing tests")
    adjusted = (stepwise_bonferroni(np.nan_to_num(column, nan=1)) for column in p)
    names = "p_t_equal", "p_t_welch", "p_wilcoxon"
    return {"fold": fold} | dict(zip(names, adjusted, strict=True))


def _compare(
    block: Block, offset: Vector, scale: Vector, second: NDArray[np.bool_]
) -> tuple[Vector, ...]:
    corrected = (block - offset) / scale
    groups = corrected[:, ~second], corrected[:, second]
    n_missing, mean, ss = np.array([gene_facts(group) for group in groups]).swapaxes(0, 1)
    n = np.array([[group.shape[1]] for group in groups]) - n_missing
    df, difference = n.sum(0) - 2, np.abs(mean[1] - mean[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        fold = np.where(mean.min(0) > 0, mean.max(0) / mean.min(0), np.nan)
        pooled = difference / np.sqrt(ss.sum(0) / df * (1 / n).sum(0))
        # The paper gives Welch's statistic the pooled test's degrees of freedom.
        welch = difference / np.sqrt((ss / (n * (n - 1))).sum(0))
        p_equal, p_welch = (2 * special.stdtr(df, -t) for t in (pooled, welch))
        return fold, p_equal, p_welch, _wilcoxon(corrected, second, n)


def _wilcoxon(block: Block, second: NDArray[np.bool_], n: NDArray[np.float64]) -> Vector:
    """By the normal approximation. Taking the variance from the ranks corrects it for ties."""
    from scipy.stats import rankdata

    total = n.sum(0)
    ranks = rankdata(np.nan_to_num(block, nan=np.inf), axis=1) - (total[:, None] + 1) / 2
    ranks[np.isnan(block)] = 0
    variance = n.prod(0) / (total * (total - 1)) * np.square(ranks).sum(1)
    return 2 * special.ndtr(-np.abs(ranks[:, second].sum(1)) / np.sqrt(variance))
