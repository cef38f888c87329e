"""Growing sets by one gene, which takes a search past the sizes that can be exhausted."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int32

from gxjax.methods.strong_sets.problem import Search
from gxjax.methods.strong_sets.ranking import BestSets, Sets, merge_sets, no_sets
from gxjax.methods.strong_sets.scoring import score
from gxjax.numerics.tiles import from_tiles, to_tiles
from gxjax.numerics.xla import on_gpu

BEAM_WIDTH = 32


@functools.partial(jax.jit, static_argnames=("top", "improvement"))
def extend(
    search: Search, parents: Int32[Array, "parents size"], top: int, improvement: bool
) -> BestSets:
    """The best sets that add one gene to a parent. A parent with the genes −1 is an empty slot.

    The list by improvement is drawn from each parent's `top` children by error.
    """
    candidates = jnp.arange(len(search.order), dtype=jnp.int32)[:, None]

    def best_children(parent: Array) -> Sets:
        members = jnp.broadcast_to(parent[None], (len(candidates), len(parent)))
        children = _scored(search, jnp.hstack([members, candidates]), False)
        real = search.usable & (members != candidates).all(1)
        children = children.only(real & (search.usable[parent] & (parent >= 0)).all())
        return children.leading(children.error, top)

    genes = lax.map(best_children, parents).genes.reshape(-1, parents.shape[1] + 1)
    genes = jnp.stack(lax.sort(tuple(jnp.sort(genes, 1).T), num_keys=genes.shape[1]), 1)
    repeated = jnp.append(False, (genes[1:] == genes[:-1]).all(1))
    return listed(search, jnp.where(repeated[:, None], -1, genes), top, improvement)


@functools.partial(jax.jit, static_argnames=("top", "improvement"))
def listed(search: Search, genes: Int32[Array, "n size"], top: int, improvement: bool) -> BestSets:
    """Both lists of these distinct sets."""
    real = (search.usable[genes] & (genes >= 0)).all(1)
    sets = _scored(search, genes, improvement).only(real)
    best = BestSets(sets, sets.only(~jnp.isnan(sets.improvement)))
    return merge_sets(no_sets(top, genes.shape[1], search.sigma.dtype), best)


def _scored(search: Search, genes: Int32[Array, "n size"], improvement: bool) -> Sets:
    subsets = 2 ** genes.shape[1] if improvement else 1
    batch = max((2**22 if on_gpu() else 2**16) // (subsets * len(search.labels)), 1)
    tiles = to_tiles(genes, min(batch, len(genes)))
    sets = lax.map(lambda tile: score(search, tile, improvement), tiles)
    return jax.tree.map(lambda part: from_tiles(part, len(genes)), sets)
