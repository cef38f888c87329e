"""The moderated F of any design, for many rearrangements of its tested columns at once."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer

from gxjax.numerics.linear_algebra import whitening
from gxjax.numerics.precision import matmul, ratio_or_zero


class ModeratedF(eqx.Module):
    """A score that rises with the moderated F, for rows that the `nuisance` cannot explain.

    A resample gives each sample one of the `rows` of tested axes: another sample's, or its own
    with the sign changed. The numerator is then that of Freedman and Lane's test, or of the wild
    bootstrap. Those refit each gene's resampled residuals. Here the resampled axes are made
    orthonormal to the nuisance, once for all genes, so a score costs one product for each tested
    column however large the design, and has the exact null distribution under normal errors.
    """

    rows: Float[Array, "choices tested"]
    nuisance: Float[Array, "samples others"]
    prior_df: Float[Array, ""]
    prior_variance: Float[Array, ""]

    @property
    def df(self) -> Float[Array, ""]:
        """Of a gene's total: the prior's, the residuals' and the tested columns'."""
        return self.prior_df + (len(self.nuisance) - self.nuisance.shape[1])

    def prepare(
        self, resamples: Integer[Array, "B samples"], dtype: jnp.dtype
    ) -> Float[Array, "tested samples B"]:
        axes = self.rows.astype(dtype)[resamples].mT
        axes -= matmul(matmul(axes, self.nuisance), self.nuisance.T)
        gram = matmul(axes, axes.mT)
        # A resample may fall wholly within the nuisance, and leave only rounding error.
        whiten, _ = whitening(gram * (abs(gram) > 1e-12).astype(gram.dtype))
        return matmul(whiten, axes).transpose(1, 2, 0)

    def __call__(
        self, residuals: Float[Array, "genes samples"], axes: Float[Array, "tested samples B"]
    ) -> Float[Array, "genes B"]:
        total = self.prior_df * self.prior_variance + (residuals**2).sum(1, keepdims=True)
        explained = sum(matmul(residuals, axis) ** 2 for axis in axes)
        return explained * ratio_or_zero(self.df / len(axes), total)
