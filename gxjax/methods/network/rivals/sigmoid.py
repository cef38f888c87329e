"""SGA and SLAP: a sigmoid response fitted by gradient steps from many starts, then pruned."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gxjax.numerics.precision import centre, matmul, ratio_or_zero

_FIRST_STEPS, _STEPS_AFTER_PRUNING = 100, 50
_RATE = 0.1
_MARGIN = 0.1  # a target's range is mapped this far inside the sigmoid's


@functools.partial(jax.jit, static_argnames=("most", "n_restarts"))
def sigmoid_network(
    x: Float[Array, "Q inputs"],
    y: Float[Array, "Q targets"],
    keys: PRNGKeyArray,
    penalty: float | Array,
    most: int,
    n_restarts: int,
) -> Float[Array, "targets most inputs"]:
    """Each input's slope at the sigmoid's midpoint, when 1, 2, … `most` inputs are left.

    SLAP has an L1 `penalty`, and SGA has none. Each target has its key, and a free bias.
    `most` cannot exceed the inputs.
    """
    rows = centre(x.T)
    per_unit = ratio_or_zero(1, rows.std(1))
    rows = jnp.vstack([rows * per_unit[:, None], jnp.ones_like(rows[0])])
    is_bias = jnp.arange(len(rows)) == x.shape[1]
    usable = jnp.append(per_unit > 0, True)

    def fit(target: tuple[Array, Array]) -> Array:
        y, key = target
        span = jnp.ptp(y) / (1 - 2 * _MARGIN)
        response = _MARGIN + ratio_or_zero(y - y.min(), span)

        def cost(weights: Array) -> Array:
            misfit = (jax.nn.sigmoid(matmul(weights, rows)) - response) ** 2
            size = jnp.where(is_bias, 0, jnp.abs(weights)).sum()
            return 0.5 * misfit.mean() + jnp.asarray(penalty, x.dtype) * size

        def prune(weights: Array, size: Array) -> tuple[Array, Array]:
            rank = jnp.where(is_bias, -jnp.inf, -jnp.abs(weights)).argsort().argsort()
            weights = _descend(cost, usable & (rank <= size), _STEPS_AFTER_PRUNING, weights)
            return weights, weights[:-1]

        starts = jax.random.normal(key, (n_restarts, len(rows)), x.dtype) / len(rows) ** 0.5
        fits = jax.vmap(functools.partial(_descend, cost, usable, _FIRST_STEPS))(starts)
        best = fits[jax.vmap(cost)(fits).argmin()]
        pruned = lax.scan(prune, best, _sizes(x.shape[1], most))[1]
        return pruned[::-1][:most] * (per_unit * span / 4)[None]

    return lax.map(fit, (y.T, keys))


def _sizes(n_inputs: int, most: int) -> Array:
    """Down by a quarter at a time to `most`, then one at a time."""
    coarse = (n_inputs * 0.75 ** np.arange(1, 64)).astype(int)
    return jnp.asarray([*np.unique(coarse[coarse > most])[::-1], *range(most, 0, -1)])


def _descend(
    cost: Callable[[Array], Array], free: Bool[Array, " weights"], n_steps: int, start: Array
) -> Array:
    """Adam, with the weights that are not `free` held at zero."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, n_steps))

    def step(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        weights, memory = state
        change, memory = optimiser.update(jax.grad(cost)(weights), memory)
        return weights + jnp.where(free, jnp.asarray(change, weights.dtype), 0), memory

    start = jnp.where(free, start, 0)
    return lax.fori_loop(0, n_steps, step, (start, optimiser.init(start)))[0]
