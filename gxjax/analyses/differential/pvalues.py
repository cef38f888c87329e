"""Tail probabilities as logarithms, and their adjustment for the number of tests."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Vector = NDArray[np.float64]


def log_p_chi_squared(x: Vector, df: int) -> Vector:
    """The upper tail, finite however far out. With df = 1 it is two-sided normal of √x."""
    with np.errstate(divide="ignore"):
        log_p = np.log(special.chdtrc(df, x))
    far = (log_p < -600) & np.isfinite(x)
    a, half = df / 2, x[far] / 2
    log_p[far] = (
        np.log(special.hyperu(1, a + 1, half)) + a * np.log(half) - half - special.gammaln(a)
    )
    return log_p


def log_p_f(f: Vector, df1: int, df2: ArrayLike) -> Vector:
    """The upper tail of F, finite however far out. With df1 = 1 it is two-sided t of √f."""
    a, b = np.broadcast_to(np.asarray(df2) / 2, f.shape), df1 / 2
    x = a / (a + b * f)
    with np.errstate(divide="ignore"):
        log_p = np.log(special.betainc(a, b, x))
        far = log_p < -600
        a, x = a[far], x[far]
        leading = a * np.log(x) + (b - 1) * np.log1p(-x) - np.log(a) - special.betaln(a, b)
    log_p[far] = leading + np.log(special.hyp2f1(1 - b, 1, a + 1, x / (x - 1)))
    return log_p


def stepwise_bonferroni(p: Vector) -> Vector:
    """The paper's adjustment: Holm's without its monotonicity step."""
    rank = np.searchsorted(np.sort(p), p)
    return np.minimum((len(p) - rank) * p, 1)


def holm(p: Vector) -> Vector:
    order, adjusted = np.argsort(p), stepwise_bonferroni(p)
    adjusted[order] = np.maximum.accumulate(adjusted[order])
    return adjusted


def benjamini_hochberg(p: Vector) -> Vector:
    order, q = np.argsort(-p), np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
