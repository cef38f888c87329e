"""Exact scores of given sets, in the precision of the input."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int32

from gxjax.methods.strong_sets.problem import Search
from gxjax.methods.strong_sets.ranking import Sets
from gxjax.methods.strong_sets.spread import classifier_of

# Float64 scores keep this many bits, so that ties go by gene and not by rounding error.
_TIE_BITS = 40


def score(search: Search, genes: Int32[Array, "n size"], improvement: bool) -> Sets:
    """Improvement is over the subsets that keep the forced genes. Without any, it is NaN."""
    size = genes.shape[1]
    choices = itertools.product((True, False), repeat=size) if improvement else [(True,) * size]
    masks = np.array([m for m in choices if any(m) and all(m[: search.forced])])
    alone = masks[1:][masks[1:].sum(1) == 1].argmax(1)
    masks = np.concatenate([masks[:1], masks[1:][masks[1:].sum(1) > 1]])

    def errors(members: Array) -> Array:
        problem = search.genes.at(members), search.labels, search.shares, search.sigma
        return jax.vmap(lambda kept: classifier_of(*problem, kept).error)(jnp.asarray(masks))

    found = jnp.concatenate([jax.vmap(errors)(genes), search.single_error[genes[:, alone]]], 1)
    error = found[:, 0]
    if found.shape[1] == 1:
        return Sets(genes, rounded(error), jnp.full_like(error, jnp.nan))
    least = found[:, 1:].min(1)
    gain = jnp.where(rounded(least) == rounded(error), 0, least - error)
    return Sets(genes, rounded(error), rounded(gain))


def rounded(scores: Float[Array, " n"]) -> Float[Array, " n"]:
    return lax.reduce_precision(scores, 11, _TIE_BITS)
