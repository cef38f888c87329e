"""Counting shuffles batch by batch, with each profile dropping out once it is decided."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.methods.classify.counting import count_reaching


def count_until_decided(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    batches: Int32[Array, "batches batch m"],
    thresholds: Float[Array, "genes levels"],
    ends: Int32[Array, " levels"],
    excluded: Bool[Array, "genes markers"],
    *,
    n_batches: Int32[Array, ""],
    enough: Int32[Array, ""],
    tile: int,
) -> tuple[Int32[Array, "genes levels"], Int32[Array, " genes"]]:
    """`count_reaching`, until a gene has `enough` at every level; and the batches that took.

    A NaN threshold asks for no count. Before each batch the undecided genes are packed into full
    tiles, so the time goes with their number, and no gene's result depends on another's.
    """
    wanted = ~jnp.isnan(thresholds)
    thresholds = jnp.where(wanted, thresholds, 2)

    def undecided(counts: Array) -> Array:
        return ((counts < enough) & wanted).any(1)

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < n_batches) & undecided(state[1]).any()

    def next_batch(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        batch, counts, taken = state
        left = undecided(counts)
        (queue,) = jnp.nonzero(left, size=len(genes) + tile, fill_value=len(genes))

        def next_tile(index: Array, counts: Array) -> Array:
            rows = lax.dynamic_slice_in_dim(queue, index * tile, tile)
            some, bars, barred = (
                part.at[rows].get(mode="fill", fill_value=0)
                for part in (genes, thresholds, excluded)
            )
            more = count_reaching(some, markers, batches[batch], bars, ends, barred)
            return counts.at[rows].add(more, mode="drop")

        counts = lax.fori_loop(0, (left.sum() + tile - 1) // tile, next_tile, counts)
        return batch + 1, counts, taken + left

    nothing = jnp.zeros(thresholds.shape, jnp.int32)
    return lax.while_loop(unfinished, next_batch, (jnp.int32(0), nothing, nothing[:, 0]))[1:]
