"""Finding the few True entries of a large mask, without a pass that XLA would do slowly."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int32, UInt32

from gxjax.numerics.xla import on_gpu

BITS = 32


def pack(masks: Bool[Array, "bricks ..."]) -> UInt32[Array, "bricks words"]:
    """Bit b of a brick's word w is its mask's flat entry b × words + w."""
    rows = jnp.unstack(masks.reshape(len(masks), BITS, -1), axis=1)
    bits = [
        lax.shift_left(lax.convert_element_type(row, np.uint32), np.uint32(bit))
        for bit, row in enumerate(rows)
    ]
    return functools.reduce(lax.bitwise_or, bits)


def running_count(words: UInt32[Array, "bricks words"]) -> Int32[Array, " all_words"]:
    return jnp.cumsum(lax.population_count(words).ravel(), dtype=jnp.int32)


def locate(
    words: UInt32[Array, "bricks words"], counts: Int32[Array, " all_words"], ranks: Array
) -> tuple[Int32[Array, " n"], Int32[Array, " n"]]:
    """The brick and the flat entry of the survivors with these ranks, given `running_count`."""
    # On a GPU each turn of a loop is a launch, which costs more than the unrolled program.
    method = "scan_unrolled" if on_gpu() else "scan"
    word = jnp.searchsorted(counts, ranks, side="right", method=method)
    word = word.clip(max=words.size - 1).astype(jnp.int32)
    tails = words.ravel()[word][:, None] >> jnp.arange(1, BITS, dtype=jnp.uint32)[None]
    still_there = lax.population_count(tails).astype(jnp.int32) >= (counts[word] - ranks)[:, None]
    brick, place = jnp.divmod(word, words.shape[1])
    return brick, still_there.sum(1, dtype=jnp.int32) * words.shape[1] + place
