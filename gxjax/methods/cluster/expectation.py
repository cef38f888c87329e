"""The E step of many fits at once, as two products with features that they all share.

A Gaussian's log density is linear in [1, x, upper triangle of xxᵀ], and a component's sufficient
statistics are the weighted sums of those same features.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gxjax.numerics.precision import einsum, matmul
from gxjax.numerics.tiles import even_tile, to_tiles
from gxjax.numerics.xla import on_gpu


class Summary(eqx.Module):
    """Sums over points. Summaries of different points merge by addition."""

    statistics: Float[Array, "fits K features"]
    entropy: Float[Array, " fits"]


def features(points: Float[Array, "d n"]) -> Float[Array, "features n"]:
    extended = jnp.concatenate([jnp.ones_like(points[:1]), points])
    row, column = np.triu_indices(len(extended))
    return extended[row] * extended[column]


def pack_quadratic(
    constant: Float[Array, "*batch"],
    linear: Float[Array, "*batch d"],
    form: Float[Array, "*batch d d"],
) -> Float[Array, "*batch features"]:
    """Coefficients of constant + linear·x + xᵀ form x, for a symmetric form."""
    row, column = np.triu_indices(linear.shape[-1])
    upper = form[..., row, column]
    upper = upper * jnp.broadcast_to(jnp.asarray(1 + (row != column), form.dtype), upper.shape)
    return jnp.concatenate([constant[..., None], linear, upper], axis=-1)


def unpack_statistics(
    statistics: Float[Array, "*batch features"], d: int
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch d"], Float[Array, "*batch d d"]]:
    """Σ 1, Σ x and Σ xxᵀ."""
    row, column = np.triu_indices(d)
    place = np.empty((d, d), np.int32)
    place[row, column] = place[column, row] = 1 + d + np.arange(len(row))
    return statistics[..., 0], statistics[..., 1 : 1 + d], statistics[..., place]


def summarise(
    points: Float[Array, "n d"],
    weights: Float[Array, "#fits n"],
    coefficients: Float[Array, "fits K features"],
) -> Summary:
    """Assign whitened points softly by their log densities, and sum what each component gets."""
    n_fits, n_slots, _ = coefficients.shape
    # On a CPU, many components make tiles worth sharing among cores; few stay in one core's cache.
    cells = 2**26 if on_gpu() else 2**20 if n_fits * n_slots > 32 else 2**15
    size = even_tile(len(points), max(cells // (n_fits * n_slots), 512), multiple=8)

    def of_tile(tile: tuple[Array, Array]) -> Summary:
        shared = features(tile[0])
        logits = matmul(coefficients.reshape(-1, len(shared)), shared).reshape(n_fits, n_slots, -1)
        logits -= logits.max(1, keepdims=True)
        odds = jnp.exp(logits)
        total = odds.sum(1)
        entropy = jnp.log(total) - (odds * logits).sum(1) / total
        shares = odds * (tile[1] / total)[:, None]
        return Summary(einsum("fkn,qn->fkq", shares, shared), (entropy * tile[1]).sum(1))

    def add(so_far: Summary, tile: tuple[Array, Array]) -> tuple[Summary, None]:
        return merge_summaries(so_far, of_tile(tile)), None

    nothing = Summary(jnp.zeros_like(coefficients), jnp.zeros_like(coefficients[:, 0, 0]))
    return lax.scan(add, nothing, (to_tiles(points, size).mT, to_tiles(weights.T, size).mT))[0]


def merge_summaries(first: Summary, second: Summary) -> Summary:
    return jax.tree.map(jnp.add, first, second)
