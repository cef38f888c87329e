"""How often a shuffled profile correlates with some marker as well as the real profile does."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, PRNGKeyArray

from gxjax.methods.classification import hopper
from gxjax.numerics.platform import on_gpu, on_hopper
from gxjax.numerics.precision import as_float, centre, einsum, matmul, ratio_or_zero
from gxjax.numerics.resampling import random_permutations
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles

# Correlations this close are tied. It is well above float32's error on unit vectors.
TIE = 1e-5
_LONGEST_UNROLLED = 24


class CorrelationTest(eqx.Module):
    """Each gene's best correlation with a marker, which marker that is, and its p-value."""

    r_max: Float[Array, " genes"]
    nearest: Int32[Array, " genes"]
    count: Int32[Array, " genes"]
    p: Float[Array, " genes"]


def unit_profiles(profiles: Float[Array, "genes m"]) -> Float[Array, "genes m"]:
    """Centre and scale to length 1, so that products are correlations. Constants become zero."""
    centred = centre(profiles)
    return ratio_or_zero(centred, jnp.linalg.norm(centred, axis=1, keepdims=True))


@functools.partial(jax.jit, static_argnames=("n_permutations", "count_ties"))
def correlation_pvalues(
    profiles: Float[ArrayLike, "genes m"],
    markers: Float[ArrayLike, "markers m"],
    key: PRNGKeyArray,
    n_permutations: int = 10_000,
    *,
    count_ties: bool = True,
) -> CorrelationTest:
    """Test each profile's largest Pearson correlation with a marker against its own shuffles.

    All genes share the permutations. With b shuffles that do at least as well, p is
    (b + 1)/(B + 1). `count_ties=False` is the published rule: the share that do strictly better.
    A constant or incomplete profile gets NaN, and such a marker is ignored.
    """
    profiles = as_float(profiles)
    permutations = random_permutations(key, n_permutations, profiles.shape[1])
    markers = jnp.asarray(markers, profiles.dtype)
    return correlation_test(profiles, markers, permutations, count_ties=count_ties)


@functools.partial(jax.jit, static_argnames=("count_ties", "count_dtype"))
def correlation_test(
    profiles: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    *,
    count_ties: bool = True,
    count_dtype: type | None = None,
) -> CorrelationTest:
    """`correlation_pvalues` on given permutations, which are applied to the markers.

    The shuffles may be counted in a narrower `count_dtype` than the rest is computed in.
    """
    genes, markers = unit_profiles(profiles), unit_profiles(markers)
    usable = (markers != 0).any(1)
    stand_in = jnp.where(usable, jnp.arange(len(markers)), usable.argmax())
    markers = markers[stand_in]
    correlations = matmul(genes, markers.T)
    r_max = correlations.max(1)
    threshold, dtype = r_max + (-TIE if count_ties else TIE), count_dtype or genes.dtype
    count = count_reaching(
        genes.astype(dtype), markers.astype(dtype), permutations, threshold.astype(dtype)
    )
    extra = int(count_ties)
    p = (count + extra).astype(genes.dtype) / (len(permutations) + extra)
    valid = (genes != 0).any(1) & usable.any()
    nearest = stand_in[correlations.argmax(1)].astype(jnp.int32)
    return CorrelationTest(
        jnp.where(valid, r_max, jnp.nan), nearest, count, jnp.where(valid, p, jnp.nan)
    )


def count_reaching(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    threshold: Float[Array, " genes"],
) -> Int32[Array, " genes"]:
    """For each unit profile, the permutations under which some marker reaches its threshold."""
    arguments = (genes, markers, permutations, threshold)
    if on_hopper() and hopper.supports(genes):
        return lax.platform_dependent(*arguments, cuda=hopper.count, default=plain_count)
    return plain_count(*arguments)


def plain_count(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    threshold: Float[Array, " genes"],
) -> Int32[Array, " genes"]:
    """`count_reaching` for any device."""
    unrolled = genes.shape[1] <= _LONGEST_UNROLLED
    reaches = _reaches_unrolled if unrolled else _reaches_by_product
    gene_tile = even_tile(len(genes), 16384 if on_gpu() else 2560 if unrolled else 512, multiple=32)
    shuffle_tile = even_tile(len(permutations), 256)
    shuffles = to_tiles(permutations, shuffle_tile), to_tiles(permutations[:, 0] >= 0, shuffle_tile)
    gene_tiles = to_tiles(genes, gene_tile).mT, to_tiles(threshold, gene_tile)
    marker_tiles = to_tiles(markers, _marker_tile(len(markers), unrolled), mode="edge")

    def add(counts: Array, tile: tuple[Array, Array]) -> tuple[Array, None]:
        order, real = tile
        shuffled = marker_tiles[:, :, order]

        def count(gene_tile: tuple[Array, Array]) -> Array:
            return (reaches(*gene_tile, shuffled) & real[:, None]).sum(0, dtype=jnp.int32)

        return counts + lax.map(count, gene_tiles), None

    counts = lax.scan(add, jnp.zeros(gene_tiles[1].shape, jnp.int32), shuffles)[0]
    return from_tiles(counts, len(genes))


def _marker_tile(n_markers: int, unrolled: bool) -> int:
    """Markers met in one pass: of the sizes that run well, the one that pads least."""
    sizes = range(16, 11, -1) if on_gpu() else range(8, 4, -1) if unrolled else range(4, 2, -1)
    return min(n_markers, min(sizes, key=lambda size: -n_markers % size))


def _reaches_unrolled(
    genes: Float[Array, "m genes"],
    threshold: Float[Array, " genes"],
    shuffled: Float[Array, "tiles markers B m"],
) -> Bool[Array, "B genes"]:
    """Short profiles: multiply-adds that never leave the registers."""
    # A centred profile's last value is minus the sum of the others, which saves one term.
    shuffled = shuffled[..., :-1] - shuffled[..., -1:]
    integer = jnp.dtype(f"int{8 * genes.dtype.itemsize}")

    def meet(signs: Array, markers: Array) -> tuple[Array, None]:
        markers = lax.optimization_barrier(markers)
        for marker in markers:
            excess = -threshold[None]
            for i in range(marker.shape[1]):
                excess = excess + genes[i][None] * marker[:, i, None]
            # And-ing sign bits leaves the floating-point units to the multiply-adds.
            signs &= lax.bitcast_convert_type(excess, integer)
        return signs, None

    all_short = jnp.full((shuffled.shape[2], len(threshold)), -1, integer)
    return lax.scan(meet, all_short, shuffled)[0] >= 0


def _reaches_by_product(
    genes: Float[Array, "m genes"],
    threshold: Float[Array, " genes"],
    shuffled: Float[Array, "tiles markers B m"],
) -> Bool[Array, "B genes"]:
    """Long profiles: matrix products of a size that stays in cache."""

    def meet(reached: Array, markers: Array) -> tuple[Array, None]:
        for correlations in einsum("kbm,mg->kbg", markers, genes):
            reached |= correlations >= threshold[None]
        return reached, None

    return lax.scan(meet, jnp.zeros((shuffled.shape[2], len(threshold)), bool), shuffled)[0]
