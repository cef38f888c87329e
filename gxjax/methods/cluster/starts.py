"""Starting log densities, from centres that greedy k-means++ spreads over the points."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32, PRNGKeyArray

from gxjax.methods.cluster.expectation import pack_quadratic
from gxjax.methods.cluster.posterior import UNUSED
from gxjax.numerics.precision import einsum, matmul

_MOST_CANDIDATES = 4096
# Multiplies distances to the starting centres, so that the first assignment is all but hard.
_SHARPNESS = 1e3


@functools.partial(jax.jit, static_argnames="n_slots")
def seeded_starts(
    whitened: Float[Array, "n d"],
    root: Float[Array, "d d"],
    sizes: Int32[Array, " fits"],
    keys: PRNGKeyArray,
    n_slots: int,
) -> Float[Array, "fits K features"]:
    """Give each point to its nearest seed in the original metric, which whitening would blur."""
    root = root / jnp.linalg.norm(root)
    original = matmul(whitened, root.T)
    centres = jax.vmap(lambda key: _seed_centres(original, n_slots, key))(keys)
    used = jnp.arange(n_slots, dtype=sizes.dtype)[None] < sizes[:, None]
    constant = jnp.where(used, -0.5 * _SHARPNESS * (centres**2).sum(-1), UNUSED)
    flat = jnp.zeros((*used.shape, *root.shape), root.dtype)
    return pack_quadratic(constant, _SHARPNESS * einsum("fki,ij->fkj", centres, root), flat)


def _seed_centres(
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
