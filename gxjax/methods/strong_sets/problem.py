"""A search problem, with everything that can be worked out for one gene at a time."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

from gxjax.methods.strong_sets.reach import Reach, reach_of
from gxjax.methods.strong_sets.spread import (
    GeneSummary,
    classifier_of,
    sample_shares,
    summarise_genes,
)
from gxjax.numerics.precision import as_float

# Below this σ the screen counts errors instead of smoothing them.
SHARP_SIGMA = 0.01


class Search(eqx.Module):
    """Every set must hold the first `forced` genes. `single_error` is NaN for an unusable gene.

    `order` has the forced genes first, then the others by falling promise.
    """

    genes: GeneSummary
    labels: Float[Array, " samples"]
    shares: Float[Array, " samples"]
    sigma: Float[Array, ""]
    single_error: Float[Array, " genes"]
    reach: Reach
    order: Int32[Array, " genes"]
    forced: int = eqx.field(static=True)
    sharp: bool = eqx.field(static=True)

    @property
    def usable(self) -> Bool[Array, " genes"]:
        return ~jnp.isnan(self.single_error)


@functools.partial(jax.jit, static_argnames=("forced", "sharp"))
def prepare_search(
    x: Float[ArrayLike, "genes samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    weights: Float[ArrayLike, " samples"] | None = None,
    forced: int = 0,
    sharp: bool = False,
) -> Search:
    """`sharp` picks the screen that suits σ below SHARP_SIGMA. It changes only the speed."""
    x = as_float(x)
    labels, sigma = jnp.asarray(labels, x.dtype), jnp.asarray(sigma, x.dtype)
    shares = sample_shares(labels, weights)
    genes = summarise_genes(jnp.where(jnp.isfinite(x).all(1)[:, None], x, 0), labels, shares)
    alone = jax.tree.map(lambda column: column[:, None], genes)
    errors = jax.vmap(lambda gene: classifier_of(gene, labels, shares, sigma).error)(alone)
    errors = jnp.where(genes.variance > 0, errors, jnp.nan)
    reach = reach_of(genes, labels, shares, sigma)
    rank = jnp.where(jnp.isnan(errors), jnp.inf, errors if sharp else -reach.promise)
    order = jnp.argsort(rank.at[:forced].set(-jnp.inf)).astype(jnp.int32)
    return Search(genes, labels, shares, sigma, errors, reach, order, forced, sharp)
