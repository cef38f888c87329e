"""The inner loop: under how many permutations some marker reaches a gene's threshold.

A level is a set of markers, the first `ends[level]` of them. The sets are nested, so one running
maximum serves them all, and a search over sets costs no more than its largest.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Int32

from gxjax.methods.classify import hopper
from gxjax.numerics.precision import matmul
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles
from gxjax.numerics.xla import materialise, on_gpu, on_hopper

_OUT_OF_REACH = -4.0


def count_reaching(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    thresholds: Float[Array, "genes levels"],
    ends: Int32[Array, " levels"],
    excluded: Bool[Array, "genes markers"] | None = None,
) -> Int32[Array, "genes levels"]:
    """Count the permutations of the markers under which one reaches each threshold.

    Profiles are unit rows. Rows of −1 among the permutations are padding.
    """

    def plain() -> Array:
        return plain_count(genes, markers, permutations, thresholds, ends, excluded)

    def fused() -> Array:
        place = jnp.arange(len(markers), dtype=ends.dtype)
        present = markers[jnp.where(place < ends[0], place, 0)]
        return hopper.count(genes, present, permutations, thresholds[:, 0])[:, None]

    def on_cuda() -> Array:
        return fused() if excluded is None else lax.cond(excluded.any(), plain, fused)

    if on_hopper() and hopper.supports(genes) and len(ends) == 1:
        return lax.platform_dependent(cuda=on_cuda, default=plain)
    return plain()


def plain_count(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    thresholds: Float[Array, "genes levels"],
    ends: Int32[Array, " levels"],
    excluded: Bool[Array, "genes markers"] | None = None,
) -> Int32[Array, "genes levels"]:
    """`count_reaching` for any device."""
    unrolled = _is_unrolled(genes.shape[1])
    width = min(len(markers), 16 if on_gpu() else 8)
    gene_tile = even_tile(
        len(genes), 16384 if on_gpu() else 2560 if unrolled else 640, multiple=min(32, len(genes))
    )
    shuffle_tile = even_tile(len(permutations), 256 if unrolled or on_gpu() else 128)

    # Tiles of markers count back from a level's end, so the first may hang over the start.
    def overhanging(columns: Array) -> Array:
        return jnp.pad(columns, [(0, 0), (width, 0)], mode="edge")

    lowest = thresholds.min(1, keepdims=True)
    offsets = -lowest
    if excluded is not None:
        offsets = jnp.where(overhanging(excluded), _OUT_OF_REACH, offsets)
    columns = overhanging(markers.T)
    # A centred marker's last value is minus the sum of the others, which saves one term.
    terms = genes[:, :-1] - genes[:, -1:]
    gene_tiles = jax.tree.map(
        lambda part: to_tiles(part, gene_tile).mT, (terms, offsets, thresholds - lowest)
    )

    def add(counts: Array, shuffles: tuple[Array, Array]) -> tuple[Array, None]:
        order, real = shuffles
        shuffled = columns[order[:, :-1]]
        shuffled = shuffled if unrolled else jnp.moveaxis(shuffled, 2, 0)

        def count(tile: tuple[Array, Array, Array]) -> Array:
            return _count_tile(*tile, shuffled, real, ends, width)

        return counts + lax.map(count, gene_tiles), None

    shuffles = to_tiles(permutations, shuffle_tile), to_tiles(permutations[:, 0] >= 0, shuffle_tile)
    counts = lax.scan(add, jnp.zeros(gene_tiles[2].shape, jnp.int32), shuffles)[0]
    return from_tiles(counts.mT, len(genes))


def _count_tile(
    genes: Float[Array, "terms genes"],
    offsets: Float[Array, "#markers genes"],
    thresholds: Float[Array, "levels genes"],
    shuffled: Float[Array, "B terms markers"] | Float[Array, "markers B terms"],
    real: Bool[Array, " B"],
    ends: Int32[Array, " levels"],
    width: int,
) -> Int32[Array, "levels genes"]:
    """How often the largest product plus offset reaches each level's threshold, of 0 or more.

    Short profiles take multiply-adds that never leave the registers. Long ones take a product, and
    have the markers first so that it needs no copy.
    """
    unrolled = _is_unrolled(len(genes) + 1)

    def meet(start: Array, largest: Array) -> Array:
        markers = lax.dynamic_slice_in_dim(shuffled, start, width, axis=2 if unrolled else 0)
        if len(offsets) == 1:
            own = jnp.repeat(offsets, width, axis=0)
        else:  # fused with the multiply-adds, this slice would stop them being vectorised
            own = materialise(lambda: lax.dynamic_slice_in_dim(offsets, start, width))
        for excess in (_multiply_adds if unrolled else _product)(genes, markers, own):
            largest = jnp.maximum(largest, _bits(excess))
        return largest

    def finish(largest: Array, level: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        begin, end, threshold = level
        n_tiles = (end - begin + width - 1) // width
        largest = lax.fori_loop(0, n_tiles, lambda i, most: meet(end - i * width, most), largest)
        reached = (largest >= _bits(threshold)[None]) & real[:, None]
        return largest, reached.sum(0, dtype=jnp.int32)

    unreached = _bits(jnp.full((len(real), genes.shape[1]), _OUT_OF_REACH, genes.dtype))
    return lax.scan(finish, unreached, (jnp.pad(ends[:-1], (1, 0)), ends, thresholds))[1]


def _bits(values: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """View floats as integers, which keep their sign and, if positive, their order.

    An integer maximum has no NaN to look for, and leaves the floating-point units to multiply.
    """
    return lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}"))


def _is_unrolled(length: int) -> bool:
    """Whether a profile is short enough for XLA to fuse its multiply-adds into one loop."""
    return length <= (24 if on_gpu() else 48)


def _product(
    genes: Float[Array, "terms genes"],
    markers: Float[Array, "width B terms"],
    offsets: Float[Array, "width genes"],
) -> list[Float[Array, "B genes"]]:
    products = matmul(markers.reshape(-1, len(genes)), genes).reshape(*markers.shape[:2], -1)
    return [product + offset[None] for product, offset in zip(products, offsets, strict=True)]


def _multiply_adds(
    genes: Float[Array, "terms genes"],
    markers: Float[Array, "B terms width"],
    offsets: Float[Array, "width genes"],
) -> list[Float[Array, "B genes"]]:
    markers = lax.optimization_barrier(markers)
    excesses, rows = list(offsets[:, None]), [row[None] for row in genes]
    # These hundreds of steps trace far sooner in `lax` than with operators and indexing.
    for k in range(len(excesses)):
        for i, row in enumerate(rows):
            column = lax.slice(markers, (0, i, k), (len(markers), i + 1, k + 1))
            excesses[k] = lax.add(excesses[k], lax.mul(row, lax.squeeze(column, [2])))
    return excesses
