"""A full-covariance Gaussian mixture by variational Bayes, with its restarts."""

import functools
import math
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, PRNGKeyArray

from gxjax.methods.cluster.ascent import Fits, ascend, polish
from gxjax.methods.cluster.expectation import features
from gxjax.methods.cluster.implicit import following
from gxjax.methods.cluster.posterior import posterior_of, predictive_probabilities
from gxjax.methods.cluster.starts import seeded_starts
from gxjax.methods.cluster.whitening import Frame, frame_of, whiten
from gxjax.numerics.linear_algebra import cholesky, invert_lower
from gxjax.numerics.precision import as_float, einsum, matmul
from gxjax.numerics.status import Status, first_failure, nan_unless
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles
from gxjax.numerics.xla import on_gpu, one_at_a_time


class Mixture(eqx.Module):
    """One fit, in the points' own coordinates.

    The first four fields are the model, which is valid whatever their values. A component has
    exp(`log_counts`) points, the prior's one included. Its covariance, the inverse of its expected
    precision, is L Lᵀ for L = diag(exp `log_scales`) (I + the part of `shears` below the diagonal).

    The other fields describe the fit. `responsibilities` are the variational ones, and
    `predictive` the posterior predictive probabilities, by which points are assigned.
    Everything is NaN unless `status` is `Status.OK`.
    """

    means: Float[Array, "K d"]
    log_counts: Float[Array, " K"]
    log_scales: Float[Array, "K d"]
    shears: Float[Array, "K d d"]
    free_energy: Float[Array, ""]
    responsibilities: Float[Array, "n K"]
    predictive: Float[Array, "n K"]
    residual: Float[Array, ""]
    steps: Int32[Array, ""]
    converged: Bool[Array, ""]
    status: Int32[Array, ""]

    @property
    def weights(self) -> Float[Array, "*batch K"]:
        return jax.nn.softmax(self.log_counts)

    @property
    def covariances(self) -> Float[Array, "*batch K d d"]:
        roots = jnp.exp(self.log_scales)[..., None] * _unit_lower(self.shears)
        return matmul(roots, roots.mT)

    def __call__(self, points: Float[ArrayLike, "m d"]) -> Float[Array, "m K"]:
        """The posterior predictive probabilities of new points."""
        return jax.nn.softmax(_log_joint(self, points), 0).T

    def log_density(self, points: Float[ArrayLike, "m d"]) -> Float[Array, " m"]:
        """Of the posterior predictive distribution, a mixture of Student's t."""
        return jax.nn.logsumexp(_log_joint(self, points), 0)


def _unit_lower(shears: Float[Array, "*batch d d"]) -> Float[Array, "*batch d d"]:
    identity = jnp.eye(shears.shape[-1], dtype=shears.dtype)
    return jnp.tril(shears, -1) + jnp.broadcast_to(identity, shears.shape)


@jax.jit
def _log_joint(mixture: Mixture, points: Float[ArrayLike, "m d"]) -> Float[Array, "K m"]:
    points, d = jnp.asarray(points, mixture.means.dtype), mixture.means.shape[1]
    if points.ndim != 2 or points.shape[1] != d:
        raise ValueError(f"This mixture takes points × {d} coordinates, not shape {points.shape}.")
    offsets = (points.T[None] - mixture.means[..., None]) * jnp.exp(-mixture.log_scales)[..., None]
    distances = (matmul(jax.vmap(invert_lower)(_unit_lower(mixture.shears)), offsets) ** 2).sum(1)
    count = jnp.exp(mixture.log_counts)
    shrink, power = count / ((count + 1) * (count + d + 1)), (count + d + 2) / 2
    constant = gammaln(power) - gammaln(power - d / 2) + d / 2 * jnp.log(shrink / math.pi)
    constant += jax.nn.log_softmax(mixture.log_counts) - mixture.log_scales.sum(1)
    return constant[:, None] - power[:, None] * jnp.log1p(shrink[:, None] * distances)


