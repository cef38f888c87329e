"""A full-covariance Gaussian mixture by variational Bayes, with its restarts."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, PRNGKeyArray

from gxjax.methods.clustering.ascent import Fits, ascend
from gxjax.methods.clustering.expectation import features
from gxjax.methods.clustering.implicit import following
from gxjax.methods.clustering.posterior import Posterior, posterior_of, predictive_probabilities
from gxjax.methods.clustering.starts import seeded_starts
from gxjax.methods.clustering.whitening import Frame, frame_of, whiten
from gxjax.numerics.platform import on_gpu
from gxjax.numerics.precision import as_float, einsum, matmul
from gxjax.numerics.tiles import even_tile, from_tiles, to_tiles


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
    frame: Frame
    posterior: Posterior

    def __call__(self, points: Float[ArrayLike, "m d"]) -> Float[Array, "m K"]:
        """The posterior predictive probabilities of new points."""
        shared = features(whiten(jnp.asarray(points, self.means.dtype), self.frame).T)
        return predictive_probabilities(self.posterior, shared, len(self.means)).T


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
    mean and scale are the points' mean and covariance. Spare components end up empty.
    Derivatives with respect to the points are implicit, and as exact as the fit is converged.
    """
    points = as_float(points)
    if points.ndim != 2 or 0 in points.shape or n_components < 1:
        raise ValueError(
            "fit_mixture needs points × coordinates and at least one component, "
            f"not shape {points.shape} and {n_components}."
        )
    frame = frame_of(points)
    whitened, sizes = whiten(points, frame), jnp.full(n_restarts, n_components, jnp.int32)
    fixed, root = lax.stop_gradient((whitened, frame.root))
    starts = seeded_starts(fixed, root, sizes, jax.random.split(key, n_restarts), n_components)
    fits = ascend(starts, sizes, jnp.ones_like(fixed.T[:1]), fixed, tolerance, max_steps)
    best = fits.free_energy.argmax()
    fit = jax.tree.map(lambda column: column[best], fits)
    optimum = following(whitened, (fit.statistics, fit.densities, fit.free_energy))
    return _spelled_out(Fits(*optimum, fit.residual, fit.steps, fit.converged), whitened, frame)


def _spelled_out(fit: Fits, whitened: Float[Array, "n d"], frame: Frame) -> Mixture:
    n, d = whitened.shape
    posterior = posterior_of(fit.statistics, d)

    def assign(points: Float[Array, "d n"]) -> tuple[Array, Array]:
        shared = features(points)
        variational = jax.nn.softmax(matmul(fit.densities, shared), 0)
        return variational.T, predictive_probabilities(posterior, shared, len(fit.densities)).T

    tiles = to_tiles(whitened, even_tile(n, 2**18 if on_gpu() else 2**11)).mT
    responsibilities, predictive = (from_tiles(part, n) for part in lax.map(assign, tiles))
    covariances = jnp.linalg.inv(posterior.scale * posterior.df[:, None, None])
    return Mixture(
        free_energy=fit.free_energy - n * frame.log_volume,
        weights=(posterior.count + 1) / (posterior.count + 1).sum(),
        means=frame.centre[None] + matmul(posterior.mean, frame.root.T),
        covariances=einsum("ia,kab,jb->kij", frame.root, covariances, frame.root),
        responsibilities=responsibilities,
        predictive=predictive,
        residual=fit.residual,
        steps=fit.steps,
        converged=fit.converged,
        frame=frame,
        posterior=posterior,
    )
