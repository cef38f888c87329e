"""The best N gene sets by error and by improvement, and how two such lists merge."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

_ANY_GENE = 2**31 - 1


class Sets(eqx.Module):
    """Sets of rising gene indices. An empty slot has genes −1, error ∞ and improvement −∞."""

    genes: Int32[Array, "n size"]
    error: Float[Array, " n"]
    improvement: Float[Array, " n"]

    def only(self, real: Bool[Array, " n"]) -> "Sets":
        return Sets(
            jnp.where(real[:, None], self.genes, -1),
            jnp.where(real, self.error, jnp.inf),
            jnp.where(real, self.improvement, -jnp.inf),
        )

    def leading(self, cost: Float[Array, " n"], top: int) -> "Sets":
        keys = (cost, *self.genes.T)
        order = lax.sort((*keys, jnp.arange(len(cost), dtype=jnp.int32)), num_keys=len(keys))[-1]
        return jax.tree.map(lambda column: column[order[:top]], self)


class BestSets(eqx.Module):
    """Both lists, best first. Ties go to the lower gene indices."""

    by_error: Sets
    by_improvement: Sets


class Bar(eqx.Module):
    """A set can make a list only with an error this low, or an improvement this high.

    Once the list by error holds nothing but zeros, it also needs a gene no later than `gene`.
    """

    error: Float[Array, ""]
    improvement: Float[Array, ""]
    gene: Int32[Array, ""]

    def raised_to(self, other: "Bar") -> "Bar":
        return Bar(
            jnp.minimum(self.error, other.error),
            jnp.maximum(self.improvement, other.improvement),
            jnp.minimum(self.gene, other.gene),
        )


def bar_at(error: Float[ArrayLike, ""]) -> Bar:
    """The bar of a search that wants only sets with at most this error."""
    error = jnp.asarray(error)
    return Bar(error, jnp.full_like(error, -jnp.inf), jnp.int32(_ANY_GENE))


@functools.partial(jax.jit, static_argnames=("top", "size", "dtype"))
def no_sets(top: int, size: int, dtype: jnp.dtype) -> BestSets:
    worst = jnp.full(top, jnp.inf, dtype)
    empty = Sets(jnp.full((top, size), -1, jnp.int32), worst, -worst)
    return BestSets(empty, empty)


@jax.jit
def bar_of(best: BestSets) -> Bar:
    error = best.by_error.error[-1]
    gene = jnp.where(error == 0, best.by_error.genes[-1, 0], _ANY_GENE)
    return Bar(error, best.by_improvement.improvement[-1], gene)


@jax.jit
def merge_sets(best: BestSets, new: BestSets) -> BestSets:
    """The best of two searches of different sets, as long as `best`'s lists. Associative."""
    top = len(best.by_error.error)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts), best, new)
    return BestSets(
        both.by_error.leading(both.by_error.error, top),
        both.by_improvement.leading(-both.by_improvement.improvement, top),
    )
