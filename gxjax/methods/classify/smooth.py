"""Differentiable forms of the filter and the vote, which harden as the temperature falls.

A temperature is a difference between correlations. Around 0.02, gradients are informative.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gxjax.methods.classify.correlation import TIE, own_order, shuffle_orders, unit_profiles
from gxjax.methods.classify.vote import (
    barred_pairs,
    check_voters,
    class_numbers,
    nearest_markers,
)
from gxjax.numerics.precision import as_float, einsum, matmul, ratio_or_zero
from gxjax.numerics.status import is_positive, nan_unless
from gxjax.numerics.tiles import even_tile, to_tiles

_BELOW_ANY_CORRELATION = -1e3
_CORRELATIONS_AT_ONCE = 2**18


@functools.partial(jax.jit, static_argnames="n_permutations")
def soft_correlation_pvalues(
    profiles: Float[ArrayLike, "genes m"],
    markers: Float[ArrayLike, "markers m"],
    key: PRNGKeyArray,
    temperature: Float[ArrayLike, ""],
    n_permutations: int = 1000,
) -> Float[Array, " genes"]:
    """`correlation_pvalues` with a soft maximum over the markers, and a sigmoid for each count.

    A constant or incomplete profile gets 1, and such a marker is ignored. With no other marker, or
    a temperature that is not positive, every p is NaN.
    """
    genes = unit_profiles(as_float(profiles))
    markers = unit_profiles(jnp.asarray(markers, genes.dtype))
    temperature = jnp.asarray(temperature, genes.dtype)
    usable = (markers != 0).any(1)
    handicap = jnp.where(usable, 0, _BELOW_ANY_CORRELATION).astype(genes.dtype)
    scaled, handicap = genes / temperature, lax.stop_gradient(handicap / temperature)

    def soft_maximum(orders: Array) -> Float[Array, "B genes"]:
        return jax.vmap(lambda order: _log_sum_exp(scaled, markers[:, order], handicap))(orders)

    bar = soft_maximum(jnp.arange(genes.shape[1])[None]) - TIE / temperature

    # Recomputed on the way back, so that memory does not grow with the permutations.
    @jax.checkpoint
    def count(tile: tuple[Array, Array]) -> Array:
        return (jax.nn.sigmoid(soft_maximum(tile[0]) - bar) * tile[1][:, None]).sum(0)

    orders = shuffle_orders(key, n_permutations, genes.shape[1])
    size = even_tile(len(orders), max(_CORRELATIONS_AT_ONCE // (len(genes) * len(markers)), 1))
    tiles = to_tiles(orders, size), to_tiles(jnp.ones(len(orders), genes.dtype), size)
    own = own_order(len(orders), genes.shape[1], count_ties=True)
    p = (lax.map(count, tiles).sum(0) + own) / (len(orders) + own)
    return nan_unless(usable.any() & is_positive(temperature), jnp.where((genes != 0).any(1), p, 1))


@jax.custom_jvp
def _log_sum_exp(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    handicap: Float[Array, " markers"],
) -> Float[Array, " genes"]:
    return jax.nn.logsumexp(matmul(markers, genes.T) + handicap[:, None], axis=0)


@_log_sum_exp.defjvp
def _log_sum_exp_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Every sum over the markers is a product, so no markers × genes cotangent is ever formed."""
    (genes, markers, handicap), (gene_change, marker_change, _) = primals, tangents
    scores = matmul(markers, genes.T) + handicap[:, None]
    top = lax.stop_gradient(scores.max(0))
    weights = jnp.exp(scores - top[None])
    sums = matmul(jnp.column_stack([markers, jnp.ones_like(handicap)]).T, weights)
    change = sums[:-1] * gene_change.T + matmul(marker_change.T, weights) * genes.T
    return top + jnp.log(sums[-1]), change.sum(0) / sums[-1]


@functools.partial(jax.jit, static_argnames=("n_classes", "n_neighbours"))
def soft_vote(
    profiles: Float[ArrayLike, "genes m"],
    markers: Float[ArrayLike, "markers m"],
    classes: Int[ArrayLike, " markers"],
    n_classes: int,
    temperature: Float[ArrayLike, ""],
    n_neighbours: int = 2,
    *,
    excluded: Bool[ArrayLike, "genes markers"] | None = None,
) -> Float[Array, "genes classes"]:
    """Each class's share of the vote, which tends to its share of the nearest markers.

    A marker's weight is a sigmoid that is ½ midway between the last neighbour and the next.
    Constant or incomplete profiles get zeros, and such markers never vote, nor do `excluded` ones.
    A class outside 0 … `n_classes` − 1, or a temperature that is not positive, makes all NaN.
    """
    genes = unit_profiles(as_float(profiles))
    voters = unit_profiles(jnp.asarray(markers, genes.dtype))
    check_voters(voters, classes, n_neighbours)
    classes, temperature = class_numbers(classes), jnp.asarray(temperature, genes.dtype)
    usable = ((classes >= 0) & (classes < n_classes)).all() & is_positive(temperature)
    barred = barred_pairs(genes, voters, excluded)
    nearest, found = nearest_markers(*lax.stop_gradient((genes, voters)), barred, n_neighbours + 1)
    border = einsum("kgm,gm->kg", voters[nearest[-2:]], genes)
    border = jnp.where(found[-2:] > -jnp.inf, border, _BELOW_ANY_CORRELATION).mean(0)
    lead = (matmul(genes, voters.T) - border[:, None]) / temperature
    weights = jnp.where(barred, 0, jax.nn.sigmoid(lead))
    tallies = matmul(weights, jax.nn.one_hot(classes, n_classes, dtype=genes.dtype))
    return nan_unless(usable, ratio_or_zero(tallies, tallies.sum(1, keepdims=True)))
