"""The vote of a gene's nearest markers."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Int32

from gxjax.methods.classify.correlation import unit_profiles
from gxjax.numerics.linear_algebra import solve_gram
from gxjax.numerics.precision import as_float, einsum, matmul
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles
from gxjax.numerics.xla import on_gpu

NO_CLASS = -1
# The variance of a label's noise, beside a covariance of 1 between identical profiles.
_NUGGET = 0.03
_PAIRS_AT_ONCE = 2**20


@functools.partial(jax.jit, static_argnames=("n_neighbours", "weighted"))
def knn_vote(
    profiles: Float[ArrayLike, "genes m"],
    markers: Float[ArrayLike, "markers m"],
    classes: Int[ArrayLike, " markers"],
    n_neighbours: int = 2,
    *,
    excluded: Bool[ArrayLike, "genes markers"] | None = None,
    weighted: bool = False,
) -> Int32[Array, " genes"]:
    """The commonest class among each profile's nearest markers, or −1 for a tied vote.

    Distance is Euclidean between standardised profiles; of equally near markers the first wins.
    Constant or incomplete profiles get −1, and such markers never vote, nor do `excluded` ones.
    `weighted` votes have kriging weights, and want some 40 neighbours. Unless all the `classes`
    are whole numbers from 0, every profile gets −1.
    """
    genes = unit_profiles(as_float(profiles))
    voters = unit_profiles(jnp.asarray(markers, genes.dtype))
    genes, voters = lax.stop_gradient((genes, voters))
    check_voters(voters, classes, n_neighbours)
    classes = class_numbers(classes)
    if excluded is not None:
        excluded = jnp.broadcast_to(jnp.asarray(excluded), (len(genes), len(voters)))

    def vote(tile: tuple[Array, Array | None]) -> Array:
        barred = barred_pairs(tile[0], voters, tile[1])
        return votes_by_size(tile[0], voters, classes, barred, (n_neighbours,), weighted)[:, 0]

    # The search passes over a tile's correlations several times, so they must stay in the cache.
    pairs = _PAIRS_AT_ONCE * (2**8 if on_gpu() else 1)
    size = even_tile(max(len(genes), 1), max(pairs // len(voters), 1))
    tiles = jax.tree.map(lambda rows: to_tiles(rows, size), (genes, excluded))
    votes = from_tiles(lax.map(vote, tiles), len(genes))
    return jnp.where((classes == NO_CLASS).any(), NO_CLASS, votes)


def check_voters(markers: Array, classes: ArrayLike, n_neighbours: int) -> None:
    """Raise for the faults that shapes show."""
    if (shape := jnp.asarray(classes).shape) != markers.shape[:1]:
        raise ValueError(f"There are {len(markers)} markers, but classes of shape {shape}.")
    if n_neighbours < 1:
        raise ValueError(f"n_neighbours must be at least 1, not {n_neighbours}.")


def class_numbers(classes: Int[ArrayLike, " markers"]) -> Int32[Array, " markers"]:
    """As integers, with −1 for any that is not a whole number from 0."""
    given = jnp.asarray(classes)
    numbers = given.astype(jnp.int32)
    return jnp.where((numbers >= 0) & (numbers.astype(given.dtype) == given), numbers, NO_CLASS)


def barred_pairs(
    genes: Float[Array, "genes m"],
    voters: Float[Array, "markers m"],
    excluded: Bool[ArrayLike, "genes markers"] | None,
) -> Bool[Array, "genes markers"]:
    """Those `excluded`, and those in which either unit profile is zero."""
    barred = ~((genes != 0).any(1)[:, None] & (voters != 0).any(1)[None])
    return barred if excluded is None else barred | jnp.asarray(excluded)


def votes_by_size(
    genes: Float[Array, "genes m"],
    voters: Float[Array, "markers m"],
    classes: Int32[Array, " markers"],
    excluded: Bool[Array, "genes markers"],
    sizes: tuple[int, ...],
    weighted: bool,
) -> Int32[Array, "genes sizes"]:
    """`knn_vote` on unit profiles, for several numbers of neighbours from one search."""
    nearest, r = nearest_markers(genes, voters, excluded, max(sizes))
    votes = jnp.where(r > -jnp.inf, classes[nearest], NO_CLASS)

    def winner(size: int) -> Array:
        weights = _kriging_weights(voters[nearest[:size].T], r[:size].T).T if weighted else 1
        return plurality(votes[:size], weights)[0]

    return jnp.stack([winner(size) for size in sizes], axis=1)


def nearest_markers(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    excluded: Bool[Array, "genes markers"],
    count: int,
) -> tuple[Int32[Array, "count genes"], Float[Array, "count genes"]]:
    """Which markers, nearest first, and their correlations (−∞ past the last)."""
    place = jnp.arange(len(markers), dtype=jnp.int32)[None]

    # A few passes beat top_k, which sorts in float64; two plain reductions beat argmax.
    def take_nearest(closeness: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        r = closeness.max(1)
        nearest = jnp.where(closeness == r[:, None], place, len(markers) - 1).min(1)
        return jnp.where(place == nearest[:, None], -jnp.inf, closeness), (nearest, r)

    closeness = jnp.where(excluded, -jnp.inf, matmul(genes, markers.T))
    return lax.scan(take_nearest, closeness, length=count)[1]


def plurality(
    votes: Int32[Array, "voters genes ..."], weights: Float[Array, "voters genes ..."] | int = 1
) -> tuple[Int32[Array, "genes ..."], Array]:
    """Each gene's heaviest vote (−1 for a tie) and its weight. A vote of −1 abstains."""
    weights = jnp.where(votes == NO_CLASS, 0, weights)
    support = jnp.where(votes[:, None] == votes[None], weights[None], 0).sum(1)
    most = support.max(0)
    leader = jnp.take_along_axis(votes, support.argmax(0)[None], axis=0)[0]
    tied = ((support == most[None]) & (votes != leader[None])).any(0)
    return jnp.where(tied, NO_CLASS, leader), most


def _kriging_weights(
    neighbours: Float[Array, "genes k m"], r: Float[Array, "genes k"]
) -> Float[Array, "genes k"]:
    """Ordinary kriging with covariance exp(−d²), where d² = 2 − 2r. The weights sum to 1.

    Markers that resemble each other share one vote's weight, so a crowded class cannot
    swamp a sparse one along their border.
    """
    present = r > -jnp.inf
    covariance = jnp.exp(2 * einsum("gim,gjm->gij", neighbours, neighbours) - 2)
    covariance = jnp.where(present[:, :, None] & present[:, None], covariance, 0)
    covariance += _NUGGET * jnp.eye(r.shape[1], dtype=r.dtype)[None]
    targets = jnp.stack([jnp.exp(2 * r - 2), present.astype(r.dtype)], axis=2)
    free, level = jnp.unstack(solve_gram(covariance, targets), axis=2)
    shortfall = (1 - free.sum(1, keepdims=True)) / level.sum(1, keepdims=True)
    return jnp.where(present, free + shortfall * level, 0)
