"""Heterogeneity factors: each sample's offset δ and scale λ in Y_jk = δ_k + λ_k a_j + ε_jk."""

import functools
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

from gxjax.numerics.precision import as_float, einsum, epsilon, matmul, ratio_or_zero, sqrt_or_zero
from gxjax.numerics.status import Status, are_weights, first_failure, is_ok, nan_unless


class Factors(eqx.Module):
    """The `offset` δ averages 0 and the `scale` λ averages 1, and no λ can change its sign.

    That holds whatever the parameters, `shift` and `log_stretch`, are trained to. `residual` is
    the last pass's largest relative change, and `status` a `Status`.
    """

    shift: Float[Array, " samples"]
    log_stretch: Float[Array, " samples"]
    flipped: Bool[Array, " samples"]
    residual: Float[Array, ""]
    steps: Int32[Array, ""]
    converged: Bool[Array, ""]
    status: Int32[Array, ""]

    @property
    def offset(self) -> Float[Array, "*batch samples"]:
        return _offset_and_scale(self)[0]

    @property
    def scale(self) -> Float[Array, "*batch samples"]:
        return _offset_and_scale(self)[1]

    def correct(self, y: Float[ArrayLike, "genes samples"]) -> Float[Array, "genes samples"]:
        return _corrected(self, jnp.asarray(y, self.shift.dtype))

    __call__ = correct


@jax.jit
def _offset_and_scale(factors: Factors) -> tuple[Array, Array]:
    scale = jnp.exp(factors.log_stretch) * jnp.where(factors.flipped, -1, 1)
    # Written so that scales of 1 stay exactly 1.
    scale /= 1 + (scale - 1).mean(-1, keepdims=True)
    return factors.shift - scale * factors.shift.mean(-1, keepdims=True), scale


@jax.jit
def _corrected(factors: Factors, y: Float[Array, "genes samples"]) -> Float[Array, "genes samples"]:
    """Gaps stay out of the division, or one would make the scales' gradient NaN."""
    (offset, scale), gaps = _offset_and_scale(factors), ~jnp.isfinite(y)
    return jnp.where(gaps, y, (jnp.where(gaps, 0, y) - offset[None]) / scale[None])


@functools.partial(jax.jit, static_argnames=("n_samples", "dtype"))
def no_factors(n_samples: int, dtype: jnp.dtype) -> Factors:
    zero = jnp.zeros(n_samples, dtype)
    progress = jnp.array(jnp.inf, dtype), jnp.int32(0), jnp.array(False)
    return Factors(zero, zero, zero < 0, *progress, jnp.int32(Status.OK))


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
    return _summarise(_Block.of(y, weights, origin, has_gaps), factors)[0]


class _Block(NamedTuple):
    """`values` are measured from the `origin`, and are 0 at gaps. `present` is None without any."""

    values: Float[Array, "genes samples"]
    weights: Float[Array, " genes"]
    present: Float[Array, "genes samples"] | None
    n_present: Float[Array, " #genes"]
    origin: Float[Array, ""]

    @staticmethod
    def of(y: Array, weights: Array, origin: Array, has_gaps: bool) -> "_Block":
        if not has_gaps:
            return _Block(y - origin, weights, None, jnp.full(1, y.shape[1], y.dtype), origin)
        present = (~jnp.isnan(y)).astype(y.dtype)
        values = jnp.where(jnp.isnan(y), 0, y - origin)
        return _Block(values, weights, present, present.sum(1), origin)


