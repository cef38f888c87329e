"""A lower bound on a set's error from its genes taken one at a time, for balanced classes.

Let z be a gene's centred values over its own spread, and t a sample's margin over the set's, so
that ε = E Φ(−t). A set's spread is its genes' largest, so |t| ≤ ‖z‖ and E t ≤ ‖d‖, where d is each
gene's mean of ±z. A tangent a − βt of Φ(−t) stays below it for t ≥ −T. Hence

    ε ≥ a − β (‖d‖ + Σ e),   e = E (z² − T²/3)₊ / 2T for each gene,

and ε ≤ bar needs Σ (d²/μ² + 2e/μ) ≥ 1, with μ = (a − bar)/β. A gene's term is its reach.
"""

from statistics import NormalDist

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32

from gxjax.methods.strong_sets.spread import GeneSummary
from gxjax.numerics.precision import matmul, ratio_or_zero

_TANGENT_AT = (1.1, 1.3, 1.5, 1.75, 2.0, 2.5, 3.5)
_TYPICAL = 2
SLOPES = np.array([NormalDist().pdf(t) for t in _TANGENT_AT])
INTERCEPTS = np.array([NormalDist().cdf(-t) for t in _TANGENT_AT]) + SLOPES * _TANGENT_AT
LIMITS = (0.99 - INTERCEPTS) / SLOPES
_ROUNDING = 1e-3


class Reach(eqx.Module):
    """d², and e for each tangent. The bound `holds` for σ > 0 and classes of equal weight."""

    separation: Float32[Array, " genes"]
    excess: Float32[Array, "genes tangents"]
    holds: Bool[Array, ""]

    @property
    def promise(self) -> Float32[Array, " genes"]:
        return self.separation + 2 * self.excess[:, _TYPICAL]

    def towards(self, bar: Float[Array, ""]) -> Float32[Array, "genes tangents"]:
        slopes, intercepts = jnp.float32(SLOPES), jnp.float32(INTERCEPTS)
        needed = ((intercepts - bar.astype(jnp.float32)) / slopes - _ROUNDING)[None]
        reach = (self.separation[:, None] / needed + 2 * self.excess) / needed
        return jnp.where(self.holds & (needed > 0) & ~jnp.isnan(reach), reach, 1)


def reach_of(genes: GeneSummary, labels: Array, shares: Array, sigma: Array) -> Reach:
    z = ratio_or_zero(genes.centred, sigma * genes.class_sd[:, None]).astype(jnp.float32)
    weights = shares.astype(jnp.float32)
    separation = matmul(z, weights * (2 * labels - 1).astype(jnp.float32)) ** 2
    spreadless = (genes.class_sd == 0) & (genes.variance > 0)
    limits = jnp.float32(LIMITS)[None]
    tails = jnp.maximum((z * z)[:, None] - (limits**2 / 3)[..., None], 0)
    excess = matmul(tails, weights) / (2 * limits)
    holds = (sigma > 0) & (jnp.abs(matmul(shares, labels) - 0.5) < 1e-6)
    return Reach(jnp.where(spreadless, 1e30, separation), excess, holds)


def within_reach(total: Float32[Array, "*sets tangents"]) -> Bool[Array, "*sets"]:
    """Whether genes whose reaches add up to `total` might meet the bar."""
    return (total >= 1 - _ROUNDING).all(-1)
