"""From a lasso path to ranked edges and one chosen solution for each target."""

import functools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.methods.network.problem import take
from gxjax.methods.network.working_sets import LassoPath


class Edges(eqx.Module):
    """Each target's leading inputs. `score` is the mean |weight| along the path."""

    inputs: Int32[Array, "targets k"]
    weight: Float[Array, "targets k"]
    score: Float[Array, "targets k"]
    penalty_index: Int32[Array, " targets"]
    gap: Float[Array, " targets"]
    converged: Bool[Array, " targets"]


def extended_bic(path: LassoPath, n_observations: int) -> Float[Array, "penalties targets"]:
    """Chen and Chen's criterion with γ = ½. It rules out supports of over half the samples."""
    size = (path.values != 0).sum(-1).astype(path.misfit.dtype)
    fit = n_observations * jnp.log(path.misfit.clip(jnp.finfo(size.dtype).tiny))
    criterion = fit + size * math.log(n_observations * path.n_inputs)
    return jnp.where(2 * size > n_observations, jnp.inf, criterion)


@functools.partial(jax.jit, static_argnames="n_observations")
def select_edges(path: LassoPath, penalty_index: Int32[Array, ""], n_observations: int) -> Edges:
    """Weights are at `penalty_index`; if that is negative, at each target's least extended BIC."""
    n_penalties, n_targets, width = path.values.shape
    best = extended_bic(path, n_observations).argmin(0).astype(jnp.int32)
    chosen = jnp.where(penalty_index < 0, best, penalty_index)
    target = jnp.arange(n_targets)
    nothing = jnp.zeros((n_targets, path.n_inputs), path.values.dtype)
    score = nothing.at[target[None, :, None], path.indices].add(jnp.abs(path.values) / n_penalties)
    weight = nothing.at[target[:, None], path.indices[chosen, target]].add(
        path.values[chosen, target]
    )
    inputs = lax.top_k(jnp.where(weight != 0, jnp.inf, score).astype(jnp.float32), width)[1]
    return Edges(
        inputs,
        take(weight, inputs),
        take(score, inputs),
        chosen,
        path.gap.max(0),
        path.converged.all(0),
    )
