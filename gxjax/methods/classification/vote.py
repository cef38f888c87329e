"""The vote of a gene's nearest markers."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Int32

from gxjax.methods.classification.correlation import unit_profiles
from gxjax.numerics.precision import as_float, matmul

NO_CLASS = -1


@functools.partial(jax.jit, static_argnames="n_neighbours")
def knn_vote(
    profiles: Float[ArrayLike, "genes m"],
    markers: Float[ArrayLike, "markers m"],
    classes: Int[ArrayLike, " markers"],
    n_neighbours: int = 2,
    *,
    excluded: Bool[ArrayLike, "genes markers"] | None = None,
) -> Int32[Array, " genes"]:
    """The commonest class among each profile's nearest markers, or −1 for a tied vote.

    Distance is Euclidean between standardised profiles; of equally near markers the first wins.
    Constant or incomplete profiles get −1, and such markers never vote, nor do `excluded` ones.
    """
    genes = unit_profiles(as_float(profiles))
    voters = unit_profiles(jnp.asarray(markers, genes.dtype))
    allowed = (genes != 0).any(1)[:, None] & (voters != 0).any(1)[None]
    if excluded is not None:
        allowed &= ~jnp.asarray(excluded)
    place = jnp.arange(len(voters))[None]

    # A few passes of argmax beat top_k, which sorts in float64.
    def next_nearest(closeness: Array, _: None) -> tuple[Array, Array]:
        nearest = closeness.argmax(1)
        found = closeness.max(1) > -jnp.inf
        vote = jnp.where(found, jnp.asarray(classes, jnp.int32)[nearest], NO_CLASS)
        return jnp.where(place == nearest[:, None], -jnp.inf, closeness), vote

    closeness = jnp.where(allowed, matmul(genes, voters.T), -jnp.inf)
    return plurality(lax.scan(next_nearest, closeness, length=n_neighbours)[1])[0]


def plurality(
    votes: Int32[Array, "voters genes"],
) -> tuple[Int32[Array, " genes"], Int32[Array, " genes"]]:
    """Each gene's commonest vote (−1 for a tie) and its count. A vote of −1 abstains."""
    support = ((votes[:, None] == votes[None]) & (votes != NO_CLASS)[None]).sum(1, dtype=jnp.int32)
    most = support.max(0)
    leader = jnp.take_along_axis(votes, support.argmax(0)[None], axis=0)[0]
    tied = ((support == most[None]) & (votes != leader[None])).any(0)
    return jnp.where(tied, NO_CLASS, leader), most
