import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from numpy.testing import assert_allclose

from gxjax.methods import fit_mixture
from gxjax.methods.clustering.expectation import summarise
from gxjax.methods.clustering.posterior import log_densities, posterior_of
from gxjax.methods.clustering.whitening import frame_of, whiten

RANDOM = np.random.default_rng(0)
# The groups touch, so that a moved point changes the fit by way of the others too.
POINTS = RANDOM.normal(size=(60, 2)) + np.repeat([[0, 0], [4, 1]], 30, axis=0)
NEW = RANDOM.normal(size=(3, 2)) + np.array([[2, 0]])


def fitted(points):
    # A negative tolerance runs on until rounding error ends the ascent.
    return fit_mixture(points, 2, jax.random.key(0), n_restarts=1, tolerance=-1, max_steps=300)


@jax.jit
def outputs(points):
    fit = fitted(points)
    return fit.free_energy, fit.means, fit.covariances, fit.responsibilities, fit(NEW)


def test_derivatives_match_finite_differences_and_unrolled_steps(x64):
    check_grads(outputs, (POINTS,), order=1, eps=1e-3, atol=2e-4, rtol=2e-4)
    fit = fitted(POINTS)
    assert_allclose(fit(POINTS), fit.predictive, atol=1e-12)

    def unrolled(points):
        frame, used = frame_of(points), np.ones((1, 2), bool)

        def step(densities, _):
            sums = summarise(whiten(points, frame), np.ones((1, 60)), densities).statistics
            return log_densities(posterior_of(sums, 2), used), posterior_of(sums, 2).mean[0]

        start = log_densities(jax.tree.map(lambda part: part[None], fit.posterior), used)
        return frame.centre[None] + jax.lax.scan(step, start, length=300)[1][-1] @ frame.root.T

    direction = RANDOM.normal(size=POINTS.shape)
    implicit = jax.jvp(outputs, (POINTS,), (direction,))[1][1]
    assert_allclose(implicit, jax.jvp(unrolled, (POINTS,), (direction,))[1], atol=1e-6)


def test_gradients_are_finite_for_a_constant_coordinate_and_repeated_points(x64):
    points = np.column_stack([np.repeat([0.0, 10.0], 30), np.ones(60)])
    values, pull = jax.vjp(outputs, points)
    assert np.isfinite(pull(jax.tree.map(jnp.ones_like, values))[0]).all()
