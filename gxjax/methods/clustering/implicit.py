"""Derivatives of a converged fit, from its fixed point and not from the steps that led there."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Array, Float

from gxjax.methods.clustering.expectation import summarise
from gxjax.methods.clustering.posterior import free_energy, log_densities, posterior_of
from gxjax.numerics.precision import epsilon

# One fit's sufficient statistics, log densities and free energy.
Optimum = tuple[Float[Array, "K features"], Float[Array, "K features"], Float[Array, ""]]

_KRYLOV_SIZE, _MOST_RESTARTS = 30, 20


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

    def densities(statistics: Array) -> Array:
        return log_densities(posterior_of(statistics[None], d), used)[0]

    def step(points: Array, statistics: Array) -> tuple[Array, Array]:
        summary = summarise(points, ones, densities(statistics)[None])
        energy = free_energy(summary, posterior_of(summary.statistics, d), used)
        return summary.statistics[0], energy[0]

    # The bound is stationary in the fit, so its derivative needs no solve.
    push, of_energy = jax.jvp(lambda x: step(x, statistics), (points,), (tangents[0],))[1]
    feedback = jax.linearize(lambda s: step(points, s)[0], statistics)[1]

    def solve(operator: Callable[[Array], Array], right: Array) -> Array:
        tolerance = epsilon(points) ** 0.75
        return gmres(operator, right, tol=tolerance, restart=_KRYLOV_SIZE, maxiter=_MOST_RESTARTS)[
            0
        ]

    of_statistics = jax.lax.custom_linear_solve(lambda s: s - feedback(s), push, solve, solve)
    of_densities = jax.jvp(densities, (statistics,), (of_statistics,))[1]
    return optimum, (of_statistics, of_densities, of_energy)
