"""The M step: Dirichlet and Normal–Wishart posteriors, and the complete free energy.

Points are whitened, so the priors are α₀ = β₀ = 1, m₀ = 0, W₀ = I and ν₀ = d + 2.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, Bool, Float

from gxjax.methods.cluster.expectation import Summary, pack_quadratic, unpack_statistics
from gxjax.numerics.precision import einsum, matmul

# The log density of a slot that a smaller fit does not use. Finite, so that 0 × it is 0.
UNUSED = -1e30


class Posterior(eqx.Module):
    """With `count` points, a component has α = β = count + 1 and ν = count + d + 2."""

    count: Float[Array, "*components"]
    mean: Float[Array, "*components d"]
    scale: Float[Array, "*components d d"]
    log_det_scale: Float[Array, "*components"]

    @property
    def df(self) -> Float[Array, "*components"]:
        return self.count + self.mean.shape[-1] + 2


def posterior_of(statistics: Float[Array, "*components features"], d: int) -> Posterior:
    count, total, squares = unpack_statistics(statistics, d)
    mean = total / (count + 1)[..., None]
    scatter = squares - total[..., :, None] * mean[..., None, :]
    scale, log_det = _invert(
        scatter + jnp.broadcast_to(jnp.eye(d, dtype=mean.dtype), scatter.shape)
    )
    return Posterior(count, mean, scale, -log_det)


def log_densities(
    posterior: Posterior, used: Bool[Array, "fits K"]
) -> Float[Array, "fits K features"]:
    """Coefficients of E[log π + log N(x | μ, Λ⁻¹)], up to a constant within each fit."""
    d = posterior.mean.shape[-1]
    precision = posterior.df[..., None, None] * posterior.scale
    pull = einsum("fkij,fkj->fki", precision, posterior.mean)
    expected_log_det = digamma(_half_dfs(posterior)).sum(0) + posterior.log_det_scale
    constant = digamma(posterior.count + 1) + 0.5 * (
        expected_log_det - d / (posterior.count + 1) - (pull * posterior.mean).sum(-1)
    )
    return pack_quadratic(jnp.where(used, constant, UNUSED), pull, -0.5 * precision)


def free_energy(
    summary: Summary, posterior: Posterior, used: Bool[Array, "fits K"]
) -> Float[Array, " fits"]:
    """The bound just after an M step: the evidence of the softly labelled points, plus entropy."""
    d, count = posterior.mean.shape[-1], posterior.count
    prior_normaliser = sum(math.lgamma((d + 2 - i) / 2) for i in range(d))
    evidence = (
        gammaln(_half_dfs(posterior)).sum(0)
        - prior_normaliser
        + 0.5 * posterior.df * posterior.log_det_scale
        - 0.5 * d * (jnp.log1p(count) + count * math.log(math.pi))
    )
    n_used = used.sum(1).astype(count.dtype)
    labelling = gammaln(n_used) - gammaln(n_used + count.sum(1))
    return jnp.where(used, evidence + gammaln(count + 1), 0).sum(1) + labelling + summary.entropy


def predictive_probabilities(
    posterior: Posterior, shared: Float[Array, "features n"], size: int | Array
) -> Float[Array, "K n"]:
    """For one fit, from its components' Student t densities. Slots past `size` get nothing."""
    d, beta = posterior.mean.shape[1], posterior.count + 1
    pull = einsum("kij,kj->ki", posterior.scale, posterior.mean)
    form = pack_quadratic((pull * posterior.mean).sum(1), -2 * pull, posterior.scale)
    distances = matmul(form, shared).clip(0)
    shrink, power = beta / (beta + 1), (posterior.df + 1) / 2
    constant = jnp.log(beta) + gammaln(power) - gammaln(power - d / 2)
    constant += 0.5 * (posterior.log_det_scale + d * jnp.log(shrink))
    constant = jnp.where(jnp.arange(len(beta)) < size, constant, UNUSED)
    logits = constant[:, None] - power[:, None] * jnp.log1p(shrink[:, None] * distances)
    return jax.nn.softmax(logits, 0)


def _half_dfs(posterior: Posterior) -> Float[Array, "d fits K"]:
    steps = jnp.arange(posterior.mean.shape[-1], dtype=posterior.count.dtype)
    return (posterior.df[None] - steps[:, None, None]) / 2


def _invert(
    matrices: Float[Array, "*batch d d"],
) -> tuple[Float[Array, "*batch d d"], Float[Array, "*batch"]]:
    """Inverses and log determinants of matrices I + S, S ⪰ 0, by sweeping all of them at once.

    LAPACK pays a call for each small matrix, which would be most of a step.
    """
    d = matrices.shape[-1]
    place = jnp.arange(d)[:, None]

    def sweep(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        a, log_det = state
        pivot = jnp.maximum(a[k, k], 1)  # true of I + S; only rounding can say otherwise
        row = jnp.where(place == k, -1, a[k])
        off_pivot = (place != k)[:, None] & (place != k)[None]
        a = jnp.where(off_pivot, a, 0) - row[:, None] * (row / pivot[None])[None]
        return a, log_det + jnp.log(pivot)

    stacked = jnp.moveaxis(matrices.reshape(-1, d, d), 0, -1)
    swept, log_det = lax.fori_loop(0, d, sweep, (stacked, jnp.zeros_like(stacked[0, 0])))
    return -jnp.moveaxis(swept, -1, 0).reshape(matrices.shape), log_det.reshape(matrices.shape[:-2])
