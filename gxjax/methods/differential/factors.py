"""Heterogeneity factors: each sample's offset δ and scale λ in Y_jk = δ_k + λ_k a_j + ε_jk."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

from gxjax.numerics.moments import Moments, moments
from gxjax.numerics.precision import as_float, centre, epsilon, ratio_or_zero


class Factors(eqx.Module):
    """δ averages 0 and λ averages 1. `residual` is the last pass's largest change in λ."""

    offset: Float[Array, " samples"]
    scale: Float[Array, " samples"]
    residual: Float[Array, ""]
    steps: Int32[Array, ""]
    converged: Bool[Array, ""]

    def correct(self, y: Float[Array, "genes samples"]) -> Float[Array, "genes samples"]:
        return (y - self.offset[None]) / self.scale[None]


@functools.partial(jax.jit, static_argnames=("n_samples", "dtype"))
def no_factors(n_samples: int, dtype: jnp.dtype) -> Factors:
    zero = jnp.zeros(n_samples, dtype)
    return Factors(zero, zero + 1, jnp.array(jnp.inf, dtype), jnp.int32(0), jnp.array(False))


@jax.jit
def summarise_factors(
    y: Float[Array, "genes samples"], weights: Float[Array, " genes"], factors: Factors
) -> Moments:
    """One block's share of the regression of every sample on the genes' corrected means."""
    y = jnp.where(weights[:, None] > 0, y, 0)
    return moments(factors.correct(y).mean(1, keepdims=True), y, weights)


@jax.jit
def update_factors(summary: Moments, factors: Factors, fit_scale: bool | Array = True) -> Factors:
    """The next factors. Without `fit_scale`, λ stays 1 and only δ is fitted."""
    slope = summary.scatter[0]
    # The regressor is the mean of the corrected samples, so its sum of squares follows from theirs.
    regressor = (slope / factors.scale).mean()
    fitted = fit_scale & (regressor > 0)
    slope = jnp.where(fitted, ratio_or_zero(slope, regressor), 1)
    offset = summary.y_mean - slope * summary.x_mean[0]
    scale = slope / slope.mean()
    change = jnp.abs(scale - factors.scale).max()
    converged = change <= epsilon(scale) ** 0.7
    return Factors(offset - scale * offset.mean(), scale, change, factors.steps + 1, converged)


@functools.partial(jax.jit, static_argnames="n_passes")
def heterogeneity_factors(
    y: Float[ArrayLike, "genes samples"],
    weights: Float[ArrayLike, " genes"] | None = None,
    *,
    fit_scale: bool = True,
    n_passes: int = 12,
) -> Factors:
    """Estimate the factors, without labels, by alternating weighted regressions.

    The default weight of a gene is one over its sum of squares, as published; constant and
    incomplete genes get none. `.correct(y)` removes the factors.
    """
    y = as_float(y)
    if weights is None:
        weights = ratio_or_zero(1, (centre(y) ** 2).sum(1))
    weights = jnp.asarray(weights, y.dtype)

    def one_pass(_: Array, factors: Factors) -> Factors:
        return update_factors(summarise_factors(y, weights, factors), factors, fit_scale)

    return lax.fori_loop(0, n_passes, one_pass, no_factors(y.shape[1], y.dtype))
