"""Factorising many small Gram matrices, some of which may be singular.

This is plain JAX because a batched LAPACK call waits for XLA's CPU threads from one of those
threads, so as many such calls as there are threads, one from each lane of the engine, hang.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from gxjax.numerics.precision import einsum, epsilon, matmul


def whitening(
    gram: Float[Array, "*batch p p"],
) -> tuple[Float[Array, "*batch p p"], Bool[Array, "*batch p"]]:
    """Gram–Schmidt as a lower triangular W with W G Wᵀ = I: the inverse of G's Cholesky factor.

    A vector that depends on earlier ones gets a row of zeros, and is False in the second result.
    Dependence is judged against the longest vector, so they should be of like length.
    """
    lengths = jnp.diagonal(gram, axis1=-2, axis2=-1)
    # Under this squared length, what is left of a vector is only rounding error.
    floor = (4 * gram.shape[-1] * epsilon(gram)) ** 0.75 * lengths.max(-1)

    def add_row(j: Array, whiten: Array) -> Array:
        overlap = einsum("...ij,...j->...i", whiten, gram[..., j, :])
        left = lengths[..., j] - (overlap**2).sum(-1)
        new = left > floor
        row = (-einsum("...i,...ij->...j", overlap, whiten)).at[..., j].set(1)
        scale = jnp.where(new, lax.rsqrt(jnp.where(new, left, 1)), 0)
        return whiten.at[..., j, :].set(row * scale[..., None])

    whiten = lax.fori_loop(0, gram.shape[-1], add_row, jnp.zeros_like(gram))
    return whiten, jnp.diagonal(whiten, axis1=-2, axis2=-1) > 0


def solve_gram(
    gram: Float[Array, "*batch p p"], right: Float[Array, "*batch p k"]
) -> Float[Array, "*batch p k"]:
    """Solve normal equations. An unknown that depends on earlier ones is set to 0."""
    whiten, _ = whitening(gram)
    return matmul(whiten.mT, matmul(whiten, right))
