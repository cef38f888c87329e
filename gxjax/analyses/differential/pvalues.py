"""Tail probabilities as logarithms, and their adjustment for the number of tests."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Vector = NDArray[np.float64]

# Below this a tail comes from its continued fraction, which that far out needs few terms.
_FAR_LOG_P, _TERMS = -200, 40


def log_p_chi_squared(x: Vector, df: int) -> Vector:
    """The upper tail, finite however far out. With df = 1 it is two-sided normal of √x."""
    with np.errstate(divide="ignore"):
        log_p = np.log(special.chdtrc(df, x))
    far = (log_p < _FAR_LOG_P) & np.isfinite(x)
    a, half = df / 2, x[far] / 2
    fraction = half - a + 2 * _TERMS + 1
    for m in range(_TERMS, 0, -1):  # Legendre's, for the incomplete gamma function
        fraction = half - a + 2 * m - 1 + m * (a - m) / fraction
    log_p[far] = a * np.log(half) - half - special.gammaln(a) - np.log(fraction)
    return log_p


def log_p_f(f: Vector, df1: int, df2: ArrayLike) -> Vector:
    """The upper tail of F, finite however far out. With df1 = 1 it is two-sided t of √f."""
    a, b = np.broadcast_to(np.asarray(df2) / 2, f.shape), df1 / 2
    odds = b * f / a
    with np.errstate(divide="ignore"):
        log_p = np.log(special.betainc(a, b, 1 / (1 + odds)))
    far = (log_p < _FAR_LOG_P) & np.isfinite(f)
    a, odds = a[far], odds[far]
    x, fraction = 1 / (1 + odds), 1.0
    for m in range(_TERMS, -1, -1):  # the incomplete beta function's, DLMF 8.17.22
        fraction = 1 + (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2) * fraction)
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * fraction)
    leading = -a * np.log1p(odds) - b * np.log1p(1 / odds) - special.betaln(a, b)
    log_p[far] = leading - np.log(a * fraction)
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
