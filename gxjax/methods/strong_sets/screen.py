"""Float32 bounds on ε_σ for every set in a tile, to decide which are worth scoring exactly.

A bound is NaN where float32 cannot promise it. All the arithmetic for a set is of kinds that XLA
fuses into one loop, so that a tile costs no memory but its mask.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float32, Int32

from gxjax.methods.strong_sets.ranking import Threshold
from gxjax.methods.strong_sets.scoring import SearchProblem
from gxjax.numerics.precision import matmul, ratio_or_zero
from gxjax.numerics.tiles import even_tile, pad_to, to_tiles
from gxjax.numerics.xla import materialise

# Φ(t) − ½ is within 0.00135 of SCALE × septic(t). The rest of SLACK covers rounding.
CLIP, SCALE, SLACK = 2.8, -2.3409338e-4, 0.002
# The bound of a set whose margins all pass CLIP, with room for rounding.
_SATURATED = 0.00135 - SLACK + 5e-5
# Past this, rounding could use up its share of SLACK.
_WORST_CONDITION = 2000.0
_MOST_UNROLLED = 64

Entries = dict[tuple[int, int], Array]


class ScreenGenes(eqx.Module):
    """The screen's view of `edge` genes, each over its SD. Samples come in unrolled chunks."""

    values: Float32[Array, "*blocks chunks chunk edge"]
    label_covariance: Float32[Array, "*blocks edge"]
    inverse_variance: Float32[Array, "*blocks edge"]
    squared_spread: Float32[Array, "*blocks edge"]
    single_error: Float32[Array, "*blocks edge"]
    gene: Int32[Array, "*blocks edge"]
    place: Int32[Array, "*blocks edge"]


class ScreenSamples(eqx.Module):
    """The screen's view of the samples. Within `doubt` of the boundary, a side is unknown."""

    shares: Float32[Array, "chunks chunk"]
    signs: Float32[Array, "chunks chunk"]
    offset: Float32[Array, ""]
    doubt: Float32[Array, ""]
    sharp: bool = eqx.field(static=True)


def bytes_per_set(n_samples: int) -> int:
    """The screen's memory for a set. Between chunks of samples it keeps the classifier too."""
    return 4 if n_samples <= _MOST_UNROLLED else 32


def screen_inputs(
    search: SearchProblem, order: Int32[Array, " kept"], edges: Sequence[int]
) -> tuple[list[ScreenGenes], ScreenSamples]:
    """Cut genes into blocks for each axis. An unusable gene, or padding, has the `place` 0."""
    genes, chunk = search.genes.at(order), even_tile(len(search.labels), _MOST_UNROLLED)
    inverse_sd = ratio_or_zero(1, jnp.sqrt(genes.variance))
    unit = genes.variance.max()  # ε_σ has no units; this keeps float32 in range
    values = pad_to(genes.centred * inverse_sd[:, None], chunk, axis=1)
    scores = (
        values.reshape(len(values), -1, chunk),
        genes.label_covariance * inverse_sd,
        unit * inverse_sd**2,
        (search.sigma * genes.class_sd) ** 2 / unit,
        search.single_error[order],
    )
    places = jnp.where(search.usable[order], jnp.arange(len(values), dtype=jnp.int32) + 1, 0)
    whole = ScreenGenes(*[a.astype(jnp.float32) for a in scores], gene=order, place=places)
    blocks = {
        edge: jax.tree.map(lambda a, edge=edge: jnp.moveaxis(to_tiles(a, edge), 1, -1), whole)
        for edge in set(edges)
    }
    about = (
        to_tiles(search.shares, chunk),
        to_tiles(2 * search.labels - 1, chunk),
        matmul(search.shares, search.labels) - 0.5,
        5e-4 + 1e-4 * jnp.abs(values).max(),
    )
    samples = ScreenSamples(*(a.astype(jnp.float32) for a in about), sharp=search.sharp)
    return [blocks[edge] for edge in edges], samples


