"""Raising the free energy of many fits at once, with momentum.

Any log densities give a valid bound once the M step has followed them, so they can be pushed on
along their last change at no risk. A step that lowers the bound is dropped, and the next is plain.
"""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.methods.cluster.expectation import Summary, summarise
from gxjax.methods.cluster.posterior import free_energy, log_densities, posterior_of


class Fits(eqx.Module):
    """Fits to whitened points. `residual` is the last step's gain for each point."""

    statistics: Float[Array, "fits K features"]
    densities: Float[Array, "fits K features"]
    free_energy: Float[Array, " fits"]
    residual: Float[Array, " fits"]
    steps: Int32[Array, " fits"]
    converged: Bool[Array, " fits"]


class Ascent(eqx.Module):
    """`trial` holds the log densities to try next, and `run` counts the steps since a plain one."""

    fits: Fits
    used: Bool[Array, "fits K"]
    trial: Float[Array, "fits K features"]
    run: Int32[Array, " fits"]


def begin(starts: Float[Array, "fits K features"], sizes: Int32[Array, " fits"]) -> Ascent:
    """A fit of size 0 is padding, and counts as finished."""
    lowest = jnp.full(len(sizes), -jnp.inf, starts.dtype)
    zero = jnp.zeros(len(sizes), jnp.int32)
    nothing = Fits(jnp.zeros_like(starts), starts, lowest, -lowest, zero, sizes == 0)
    used = jnp.arange(starts.shape[1], dtype=sizes.dtype)[None] < sizes[:, None]
    return Ascent(nothing, used, starts, zero)


def advance(summary: Summary, state: Ascent, d: int, tolerance: float | Array) -> Ascent:
    """The M step. A fit has converged once a plain step gains under `tolerance` for each point."""
    old, plain = state.fits, state.run <= 1
    posterior = posterior_of(summary.statistics, d)
    energy = free_energy(summary, posterior, state.used)
    densities = log_densities(posterior, state.used)
    gain = (energy - old.free_energy) / posterior.count.sum(1)
    stalled = gain <= tolerance

    # A finished fit stays as it is, so it does not depend on the fits beside it.
    kept = old.converged | (gain < 0)
    statistics, densities, energy = jax.tree.map(
        lambda before, after: jax.vmap(jnp.where)(kept, before, after),
        (old.statistics, old.densities, old.free_energy),
        (summary.statistics, densities, energy),
    )
    residual = jnp.where(old.converged, old.residual, gain)
    steps = old.steps + (~old.converged).astype(jnp.int32)
    fits = Fits(statistics, densities, energy, residual, steps, old.converged | (stalled & plain))

    run = jnp.where(stalled | kept, 1, state.run + 1)
    return Ascent(fits, state.used, _extrapolated(densities, old.densities, run), run)


def _extrapolated(densities: Array, before: Array, run: Int32[Array, " fits"]) -> Array:
    momentum = (run - 1).astype(before.dtype) / (run + 2).astype(before.dtype)  # Nesterov's
    return densities + momentum[:, None, None] * (densities - before)


def unfinished(fits: Fits, max_steps: int | Array) -> Bool[Array, ""]:
    """A fit to points with NaN among them ends at once."""
    is_number = fits.free_energy == fits.free_energy
    return (~fits.converged & is_number & (fits.steps < max_steps)).any()


@jax.jit
def ascend(
    starts: Float[Array, "fits K features"],
    sizes: Int32[Array, " fits"],
    weights: Float[Array, "#fits n"],
    points: Float[Array, "n d"],
    tolerance: float | Array,
    max_steps: int | Array,
) -> Fits:
    """Run every fit from its starting log densities until it converges."""

    def step(state: Ascent) -> Ascent:
        return advance(summarise(points, weights, state.trial), state, points.shape[1], tolerance)

    return lax.while_loop(lambda s: unfinished(s.fits, max_steps), step, begin(starts, sizes)).fits


def polish(
    fit: Fits, points: Float[Array, "n d"], tolerance: float | Array, max_steps: int | Array
) -> Fits:
    """Take a batch of one converged fit on to its fixed point, which derivatives assume.

    The bound is too flat there to judge a step by its gain, which drowns in rounding error. The
    `residual` becomes the step's own squared length for each point, in the posterior's Fisher
    metric, and must fall to `tolerance`. Momentum starts afresh where the slope turns against it.
    """
    (n, d), ones = points.shape, jnp.ones_like(points.T[:1])
    used = jnp.ones(fit.densities.shape[:2], bool)
    # Each statistic's rounding error adds to a step's length, however near the fixed point it is.
    tolerance = jnp.maximum(tolerance, fit.densities.size * (4 * jnp.finfo(points.dtype).eps) ** 2)

    def step(state: Ascent) -> Ascent:
        old, summary = state.fits, summarise(points, ones, state.trial)
        statistics, posterior = summary.statistics, posterior_of(summary.statistics, d)
        densities, energy = log_densities(posterior, used), free_energy(summary, posterior, used)
        move = (statistics - old.statistics) / n
        length = ((densities - old.densities) * move).sum((1, 2))
        run = jnp.where(((densities - state.trial) * move).sum((1, 2)) > 0, state.run + 1, 1)
        fits = Fits(statistics, densities, energy, length, old.steps + 1, length <= tolerance)
        return Ascent(fits, used, _extrapolated(densities, old.densities, run), run)

    def unsettled(state: Ascent) -> Array:
        return fit.converged[0] & unfinished(state.fits, fit.steps + max_steps)

    start = replace(fit, converged=jnp.zeros(1, bool))
    last = lax.while_loop(
        unsettled, step, Ascent(start, used, fit.densities, jnp.ones(1, jnp.int32))
    )
    return last.fits
