"""Random edges: the baseline that any method must beat."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


@functools.partial(jax.jit, static_argnames="n_inputs")
def random_network(keys: PRNGKeyArray, n_inputs: int) -> Float[Array, "targets inputs"]:
    """Weights uniform on (−1, 1). Each target has its key."""
    return jax.vmap(lambda key: jax.random.uniform(key, (n_inputs,), jnp.float32, -1, 1))(keys)
