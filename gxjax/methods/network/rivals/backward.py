"""Backward search: drop the input of least weight, refit, and repeat."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float

from gxjax.numerics.precision import epsilon, matmul

_State = tuple[Array, Array, Array]


@functools.partial(jax.jit, static_argnames="most")
def backward_search(
    x: Float[Array, "Q inputs"], y: Float[Array, "Q targets"], most: int
) -> Float[Array, "targets most inputs"]:
    """The weights when 1, 2, … `most` inputs are left. `most` cannot exceed the inputs.

    A faint ridge makes each fit the one of least norm where many fit exactly.
    """
    gram, identity = matmul(x.T, x), jnp.eye(x.shape[1], dtype=x.dtype)
    ridge = epsilon(x) ** (1 / 3) * jnp.diagonal(gram).mean()
    inverse = cho_solve(cho_factor(gram + ridge * identity), identity)

    def search(weights: Array) -> Array:
        start = (weights, inverse, jnp.ones(len(weights), bool))
        few = lax.fori_loop(0, len(weights) - most, lambda _, state: _drop_one(state), start)
        return lax.scan(lambda state, _: (_drop_one(state), state[0]), few, length=most)[1][::-1]

    return jax.vmap(search)(matmul(matmul(y.T, x), inverse))


def _drop_one(state: _State) -> _State:
    """Refitting without one input is a rank-one change to the weights and to the inverse."""
    weights, inverse, kept = state
    least = jnp.where(kept, jnp.abs(weights), jnp.inf).argmin()
    row, kept = inverse[least], kept.at[least].set(False)
    direction = row / row[least]
    refitted = jnp.where(kept, weights - weights[least] * direction, 0)
    return refitted, inverse - jnp.outer(direction, row), kept
