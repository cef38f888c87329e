"""CMC: a single-linkage tree over the genes' correlation profiles, directed by the time lags."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Int32

from gxjax.methods.network.rivals.lagged import lagged_correlation
from gxjax.numerics.precision import matmul, sqrt_or_zero


class Tree(eqx.Module):
    """`r` is each link's lagged correlation. A link whose best lag is 0 points both ways."""

    regulator: Int32[Array, " links"]
    target: Int32[Array, " links"]
    r: Float[Array, " links"]
    lag: Int32[Array, " links"]
    distance: Float[Array, " links"]


@functools.partial(jax.jit, static_argnames="last_lag")
def correlation_tree(
    courses: Float[Array, "genes points"], series: Int[Array, " points"], last_lag: int
) -> Tree:
    """A gene's profile is its absolute correlation with every gene, each at its best lag."""
    best = lagged_correlation(courses, courses, series, 0, last_lag)
    leads = best.z >= best.z.T
    profiles = jnp.abs(jnp.where(leads, best.r, best.r.T))
    squares = (profiles**2).sum(1)
    distances = sqrt_or_zero(squares[:, None] + squares[None] - 2 * matmul(profiles, profiles.T))
    first, second = _spanning_tree(distances)
    target = jnp.where(leads[first, second], first, second)
    link = (target, first + second - target)
    return Tree(link[1], target, best.r[link], best.lag[link], distances[link])


def _spanning_tree(distances: Float[Array, "genes genes"]) -> tuple[Array, Array]:
    """Prim's algorithm. Its links are those that single linkage makes."""

    def join(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        joined, reach, source = state
        gene = jnp.where(joined, jnp.inf, reach).argmin().astype(jnp.int32)
        nearer = jnp.where(distances[gene] < reach, gene, source)
        grown = (joined.at[gene].set(True), jnp.minimum(reach, distances[gene]), nearer)
        return grown, (source[gene], gene)

    genes = jnp.arange(len(distances), dtype=jnp.int32)
    return lax.scan(join, (genes == 0, distances[0], 0 * genes), length=len(genes) - 1)[1]