def _summarise(
    block: _Block, factors: Factors, nudges: tuple[ArrayLike, ArrayLike] = (0, 0)
) -> tuple[FactorSums, tuple[Float[Array, " samples"], Float[Array, "2 genes"]]]:
    """The values enter two products. `nudges` are added to those, whose multipliers come back."""
    values, weights, present, n_present, origin = block
    gain = 1 / factors.scale
    level = (factors.offset - origin) * gain + origin
    levels = level.sum() if present is None else matmul(present, level)
    mean = ratio_or_zero(matmul(values, gain) + nudges[0] - levels, n_present)
    powers = jnp.stack([weights, weights * mean, weights * mean**2])
    sums = powers.sum(1, keepdims=True) if present is None else matmul(powers, present)
    w, a, aa = jnp.broadcast_to(sums, (3, len(gain)))
    total, product = (matmul(powers[:2], values) + nudges[1]) * gain[None] - sums[:2] * level[None]
    return FactorSums(w, a, aa, total - a, product - aa), (gain, powers[:2])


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
    size = sqrt_or_zero(ratio_or_zero(sums.aa, sums.w).max() + origin**2 + (offset**2).max())
    change = jnp.maximum(jnp.abs(slope).max(), ratio_or_zero(jnp.abs(mean_e).max(), size))
    progress = change, factors.steps + 1, change <= epsilon(scale) ** 0.7
    return Factors(offset, jnp.log(jnp.abs(scale)), scale < 0, *progress, factors.status)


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
    constant. Gaps and infinities are left out. `.correct(y)` removes the factors. They are NaN if
    there are no values, or if the `weights` are negative, not finite or all zero.
    """
    y = as_float(y)
    y = jnp.where(jnp.isinf(y), jnp.nan, y)
    mean, squares = _mean_and_squares(y)
    weighable = weights is None or are_weights(jnp.asarray(weights, y.dtype))
    weights = ratio_or_zero(1, squares) if weights is None else jnp.asarray(weights, y.dtype)
    origin = lax.stop_gradient(ratio_or_zero(matmul(weights, mean), weights.sum()))
    block = _Block.of(y, weights, origin, True)
    factors = _fitted(block, jnp.asarray(fit_scale), n_passes)
    finite = block.n_present.any() & jnp.isfinite(factors.shift + factors.log_stretch).all()
    status = first_failure((weighable, Status.BAD_WEIGHTS), (finite, Status.NOT_FINITE))
    factors = replace(factors, converged=factors.converged & is_ok(status), status=status)
    return nan_unless(is_ok(status), factors)


@jax.custom_jvp
def _mean_and_squares(y: Float[Array, "genes samples"]) -> tuple[Array, Array]:
    present = ~jnp.isnan(y)
    # Measured from its first value, a constant gene is exactly zero.
    first = jnp.nan_to_num(jnp.take_along_axis(y, present.argmax(1, keepdims=True), 1))
    shifted = jnp.where(present, y - first, 0)
    mean = ratio_or_zero(shifted.sum(1), present.astype(y.dtype).sum(1))
    return first[:, 0] + mean, ((shifted - mean[:, None]) ** 2).sum(1, where=present)


@_mean_and_squares.defjvp
def _mean_and_squares_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    """Deviations add up to zero, so the mean's change drops out of the squares'."""
    (y,), (mean, squares) = primals, _mean_and_squares(*primals)
    present = ~jnp.isnan(y)
    change, deviations = (jnp.where(present, part, 0) for part in (*tangents, y - mean[:, None]))
    of_mean = ratio_or_zero(change.sum(1), present.astype(y.dtype).sum(1))
    return (mean, squares), (of_mean, 2 * (deviations * change).sum(1))


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _fitted(block: _Block, fit_scale: Array, n_passes: int) -> Factors:
    nothing = jnp.zeros(n_passes, block.values.dtype)
    return _passes(block, fit_scale, (nothing, nothing))[0]


@_fitted.defjvp
def _fitted_jvp(n_passes: int, primals: tuple, tangents: tuple) -> tuple[Factors, Factors]:
    """The exact derivative of the passes, with one product for all of them on each side of dy."""
    (block, fit_scale), change = primals, tangents[0]
    n_genes, n_samples = block.values.shape
    zeros = functools.partial(jnp.zeros, dtype=block.values.dtype)
    factors, follow, (gains, powers) = jax.linearize(
        lambda weights, nudges: _passes(block._replace(weights=weights), fit_scale, nudges),
        block.weights,
        (zeros((n_passes, n_genes)), zeros((n_passes, 2, n_samples))),
        has_aux=True,
    )
    nudges = matmul(gains, change.values.T), einsum("tig,gs->tis", powers, change.values)
    return factors, follow(change.weights, nudges)


def _passes(
    block: _Block, fit_scale: Array, nudges: tuple[Array, Array]
) -> tuple[Factors, tuple[Array, Array]]:
    def one_pass(factors: Factors, nudges: tuple[Array, Array]) -> tuple[Factors, tuple]:
        sums, multipliers = _summarise(block, factors, nudges)
        return update_factors(sums, factors, block.origin, fit_scale), multipliers

    return lax.scan(one_pass, no_factors(block.values.shape[1], block.values.dtype), nudges)
