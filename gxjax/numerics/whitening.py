"""Orthonormalising many small sets of vectors, some of which depend on each other."""

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from gxjax.numerics.precision import epsilon, ratio_or_zero


def whitening(
    gram: Float[Array, "*batch p p"],
) -> tuple[Float[Array, "*batch p p"], Bool[Array, "*batch p"]]:
    """Gram–Schmidt as a lower triangular matrix, from the Gram matrix of vectors of like length.

    A vector that depends on earlier ones gets a row of zeros, and is False in the second result.
    """
    n_vectors = gram.shape[-1]
    size = lax.stop_gradient(jnp.diagonal(gram, axis1=-2, axis2=-1).max(-1))[..., None, None]
    identity = jnp.broadcast_to(jnp.eye(n_vectors, dtype=gram.dtype), gram.shape)
    # A ridge the size of the rounding error carries the factorisation through a zero pivot.
    ridge = 4 * n_vectors * epsilon(gram)
    unit = ratio_or_zero(gram, size) + ridge * identity
    if n_vectors == 1:
        factor, inverse = jnp.sqrt(unit), lax.rsqrt(unit)
    else:
        factor = jnp.linalg.cholesky(unit)
        inverse = solve_triangular(factor, identity, lower=True)
    independent = jnp.diagonal(factor, axis1=-2, axis2=-1) ** 2 > ridge**0.6
    return jnp.where(independent[..., None], ratio_or_zero(inverse, jnp.sqrt(size)), 0), independent
