"""Forward beam search: grow the few best sets of inputs, one input at a time."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.numerics.linear_algebra import solve_gram
from gxjax.numerics.precision import einsum, epsilon, matmul, ratio_or_zero


class _Beam(NamedTuple):
    """Sets of inputs, best first. `left` is each input's sum of squares outside a set's span."""

    chosen: Int32[Array, "width most"]
    member: Bool[Array, "width inputs"]
    basis: Float[Array, "width most Q"]
    left: Float[Array, "width inputs"]
    residual: Float[Array, "width Q"]
    alive: Bool[Array, " width"]


@functools.partial(jax.jit, static_argnames=("most", "width"))
def forward_search(
    x: Float[Array, "Q inputs"], y: Float[Array, "Q targets"], most: int, width: int = 5
) -> Float[Array, "targets most inputs"]:
    """Least-squares weights of the best set of 1, 2, … `most` inputs.

    The search ends early when the fit is exact or no independent input is left.
    """

    def search(y: Array) -> Array:
        def step(state: tuple[_Beam, Array], size: Array) -> tuple[tuple[_Beam, Array], Array]:
            beam = _grown(x, y, state[0], size)
            weights = jnp.where(beam.alive[0], _best_weights(x, y, beam, size + 1), state[1])
            return (beam, weights), weights

        empty = _Beam(
            chosen=jnp.zeros((width, most), jnp.int32),
            member=jnp.zeros((width, x.shape[1]), bool),
            basis=jnp.zeros((width, most, len(x)), x.dtype),
            left=jnp.tile((x * x).sum(0), (width, 1)),
            residual=jnp.tile(y, (width, 1)),
            alive=jnp.arange(width) == 0,
        )
        return lax.scan(step, (empty, jnp.zeros_like(x[0])), jnp.arange(most))[1]

    return jax.vmap(search, in_axes=1)(y)


def _grown(x: Array, y: Array, beam: _Beam, size: Array) -> _Beam:
    width, faint = len(beam.alive), epsilon(x) ** 0.5
    error = (beam.residual**2).sum(1)
    allowed = (beam.left > faint * (x * x).sum(0)[None]) & ~_repeats(beam, size)
    allowed &= (beam.alive & (error > faint * (y * y).sum()))[:, None]
    gain = ratio_or_zero(matmul(beam.residual, x) ** 2, beam.left)
    merit = jnp.where(allowed, gain - error[:, None], -jnp.inf)
    merit, best = lax.top_k(merit.ravel().astype(jnp.float32), width)  # fast in float32 only
    parent, added = jnp.divmod(best, x.shape[1])

    beam = jax.tree.map(lambda part: part[parent], beam)
    fresh = x.T[added] - einsum(
        "bk,bkq->bq", einsum("bkq,bq->bk", beam.basis, x.T[added]), beam.basis
    )
    fresh = ratio_or_zero(fresh, jnp.linalg.norm(fresh, axis=1, keepdims=True))
    return _Beam(
        chosen=beam.chosen.at[:, size].set(added),
        member=beam.member.at[jnp.arange(width), added].set(True),
        basis=beam.basis.at[:, size].set(fresh),
        left=beam.left - matmul(fresh, x) ** 2,
        residual=beam.residual - fresh * (fresh * beam.residual).sum(1, keepdims=True),
        alive=merit > -jnp.inf,
    )


def _repeats(beam: _Beam, size: Array) -> Bool[Array, "width inputs"]:
    """Two sets that differ in one input can grow into the same set. Only the better one may."""
    shared = (beam.member[:, None] & beam.member[None]).sum(-1)
    rival = jnp.tril(shared == size - 1, -1)
    return beam.member | (rival[:, :, None] & beam.member[None]).any(1)


def _best_weights(x: Array, y: Array, beam: _Beam, size: Array) -> Float[Array, " inputs"]:
    chosen = beam.chosen[0]
    rows = x.T[chosen]
    per_unit = ratio_or_zero(jnp.arange(len(chosen)) < size, jnp.linalg.norm(rows, axis=1))
    rows = rows * per_unit[:, None]
    weights = solve_gram(matmul(rows, rows.T), matmul(rows, y[:, None]))[:, 0]
    return jnp.zeros_like(x[0]).at[chosen].add(weights * per_unit)