@functools.partial(jax.jit, static_argnames=("n_components", "n_restarts"))
def fit_mixture(
    points: Float[ArrayLike, "n d"],
    n_components: int,
    key: PRNGKeyArray,
    *,
    n_restarts: int = 8,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
) -> Mixture:
    """Fit from several k-means++ starts, and keep the fit with the largest free energy.

    The free energy has all its constants, so it compares fits of different sizes. The prior's
    mean and scale are the points' mean and covariance. Components come in the order of their
    means' first coordinate, and spare ones end up empty.

    Each start runs until a step gains under `tolerance` for each point. The best then goes on until
    a step moves it by under `tolerance` of a standard deviation, or by rounding error, and only
    then has it `converged`. Each stage may take `max_steps`. Points that are not finite give NaN.
    Derivatives with respect to the points are implicit.
    """
    points = as_float(points)
    if points.ndim != 2 or 0 in points.shape or min(n_components, n_restarts) < 1:
        raise ValueError(
            "fit_mixture needs points × coordinates and at least one component and start, "
            f"not shape {points.shape}, {n_components} and {n_restarts}."
        )

    def best_fit(
        whitened: Array, root: Array, keys: Array, tolerance: Array, max_steps: Array
    ) -> Fits:
        sizes = jnp.full(n_restarts, n_components, jnp.int32)
        starts = seeded_starts(whitened, root, sizes, keys, n_components)
        fits = ascend(starts, sizes, jnp.ones_like(whitened.T[:1]), whitened, tolerance, max_steps)
        best = jax.tree.map(lambda column: column[fits.free_energy.argmax(), None], fits)
        best = polish(best, whitened, tolerance**2, max_steps)
        fit = jax.tree.map(lambda column: column[0], best)
        # Rounding decides among restarts that agree, and must not decide the components' order.
        order = jnp.argsort(posterior_of(fit.statistics, whitened.shape[1]).mean[:, 0])
        return replace(fit, statistics=fit.statistics[order], densities=fit.densities[order])

    frame = frame_of(points)
    whitened, keys = whiten(points, frame), jax.random.split(key, n_restarts)
    limits = jnp.asarray(tolerance, points.dtype), jnp.asarray(max_steps, jnp.int32)
    fit = one_at_a_time(best_fit)(*lax.stop_gradient((whitened, frame.root, keys, *limits)))
    optimum = following(whitened, (fit.statistics, fit.densities, fit.free_energy))
    return _spelled_out(Fits(*optimum, fit.residual, fit.steps, fit.converged), whitened, frame)


def _spelled_out(fit: Fits, whitened: Float[Array, "n d"], frame: Frame) -> Mixture:
    n, d = whitened.shape
    posterior = posterior_of(fit.statistics, d)

    @jax.checkpoint
    def assign(points: Float[Array, "d n"]) -> tuple[Array, Array]:
        shared = features(points)
        variational = jax.nn.softmax(matmul(fit.densities, shared), 0)
        return variational.T, predictive_probabilities(posterior, shared, len(fit.densities)).T

    tiles = to_tiles(whitened, even_tile(n, 2**18 if on_gpu() else 2**11)).mT
    responsibilities, predictive = (from_tiles(part, n) for part in lax.map(assign, tiles))
    # The lower root of an inverse is the inverse of a root taken from the last coordinate back.
    backward = (posterior.scale * posterior.df[:, None, None])[:, ::-1, ::-1]
    roots = jax.vmap(lambda precision: invert_lower(cholesky(precision)).T[::-1, ::-1])(backward)
    roots = einsum("ia,kaj->kij", frame.root, roots)
    scales = jnp.diagonal(roots, axis1=1, axis2=2)
    finite = jnp.isfinite(whitened).all()
    mixture = Mixture(
        means=frame.centre[None] + matmul(posterior.mean, frame.root.T),
        log_counts=jnp.log1p(posterior.count),
        log_scales=jnp.log(scales),
        shears=jnp.tril(roots / scales[..., None], -1),
        free_energy=fit.free_energy - n * frame.log_volume,
        responsibilities=responsibilities,
        predictive=predictive,
        residual=fit.residual,
        steps=fit.steps,
        converged=fit.converged & finite,
        status=first_failure((finite, Status.NOT_FINITE)),
    )
    return nan_unless(finite, mixture)