def may_enter(
    tile: Sequence[ScreenGenes],
    samples: ScreenSamples,
    threshold: Threshold,
    improvement: bool,
    anchored: bool,
) -> Bool[Array, "*edges"]:
    """A mask of the sets whose bounds meet the threshold, with each set in only one order."""
    size = len(tile)
    laid = [_laid(block, axis, size) for axis, block in enumerate(tile)]
    rising = [a.place < b.place for a, b in itertools.pairwise(laid)]
    real = functools.reduce(operator.and_, rising, laid[0].place > 0)
    pairs, improving = correlations(tile, samples), jnp.float32(-jnp.inf)
    if improvement:
        subsets = materialise(lambda: _subset_errors(tile, pairs, samples, anchored))
        improving = functools.reduce(jnp.minimum, subsets) - threshold.improvement.astype(
            jnp.float32
        )

    most, shrink = threshold.error.astype(jnp.float32), jnp.float32(1)
    if not samples.sharp:
        # An error below SLACK cannot be seen, but it needs every margin to be at least `least`.
        # Shrinking the margins moves that point to CLIP.
        lightest = jnp.where(samples.shares > 0, samples.shares, 1).min()
        least = -ndtri((most / lightest).clip(1e-30, 0.5))
        tiny = (least > 2) & (improving < 0)
        most, shrink = jnp.where(tiny, _SATURATED, most), jnp.where(tiny, 1.01 * CLIP / least, 1)
    early = functools.reduce(operator.or_, [block.gene <= threshold.gene for block in laid])
    most = jnp.maximum(jnp.where(early, most, -jnp.inf), improving)
    return real & ~(error_bound(tile, pairs, samples, -1, shrink) > most)


def correlations(tile: Sequence[ScreenGenes], samples: ScreenSamples) -> Entries:
    """Correlate the genes of each two axes."""
    flat = [block.values.reshape(samples.shares.size, -1) for block in tile]
    return {
        (i, j): matmul((flat[i] * samples.shares.reshape(-1, 1)).T, flat[j])
        for i, j in itertools.combinations(range(len(tile)), 2)
    }


def _subset_errors(
    tile: Sequence[ScreenGenes], pairs: Entries, samples: ScreenSamples, anchored: bool
) -> list[Array]:
    """Bound the subsets' errors from above. The two weaker genes are seldom best, so skipped."""
    size, singles = len(tile), [block.single_error + 1e-6 for block in tile]
    if size == 2:
        return [_on_axes(single, [axis], size) for axis, single in enumerate(singles)]
    bounds = []
    for axis in (1, 2):
        bound = error_bound([tile[0], tile[axis]], {(0, 1): pairs[0, axis]}, samples, 1)
        bound = jnp.fmin(bound, singles[0][:, None])
        bound = bound if anchored else jnp.minimum(bound, singles[axis][None])
        bounds.append(_on_axes(bound, [0, axis], size))
    return bounds


