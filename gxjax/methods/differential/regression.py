"""Least squares for every gene, with sandwich standard errors."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Float

from gxjax.numerics.precision import as_float, epsilon, matmul, ratio_or_zero, sqrt_or_zero


class RobustFit(eqx.Module):
    """Coefficients, their HC0 standard errors and Z, and each gene's residual sum of squares."""

    effect: Float[Array, "genes terms"]
    se: Float[Array, "genes terms"]
    z: Float[Array, "genes terms"]
    residual_ss: Float[Array, " genes"]


@jax.jit
def robust_z(
    y: Float[ArrayLike, "genes samples"], design: Float[ArrayLike, "samples terms"]
) -> RobustFit:
    """Regress every gene on a design of full column rank.

    A gene that the design fits exactly has SE 0, and Z is ±∞, or 0 where the effect is 0 too.
    A missing value makes its own gene's results NaN.
    """
    y = as_float(y)
    design = jnp.asarray(design, y.dtype)
    basis, triangle = jnp.linalg.qr(design)
    estimator = solve_triangular(triangle, basis.T)
    noise = 4 * epsilon(y) * len(design) ** 0.5

    def fit(rows: Array) -> tuple[Array, Array]:
        """Coefficients and residuals, with what is only rounding error set to exactly zero."""
        effect = matmul(rows, estimator.T)
        residual = rows - matmul(matmul(rows, basis), basis.T)
        floor = noise * jnp.linalg.norm(jax.lax.stop_gradient(rows), axis=1, keepdims=True)
        exact = jnp.abs(residual).max(1, keepdims=True) <= floor
        void = exact & (jnp.abs(effect) <= floor * jnp.linalg.norm(estimator, axis=1)[None])
        return jnp.where(void, 0, effect), jnp.where(exact, 0, residual)

    # Fitting each gene's level apart from its variation keeps 10,000 ± 0.01 accurate.
    level = y[:, :1]
    effect, residual = fit(y - level)
    level_effect, level_residual = fit(jnp.ones_like(y[:1]))
    effect, residual = effect + level * level_effect, residual + level * level_residual

    squares = residual**2
    se = sqrt_or_zero(matmul(squares, (estimator**2).T))
    limit = jnp.where(effect == 0, 0, jnp.sign(effect) * jnp.inf)
    z = jnp.where(se > 0, ratio_or_zero(effect, se), jax.lax.stop_gradient(limit))
    return RobustFit(effect, se, z, squares.sum(1))
