"""Where each target's lasso path leaves zero."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gxjax.numerics.precision import matmul


@jax.jit
def entry_penalties(
    y: Float[Array, "targets Q"],
    target_genes: Int[Array, " targets"],
    x: Float[Array, "inputs Q"],
    input_genes: Int[Array, " inputs"],
    factors: Float[Array, "k inputs"],
) -> Float[Array, "targets k"]:
    """The penalty under which another gene's input enters, for each row of penalty factors."""
    correlation = jnp.abs(matmul(y, x.T)) / y.shape[1]
    correlation = jnp.where(target_genes[:, None] == input_genes[None], 0, correlation)
    return jnp.stack([(correlation / row[None]).max(1) for row in factors], axis=1)