def error_bound(
    tile: Sequence[ScreenGenes],
    pairs: Entries,
    samples: ScreenSamples,
    side: int,
    shrink: Array | float = 1.0,
) -> Float32[Array, "*edges"]:
    """Bound each set's error, from below if `side` is −1, and from above if it is 1."""
    laid = [_laid(block, axis, len(tile)) for axis, block in enumerate(tile)]
    squared_spread = functools.reduce(jnp.maximum, [block.squared_spread for block in laid])
    ridges = [squared_spread * block.inverse_variance for block in laid]
    direction, determinant = _direction(laid, pairs, ridges)
    diagonal = functools.reduce(operator.mul, [1 + ridge for ridge in ridges])
    squared_width = _total(v * v * ridge for v, ridge in zip(direction, ridges, strict=True))
    length = _total(map(jnp.abs, direction))

    if samples.sharp:
        scale = 1.0
        doubt = side * (4 * jnp.sqrt(squared_width) + samples.doubt * (length + determinant))
        trusted = 10 * diagonal <= _WORST_CONDITION * determinant
    else:
        scale, doubt = _inverse_root(squared_width) * shrink, None
        trusted = diagonal * (1 + length * scale) <= _WORST_CONDITION * determinant
        trusted &= squared_width > 1e-30
    slopes, intercept = [v * scale for v in direction], samples.offset * determinant * scale

    # As a function of its own it is traced once, and not for every sample. XLA inlines it.
    @jax.jit
    def add_sample(total: Array, values: list[Array], share: Array, sign: Array) -> Array:
        t = _total([intercept, *map(jnp.multiply, slopes, values)])
        return total + share * (septic(t) if doubt is None else jnp.float32(t * sign < doubt))

    def add_chunk(total: Array, chunk: tuple[list[Array], Array, Array]) -> tuple[Array, None]:
        # Without the barrier XLA fuses the chunk's slicing into the loop, five times slower.
        values, shares, signs = lax.optimization_barrier(chunk)
        for share, sign, *sample in zip(*map(jnp.unstack, (shares, signs, *values)), strict=True):
            total = add_sample(total, sample, share, sign)
        return total, None

    shares = samples.shares if samples.sharp else SCALE * samples.shares * samples.signs
    chunks = [block.values for block in laid], shares, samples.signs
    total = lax.scan(add_chunk, jnp.zeros_like(determinant), chunks)[0]
    bound = total + side * 1e-4 if samples.sharp else 0.5 + side * SLACK - total
    return jnp.where(trusted & (squared_width < 1e37), bound, jnp.nan)


def septic(t: Array) -> Array:
    """An odd polynomial of the clipped margin, in four operations."""
    t = jnp.clip(t, -CLIP, CLIP)
    u = t * t - 8.2031974
    return t * (u * (u * u + 47.498066) - 743.46275)


def _direction(
    laid: Sequence[ScreenGenes], pairs: Entries, ridges: Sequence[Array]
) -> tuple[list[Array], Array]:
    """The classifier's weights times the determinant of its system, and that determinant."""
    size = len(laid)
    system = {(i, i): 1 + ridge for i, ridge in enumerate(ridges)}
    for (i, j), correlation in pairs.items():
        system[i, j] = system[j, i] = _on_axes(correlation, [i, j], size)
    adjugate = _adjugate(system, size)
    direction = [
        _total(adjugate[i, j] * laid[j].label_covariance for j in range(size)) for i in range(size)
    ]
    return direction, _total(system[0, j] * adjugate[0, j] for j in range(size))


def _adjugate(a: Entries, size: int) -> Entries:
    """The adjugate of a symmetric matrix of order 2 or 3."""
    if size == 2:
        return {(0, 0): a[1, 1], (1, 1): a[0, 0], (0, 1): -a[0, 1], (1, 0): -a[0, 1]}
    adjugate = {}
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        p, q, r, s = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        adjugate[i, j] = adjugate[j, i] = a[p, r] * a[q, s] - a[p, s] * a[q, r]
    return adjugate


def _inverse_root(x: Float32[Array, "..."]) -> Float32[Array, "..."]:
    """1/√x to 5e-6, by Newton's method. XLA would end the fused loop at `rsqrt` or a division."""
    guess = 0x5F375A86 - (lax.bitcast_convert_type(x, jnp.int32) >> 1)
    y = lax.bitcast_convert_type(guess, jnp.float32)
    for _ in range(2):
        y *= 1.5 - 0.5 * x * y * y
    return y


def _laid(block: ScreenGenes, axis: int, size: int) -> ScreenGenes:
    return jax.tree.map(lambda values: _on_axes(values, [axis], size), block)


def _on_axes(values: Array, axes: Sequence[int], size: int) -> Array:
    """Lay the last axes of `values` along the given axes of a tile with `size` dimensions."""
    return jnp.expand_dims(values, [axis - size for axis in range(size) if axis not in axes])


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)
