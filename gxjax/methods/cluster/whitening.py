"""Coordinates in which the prior is standard, and sums of squares keep their digits."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gxjax.numerics.linear_algebra import cholesky, invert_lower
from gxjax.numerics.precision import epsilon, matmul


class Frame(eqx.Module):
    """The points' mean, and the lower Cholesky factor of their covariance."""

    centre: Float[Array, " d"]
    root: Float[Array, "d d"]

    @property
    def log_volume(self) -> Float[Array, ""]:
        """What each point's log density loses on the way back from whitened coordinates."""
        return jnp.log(jnp.diagonal(self.root)).sum()


@jax.jit
def frame_of(points: Float[Array, "n d"]) -> Frame:
    # Measured from the first point, a constant coordinate is exactly zero.
    shifted = points - points[:1]
    centred = shifted - shifted.mean(0, keepdims=True)
    covariance = matmul(centred.T, centred) / max(len(points) - 1, 1)
    # The ridge keeps a constant or repeated coordinate from making the prior singular.
    variance = jnp.diagonal(covariance)
    ridge = jnp.where(variance > 0, 16 * epsilon(points) * variance, 1)
    return Frame(points[0] + shifted.mean(0), cholesky(covariance + jnp.diag(ridge)))


@jax.jit
def whiten(points: Float[Array, "n d"], frame: Frame) -> Float[Array, "n d"]:
    return matmul(points - frame.centre[None], invert_lower(frame.root).T)
