"""A study's linear model: its design, its normalisation and the weights of its values."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from gxjax.methods.differential.factors import Factors
from gxjax.methods.differential.regression import LeastSquares, least_squares
from gxjax.numerics.linear_algebra import qr
from gxjax.numerics.precision import matmul, ratio_or_zero, sqrt_or_zero


class VarianceTrend(eqx.Module):
    """The root of a log-CPM's standard deviation, on an even grid of log counts (Law et al. 2014).

    A sample's log count is its log-CPM plus its `log_millions`.
    """

    first: Float[Array, ""]
    step: Float[Array, ""]
    root_sd: Float[Array, " grid"]
    log_millions: Float[Array, " samples"]

    def weights(self, fitted: Float[Array, "genes samples"]) -> Float[Array, "genes samples"]:
        last = len(self.root_sd) - 1
        place = ((fitted + self.log_millions[None] - self.first) / self.step).clip(0, last)
        below = place.astype(jnp.int32).clip(0, last - 1)
        low, high = self.root_sd[below], self.root_sd[below + 1]
        return (low + (place - below.astype(place.dtype)) * (high - low)) ** -4


class LinearModel(eqx.Module):
    """The design's last `n_tested` columns are tested. The others span the constant.

    A value's weight is the product of the `trend`'s and its sample's entry of `precisions`.
    """

    design: Float[Array, "samples terms"]
    factors: Factors
    trend: VarianceTrend | None
    n_tested: int = eqx.field(static=True)
    has_gaps: bool = eqx.field(static=True)
    precisions: Float[Array, " samples"] | None = None

    def weights(self, y: Float[Array, "genes samples"]) -> Float[Array, "#genes samples"] | None:
        """None where all are 1, and one row where genes agree: both share one factorisation."""
        weights = (~jnp.isnan(y)).astype(y.dtype) if self.has_gaps else None
        if self.trend is not None:
            fitted = y - least_squares(y, self.design, self.n_tested, weights).residuals
            weights = jnp.where(jnp.isnan(y), 0, self.trend.weights(fitted))
        if self.precisions is None:
            return weights
        return (1 if weights is None else weights) * self.precisions[None]

    def fit(self, y: Float[Array, "genes samples"]) -> LeastSquares:
        return least_squares(self.factors.correct(y), self.design, self.n_tested, self.weights(y))

    def null_residuals(self, y: Float[Array, "genes samples"]) -> Float[Array, "genes samples"]:
        """What the untested columns leave unexplained.

        Weights and gaps give each gene axes of its own, which would rule out resampling by one
        matrix product. So a gene is carried onto the design's axes with its coordinates and its
        residual variance, and hence its F, unchanged.
        """
        fit = self.fit(y)
        basis, _ = qr(self.design)
        residuals = fit.residuals
        if self.has_gaps or self.trend is not None:
            wanted = ratio_or_zero((residuals**2).sum(1), fit.df) * (len(basis) - basis.shape[1])
            residuals -= matmul(matmul(residuals, basis), basis.T)
            residuals *= sqrt_or_zero(ratio_or_zero(wanted, (residuals**2).sum(1)))[:, None]
        return residuals + matmul(fit.coordinates, basis[:, -self.n_tested :].T)
