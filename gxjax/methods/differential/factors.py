"""Heterogeneity factors: each sample's offset δ and scale λ in Y_jk = δ_k + λ_k a_j + ε_jk."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

from gxjax.numerics.precision import as_float, epsilon, matmul, ratio_or_zero


class Factors(eqx.Module):
    """δ averages 0 and λ averages 1. `residual` is the last pass's largest relative change."""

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


class FactorSums(eqx.Module):
    """For each sample, weighted sums over the genes that it has. Blocks merge by addition.

    `a` is a gene's corrected mean less a common origin, and `e` a corrected value less that mean.
    """

    w: Float[Array, " samples"]
    a: Float[Array, " samples"]
    aa: Float[Array, " samples"]
    e: Float[Array, " samples"]
    ae: Float[Array, " samples"]


@functools.partial(jax.jit, static_argnames="has_gaps")
def summarise_factors(
    y: Float[Array, "genes samples"],
    weights: Float[Array, " genes"],
    factors: Factors,
    origin: Float[Array, ""],
    has_gaps: bool = True,
) -> FactorSums:
    """One block's share of the regression of every sample on the genes' corrected means.

    The `origin`, which should be near the weighted mean of all values, prevents cancellation.
    """
    if has_gaps:
        present = (~jnp.isnan(y)).astype(y.dtype)
        corrected = (factors.correct(jnp.nan_to_num(y)) - origin) * present
        mean = ratio_or_zero(corrected.sum(1), present.sum(1))
    else:
        corrected = factors.correct(y) - origin
        present, mean = jnp.ones_like(y[:, :1]), corrected.mean(1)
    powers = jnp.stack([weights, weights * mean, weights * mean**2])
    w, a, aa = jnp.broadcast_to(matmul(powers, present), (3, y.shape[1]))
    total, product = matmul(powers[:2], corrected)
    return FactorSums(w, a, aa, total - a, product - aa)


@jax.jit
def update_factors(
    sums: FactorSums, factors: Factors, origin: Float[Array, ""], fit_scale: bool | Array = True
) -> Factors:
    """The next factors. Without `fit_scale`, λ stays 1 and only δ is fitted."""
    mean_a, mean_e = ratio_or_zero(sums.a, sums.w), ratio_or_zero(sums.e, sums.w)
    spread = sums.aa - mean_a * sums.a
    spread = jnp.where(fit_scale & (spread > 64 * epsilon(spread) * sums.aa), spread, 0)
    slope = ratio_or_zero(sums.ae - mean_a * sums.e, spread)
    offset = factors.offset + factors.scale * (mean_e - slope * (mean_a + origin))
    scale = factors.scale * (1 + slope)
    scale /= scale.mean()
    size = jnp.sqrt(ratio_or_zero(sums.aa, sums.w).max() + origin**2 + (offset**2).max())
    change = jnp.maximum(jnp.abs(slope).max(), ratio_or_zero(jnp.abs(mean_e).max(), size))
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

    The default weight of a gene is one over its sum of squares, as published, and 0 if it is
    constant. Gaps are left out. `.correct(y)` removes the factors.
    """
    y = as_float(y)
    present = ~jnp.isnan(y)
    # Measured from its first value, a constant gene is exactly zero.
    first = jnp.nan_to_num(jnp.take_along_axis(y, present.argmax(1, keepdims=True), 1))
    shifted, count = jnp.where(present, y - first, 0), present.sum(1, dtype=y.dtype)
    mean = ratio_or_zero(shifted.sum(1), count)
    if weights is None:
        weights = ratio_or_zero(1, ((shifted - mean[:, None]) ** 2).sum(1, where=present))
    weights = jnp.asarray(weights, y.dtype)
    origin = lax.stop_gradient(ratio_or_zero(matmul(weights, first[:, 0] + mean), weights.sum()))

    def one_pass(_: Array, factors: Factors) -> Factors:
        sums = summarise_factors(y, weights, factors, origin)
        return update_factors(sums, factors, origin, fit_scale)

    return lax.fori_loop(0, n_passes, one_pass, no_factors(y.shape[1], y.dtype))
