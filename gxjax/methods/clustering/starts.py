"""Starting centres by greedy k-means++."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from gxjax.numerics.precision import matmul

_MOST_CANDIDATES = 4096


def seed_centres(
    points: Float[Array, "n d"], n_centres: int, key: PRNGKeyArray
) -> Float[Array, "K d"]:
    """Spread centres over centred points. The first k of them are a good start for k components."""
    sample_key, first_key, trial_key = jax.random.split(key, 3)
    if len(points) > _MOST_CANDIDATES:
        sample = jax.random.randint(sample_key, (_MOST_CANDIDATES,), 0, len(points), jnp.int32)
        points = points[sample]
    lengths = (points**2).sum(1)

    def distances(chosen: Array) -> Array:
        return (
            lengths[chosen][:, None] + lengths[None] - 2 * matmul(points[chosen], points.T)
        ).clip(0)

    def add_centre(nearest: Array, draws: Array) -> tuple[Array, Array]:
        running = jnp.cumsum(nearest)
        trials = (running[None, :-1] < draws[:, None] * running[-1]).sum(1, dtype=jnp.int32)
        after = jnp.minimum(nearest[None], distances(trials))
        best = after.sum(1).argmin()
        return after[best], trials[best]

    first = jax.random.randint(first_key, (1,), 0, len(points), jnp.int32)
    n_trials = 2 + int(math.log(n_centres))
    draws = jax.random.uniform(trial_key, (n_centres - 1, n_trials), jnp.float32)
    others = lax.scan(add_centre, distances(first)[0], draws.astype(points.dtype))[1]
    return points[jnp.concatenate([first, others])]
