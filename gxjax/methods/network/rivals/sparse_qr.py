"""SQR: least squares on only as many inputs as the data have rank."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import qr, solve_triangular
from jaxtyping import Array, Float

from gxjax.numerics.precision import epsilon, matmul


@jax.jit
def sparse_qr(
    x: Float[Array, "Q inputs"], y: Float[Array, "Q targets"]
) -> Float[Array, "targets inputs"]:
    """The basic solution from a QR decomposition with column pivoting."""
    q, r, order = qr(x, mode="economic", pivoting=True)
    size, pivots = len(r), jnp.abs(jnp.diagonal(r))
    independent = pivots > epsilon(x) ** 0.5 * pivots[0]
    triangle = jnp.where(independent[:, None], r[:, :size], jnp.eye(size, dtype=x.dtype))
    basic = solve_triangular(triangle, jnp.where(independent[:, None], matmul(q.T, y), 0))
    return jnp.zeros((y.shape[1], x.shape[1]), x.dtype).at[:, order[:size]].set(basic.T)
