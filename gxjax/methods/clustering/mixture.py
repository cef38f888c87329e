"""Full-covariance Gaussian mixtures by variational Bayes, many sizes and restarts at once."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, PRNGKeyArray

from gxjax.methods.clustering.expectation import features, pack_quadratic, summarise
from gxjax.methods.clustering.posterior import (
    UNUSED,
    Posterior,
    free_energy,
    log_densities,
    posterior_of,
)
from gxjax.methods.clustering.starts import seed_centres
from gxjax.numerics.platform import on_gpu
from gxjax.numerics.precision import as_float, einsum, epsilon, matmul
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles

# Multiplies distances to the starting centres, so that the first assignment is all but hard.
_SHARPNESS = 1e3


class Whitened(eqx.Module):
    """Points with mean 0 and covariance I. The originals are centre + points @ root.T."""

    points: Float[Array, "n d"]
    centre: Float[Array, " d"]
    root: Float[Array, "d d"]


class Fits(eqx.Module):
    """Several fits to the same whitened points. `residual` is the last gain for each point."""

    statistics: Float[Array, "fits K features"]
    free_energy: Float[Array, " fits"]
    residual: Float[Array, " fits"]
    steps: Int32[Array, " fits"]
    converged: Bool[Array, " fits"]


class Mixture(eqx.Module):
    """One fit, in the points' own coordinates.

    `covariances` invert the expected precisions. `responsibilities` are the variational ones, and
    `predictive` the posterior predictive probabilities, by which points are assigned.
    """

    free_energy: Float[Array, ""]
    weights: Float[Array, " K"]
    means: Float[Array, "K d"]
    covariances: Float[Array, "K d d"]
    responsibilities: Float[Array, "n K"]
    predictive: Float[Array, "n K"]
    residual: Float[Array, ""]
    steps: Int32[Array, ""]
    converged: Bool[Array, ""]


@jax.jit
def whiten(points: Float[Array, "n d"]) -> Whitened:
    centre = points.mean(0)
    centred = points - centre[None]
    covariance = matmul(centred.T, centred) / (len(points) - 1)
    # The ridge keeps a constant or repeated coordinate from making the prior singular.
    variance = jnp.diagonal(covariance)
    ridge = jnp.where(variance > 0, 16 * epsilon(points) * variance, 1)
    root = jnp.linalg.cholesky(covariance + jnp.diag(ridge))
    whitened = lax.linalg.triangular_solve(root, centred, lower=True, transpose_a=True)
    return Whitened(whitened, centre, root)


@functools.partial(jax.jit, static_argnames="n_slots")
def fit_many(
    data: Whitened,
    sizes: Int32[Array, " fits"],
    keys: PRNGKeyArray,
    n_slots: int,
    tolerance: float | Array,
    max_steps: int | Array,
) -> Fits:
    """One fit for each size and key, run until its free energy gains under `tolerance` a point."""
    n, d = data.points.shape
    used = jnp.arange(n_slots)[None] < sizes[:, None]
    ones = jnp.ones_like(data.points[:, 0])

    def step(state: tuple[Fits, Array]) -> tuple[Fits, Array]:
        fits, coefficients = state
        summary = summarise(data.points, ones, coefficients)
        posterior = posterior_of(summary.statistics, d)
        energy = free_energy(summary, posterior, used)
        gain = (energy - fits.free_energy) / n
        new = Fits(summary.statistics, energy, gain, fits.steps + 1, gain <= tolerance)
        # A finished fit stays as it is, so it does not depend on the fits beside it.
        fits = jax.tree.map(lambda a, b: jax.vmap(jnp.where)(fits.converged, a, b), fits, new)
        return fits, log_densities(posterior, used)

    def unfinished(state: tuple[Fits, Array]) -> Array:
        fits = state[0]
        return (~fits.converged & ~jnp.isnan(fits.free_energy) & (fits.steps < max_steps)).any()

    start = _starting_densities(data, used, keys)
    lowest = jnp.full(len(sizes), -jnp.inf, ones.dtype)
    zero = jnp.zeros(len(sizes), jnp.int32)
    nothing = Fits(jnp.zeros_like(start), lowest, -lowest, zero, zero > 0)
    fits = lax.while_loop(unfinished, step, (nothing, start))[0]
    jacobian = n * jnp.log(jnp.diagonal(data.root)).sum()
    return eqx.tree_at(lambda f: f.free_energy, fits, fits.free_energy - jacobian)


def _starting_densities(
    data: Whitened, used: Bool[Array, "fits K"], keys: PRNGKeyArray
) -> Float[Array, "fits K features"]:
    """Give each point to its nearest seed in the original metric, which whitening would blur."""
    root = data.root / jnp.linalg.norm(data.root)
    original = matmul(data.points, root.T)
    centres = jax.vmap(lambda key: seed_centres(original, used.shape[1], key))(keys)
    constant = jnp.where(used, -0.5 * _SHARPNESS * (centres**2).sum(-1), UNUSED)
    flat = jnp.zeros((*used.shape, *root.shape), root.dtype)
    return pack_quadratic(constant, _SHARPNESS * einsum("fki,ij->fkj", centres, root), flat)


@jax.jit
def mixture_of(data: Whitened, fits: Fits, index: int | Array, size: int | Array) -> Mixture:
    """Spell out one of the fits. Slots past its `size` get no weight."""
    d = len(data.centre)
    fit = jax.tree.map(lambda column: column[index], fits)
    used = jnp.arange(len(fit.statistics)) < size
    posterior = posterior_of(fit.statistics[None], d)
    densities = log_densities(posterior, used[None])[0]
    posterior = jax.tree.map(lambda column: column[0], posterior)
    weights = jnp.where(used, posterior.count + 1, 0)

    def assign(points: Float[Array, "d n"]) -> tuple[Array, Array]:
        shared = features(points)
        predictive = jnp.log(weights)[:, None] + _log_predictive(posterior, shared)
        return jax.nn.softmax(matmul(densities, shared), 0).T, jax.nn.softmax(predictive, 0).T

    n = len(data.points)
    tiles = to_tiles(data.points, even_tile(n, 2**18 if on_gpu() else 2**11)).mT
    responsibilities, predictive = (from_tiles(part, n) for part in lax.map(assign, tiles))
    covariances = jnp.linalg.inv(posterior.scale * posterior.df[:, None, None])
    return Mixture(
        free_energy=fit.free_energy,
        weights=weights / weights.sum(),
        means=data.centre[None] + matmul(posterior.mean, data.root.T),
        covariances=einsum("ia,kab,jb->kij", data.root, covariances, data.root),
        responsibilities=responsibilities,
        predictive=predictive,
        residual=fit.residual,
        steps=fit.steps,
        converged=fit.converged,
    )


def _log_predictive(
    posterior: Posterior, shared: Float[Array, "features n"]
) -> Float[Array, "K n"]:
    """Each component's Student t density, up to a shared constant."""
    d, beta = posterior.mean.shape[1], posterior.count + 1
    pull = einsum("kij,kj->ki", posterior.scale, posterior.mean)
    form = pack_quadratic((pull * posterior.mean).sum(1), -2 * pull, posterior.scale)
    distances = matmul(form, shared).clip(0)
    shrink, power = beta / (beta + 1), (posterior.df + 1) / 2
    constant = gammaln(power) - gammaln(power - d / 2)
    constant += 0.5 * (posterior.log_det_scale + d * jnp.log(shrink))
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
    mean and scale are the points' mean and covariance.
    """
    data = whiten(as_float(points))
    sizes = jnp.full(n_restarts, n_components, jnp.int32)
    keys = jax.random.split(key, n_restarts)
    fits = fit_many(data, sizes, keys, n_components, tolerance, max_steps)
    return mixture_of(data, fits, fits.free_energy.argmax(), n_components)
