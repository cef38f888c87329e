"""A float32 estimate of ε_σ for every pair or triple in a cube of gene blocks.

The estimate is within SLACK of the true error, or NaN where float32 cannot promise that.
It only decides which sets are worth scoring exactly.
"""

import functools
import itertools
import operator
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32

from gxjax.methods.strong_sets.spread import GeneSummary
from gxjax.numerics.platform import on_gpu
from gxjax.numerics.precision import matmul
from gxjax.numerics.tiles import even_tile, pad_to, to_tiles

# Φ(t) − ½ as an odd quintic in t, clipped to ±CLIP. The rest of SLACK covers rounding.
QUINTIC, CLIP = (0.38914, -0.05087, 0.003272), 2.5
SLACK = 0.005
# Past this ratio of a system's diagonal product to its determinant, its adjugate cancels.
_WORST_CONDITION = 1000.0
_MOST_UNROLLED = 42


class Block(eqx.Module):
    """The screen's view of `edge` genes. Samples come in chunks that are unrolled."""

    centred: Float32[Array, "*blocks chunks chunk edge"]
    variance: Float32[Array, "*blocks edge"]
    label_covariance: Float32[Array, "*blocks edge"]
    inverse_spread: Float32[Array, "*blocks edge"]


class Samples(eqx.Module):
    """Each sample's share, and that share with its class's sign."""

    shares: Float32[Array, "chunks chunk"]
    signed: Float32[Array, "chunks chunk"]
    offset: Float32[Array, ""]


def screen_inputs(
    genes: GeneSummary, labels: Array, shares: Array, sigma: Array, edge: int
) -> tuple[Block, Samples]:
    chunk = even_tile(len(labels), _MOST_UNROLLED)
    unit = jnp.sqrt(genes.variance.max())  # ε_σ has no units; this keeps float32 in range
    centred = pad_to(to_tiles(genes.centred / unit, edge), chunk, axis=2)
    blocks = Block(
        centred=centred.mT.reshape(len(centred), -1, chunk, edge),
        variance=to_tiles(genes.variance / unit**2, edge),
        label_covariance=to_tiles(genes.label_covariance / unit, edge),
        inverse_spread=to_tiles(unit / (sigma * genes.class_sd), edge),
    )
    offset = matmul(shares, labels) - 0.5
    samples = Samples(to_tiles(shares, chunk), to_tiles((2 * labels - 1) * shares, chunk), offset)
    return jax.tree.map(lambda a: a.astype(jnp.float32), (blocks, samples))


def on_axes(values: Array, axes: Sequence[int], size: int) -> Array:
    """Lay the last axes of `values` along the given axes of a cube with `size` dimensions."""
    return jnp.expand_dims(values, [axis - size for axis in range(size) if axis not in axes])


def screen(cube: Sequence[Block], samples: Samples) -> Float32[Array, "*edges"]:
    """The estimate for each way of taking one gene from each of two or three blocks."""
    size = len(cube)
    laid = [jax.tree.map(lambda a, i=i: on_axes(a, [i], size), b) for i, b in enumerate(cube)]
    inverse_spread = functools.reduce(jnp.minimum, [block.inverse_spread for block in laid])

    # The system (C/s² + I) v = c, whose solution points the same way as the classifier.
    system = {(i, i): laid[i].variance * inverse_spread**2 + 1 for i in range(size)}
    for i, j in itertools.combinations(range(size), 2):
        weighted = (cube[i].centred * samples.shares[..., None]).reshape(samples.shares.size, -1)
        covariance = matmul(weighted.T, cube[j].centred.reshape(weighted.shape))
        system[i, j] = system[j, i] = on_axes(covariance, [i, j], size) * inverse_spread**2
    adjugate = _adjugate(system, size)
    determinant = _total([system[0, j] * adjugate[0, j] for j in range(size)])
    direction = [
        _total([adjugate[i, j] * laid[j].label_covariance for j in range(size)])
        for i in range(size)
    ]
    inverse_length = lax.rsqrt(_total([v * v for v in direction]))
    slopes = [v * (inverse_length * inverse_spread) for v in direction]
    intercept = samples.offset * determinant * inverse_length / inverse_spread
    diagonal = functools.reduce(operator.mul, [system[i, i] for i in range(size)])
    trusted = (diagonal <= _WORST_CONDITION * determinant) & (inverse_length < 1e15)
    intercept = jnp.where(trusted, intercept, jnp.nan)

    def add_chunk(correct: Array, chunk: tuple[list[Array], Array]) -> tuple[Array, None]:
        # Without the barrier XLA fuses the chunk's slicing into the loop, five times slower.
        values, weights = lax.optimization_barrier(chunk)
        for k, weight in enumerate(weights):
            t = _total([intercept, *(w * x[k] for w, x in zip(slopes, values, strict=True))])
            t = lax.clamp(jnp.float32(-CLIP), t, jnp.float32(CLIP))
            correct = correct + _weighted_quintic(t, weight)
        return correct, None

    chunks = [block.centred for block in laid], samples.signed
    return 0.5 - lax.scan(add_chunk, jnp.zeros_like(intercept), chunks)[0]


def _weighted_quintic(t: Array, weight: Array) -> Array:
    """A GPU is short of loads and a CPU of multiplications, so each weighs in its own way."""
    linear, cubic, quintic = QUINTIC if on_gpu() else (weight * c for c in QUINTIC)
    square = t * t
    return (weight * t if on_gpu() else t) * (linear + square * (cubic + square * quintic))


def _total(terms: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _adjugate(a: dict[tuple[int, int], Array], size: int) -> dict[tuple[int, int], Array]:
    """Of a symmetric matrix of order 2 or 3."""
    if size == 2:
        return {(0, 0): a[1, 1], (1, 1): a[0, 0], (0, 1): -a[0, 1], (1, 0): -a[0, 1]}
    adjugate = {}
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        p, q, r, s = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        adjugate[i, j] = adjugate[j, i] = a[p, r] * a[q, s] - a[p, s] * a[q, r]
    return adjugate
