"""Derivatives of a converged fit, from its fixed point and not from the steps that led there.

Near the fixed point the M step is a matrix H and the E step a matrix C, so a push b on the
statistics moves them by (I − CH)⁻¹ b. Both are symmetric, and at a maximum of the bound I − CH is
positive definite in the inner product of H, which lets conjugate gradients solve it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from gxjax.methods.cluster.expectation import summarise
from gxjax.methods.cluster.posterior import free_energy, log_densities, posterior_of
from gxjax.numerics.precision import epsilon, ratio_or_zero

# One fit's sufficient statistics, log densities and free energy.
Optimum = tuple[Float[Array, "K features"], Float[Array, "K features"], Float[Array, ""]]
Linear = Callable[[Array], Array]

_MOST_STEPS = 200


@jax.custom_jvp
def following(points: Float[Array, "n d"], optimum: Optimum) -> Optimum:
    """The optimum for these whitened points, which now moves as they do."""
    return optimum


@following.defjvp
def _following_jvp(
    primals: tuple[Array, Optimum], tangents: tuple[Array, Optimum]
) -> tuple[Optimum, Optimum]:
    points, optimum = primals[0], following(*primals)
    statistics, d = optimum[0], points.shape[1]
    used, ones = jnp.ones((1, len(statistics)), bool), jnp.ones_like(points.T[:1])

    def maximise(statistics: Array) -> Array:
        return log_densities(posterior_of(statistics[None], d), used)[0]

    def expect(points: Array, densities: Array) -> tuple[Array, Array]:
        summary = summarise(points, ones, densities[None])
        energy = free_energy(summary, posterior_of(summary.statistics, d), used)
        return summary.statistics[0], energy[0]

    densities, m_step = jax.linearize(maximise, statistics)
    e_step = jax.linearize(lambda densities: expect(points, densities)[0], densities)[1]
    # The bound is stationary in the fit, so its derivative needs no solve.
    push, of_energy = jax.jvp(lambda x: expect(x, densities), (points,), tangents[:1])[1]
    of_statistics = lax.custom_linear_solve(
        lambda change: change - e_step(m_step(change)),
        push,
        solve=lambda _, right: _settle(e_step, m_step, right),
        transpose_solve=lambda _, right: right + m_step(_settle(e_step, m_step, e_step(right))),
    )
    return optimum, (of_statistics, m_step(of_statistics), of_energy)


class _Search(NamedTuple):
    """`image` is H times the direction, and `size` the residual's squared length under H."""

    solution: Array
    residual: Array
    direction: Array
    image: Array
    size: Array
    steps: Array


def _settle(e_step: Linear, m_step: Linear, push: Array) -> Array:
    """(I − CH)⁻¹ push. It stops short at a direction in which the fit is not a maximum."""

    def advance(now: _Search) -> _Search:
        moved = now.direction - e_step(now.image)
        stride = ratio_or_zero(now.size, (now.image * moved).sum())
        residual = now.residual - stride * moved
        image = m_step(residual)
        size = jnp.where(stride > 0, (residual * image).sum(), 0)
        kept = ratio_or_zero(size, now.size)
        solution, direction = now.solution + stride * now.direction, residual + kept * now.direction
        return _Search(solution, residual, direction, image + kept * now.image, size, now.steps + 1)

    image = m_step(push)
    first = _Search(jnp.zeros_like(push), push, push, image, (push * image).sum(), jnp.int32(0))
    goal = epsilon(push) ** 1.2 * first.size
    last = lax.while_loop(lambda now: (now.size > goal) & (now.steps < _MOST_STEPS), advance, first)
    return last.solution + last.residual
