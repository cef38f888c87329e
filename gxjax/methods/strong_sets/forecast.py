"""Forecasting how much of a guard's search the genes' reach will leave to be screened."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gxjax.methods.strong_sets.problem import prepare_search
from gxjax.methods.strong_sets.reach import within_reach
from gxjax.methods.strong_sets.scoring import score
from gxjax.numerics.tiles import to_tiles

_LEADING_GENES, _SETS_TRIED = 16, 2**14
# The forecast decides what is run, so it takes the same bricks on every device.
_EDGES = {2: (32, 32), 3: (8, 32, 32)}


@functools.partial(jax.jit, static_argnames="size")
def share_screened(
    x: Float[Array, "genes samples"],
    labels: Float[Array, " samples"],
    weights: Float[Array, " samples"],
    sigma: Float[Array, ""],
    caps: Float[Array, " caps"],
    size: int,
) -> Float[Array, " caps"]:
    """For each cap on the error. The most promising genes' sets will lower any cap at once."""
    search = prepare_search(x, labels, sigma, weights)
    leading = np.array(list(itertools.combinations(range(min(_LEADING_GENES, len(x))), size)))
    seed = score(search, search.order[leading], False).error.min()
    places = np.sort(np.random.default_rng(0).integers(len(x), size=(size, _SETS_TRIED)), axis=0)

    def share(cap: Array) -> Array:
        reach = search.reach.towards(jnp.fmin(cap, seed))[search.order]
        axes = zip(_EDGES[size], places, strict=True)
        parts = [to_tiles(reach, edge).max(1)[place // edge] for edge, place in axes]
        return within_reach(sum(parts[1:], parts[0])).mean()

    return jax.vmap(share)(caps)
