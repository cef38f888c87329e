"""Principal components of profiles that are streamed in blocks, and how many of them to keep."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.numerics.moments import Moments, moments
from gxjax.numerics.precision import centre

_FEWEST_FACTORS, _MOST_FACTORS = 2, 5
_LEAST_SHARE_OF_FIRST = 0.25
_CLIFF = 2
_NORMAL_ABOVE = 0.001
_WIDEST_DENSE = 500


class Components(NamedTuple):
    """`axes` is features × factors, and `shares` are the factors' shares of the variance."""

    mean: NDArray[np.float64]
    axes: NDArray[np.float64]
    shares: NDArray[np.float64]


@functools.partial(jax.jit, static_argnames="own_level")
def summarise_profiles(
    rows: Float[Array, "points features"], weights: Float[Array, " points"], own_level: bool
) -> Moments:
    """With `own_level`, each profile is measured from its own mean."""
    rows = centre(rows) if own_level else rows
    return moments(rows, rows, weights)


def leading_components(summary: Moments, most: int) -> Components:
    """Factors that hold only rounding error are left out."""
    scatter, mean = np.asarray(summary.scatter), np.asarray(summary.x_mean)
    n, total = len(scatter), np.trace(scatter)
    count = min(most, n)
    if total <= 1e-20 * float(summary.weight) * (mean @ mean):
        return Components(mean, np.empty((n, 0)), np.empty(0))
    if n <= _WIDEST_DENSE:
        variances, axes = scipy.linalg.eigh(scatter, subset_by_index=(n - count, n - 1))
    else:
        start = np.random.default_rng(0).normal(size=n)
        variances, axes = scipy.sparse.linalg.eigsh(scatter, count, which="LA", v0=start)
    kept = np.argsort(-variances)[: (variances > 1e-12 * variances.max()).sum()]
    axes = axes[:, kept]
    signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(len(kept))])
    return Components(mean, axes * signs, variances[kept] / total)


def factor_scores(
    rows: NDArray[np.float64], mean: NDArray[np.float64], axes: NDArray[np.float64], own_level: bool
) -> NDArray[np.float64]:
    """Each profile's least-squares position on the axes, from the values that it has."""
    centred, n_factors = rows - mean, axes.shape[1]
    if own_level:
        axes = np.column_stack([axes, np.ones(len(axes))])
    scores = centred @ np.linalg.pinv(axes).T
    for row in np.flatnonzero(np.isnan(scores[:, 0])):
        present = ~np.isnan(centred[row])
        scores[row] = np.linalg.lstsq(axes[present], centred[row, present])[0]
    return scores[:, :n_factors]


def departure_from_normal(scores: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    """Each factor's skewness and excess kurtosis, and Jarque and Bera's p-value from them."""
    standard = (scores - scores.mean(0)) / scores.std(0)
    squares = standard * standard
    skewness, kurtosis = (squares * standard).mean(0), (squares * squares).mean(0) - 3
    statistic = len(scores) / 6 * (skewness**2 + kurtosis**2 / 4)
    return {"skewness": skewness, "excess_kurtosis": kurtosis, "p_normal": np.exp(-statistic / 2)}


def count_by_variance(shares: NDArray[np.float64]) -> int:
    """Up to the last factor that is comparable with the first, or stands far above the next."""
    large = shares >= _LEAST_SHARE_OF_FIRST * shares[0]
    large[:-1] |= shares[:-1] >= _CLIFF * shares[1:]
    return max(_up_to_last(large[:_MOST_FACTORS]), _FEWEST_FACTORS)


def count_by_normality(p_normal: NDArray[np.float64]) -> int:
    """The paper's rule: stop where the later factors are all normal. At least one is kept."""
    return max(_up_to_last(p_normal < _NORMAL_ABOVE), 1)


def _up_to_last(flags: NDArray[np.bool_]) -> int:
    return len(np.trim_zeros(flags, "b"))
