"""Two-group statistics for many relabellings at once, from two products with the labels.

Every statistic here is a squared, two-sided score: larger is more extreme.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from gxjax.numerics.precision import einsum, epsilon, matmul, ratio_or_zero
from gxjax.numerics.xla import vector_log

ByGroup = Any  # a pair of JAX or NumPy arrays, or one array whose first axis is the group


class GroupSums(NamedTuple):
    """The difference of means (group 1 − group 0), and each group's sum of squares and size."""

    difference: Float[Array, "genes B"]
    ss: tuple[Float[Array, "genes B"], Float[Array, "genes B"]]
    size: tuple[Float[Array, "1 B"], Float[Array, "1 B"]]


def group_sums(
    centred: Float[Array, "genes samples"], labels: Float[Array, "samples B"]
) -> GroupSums:
    """Rows sum to zero, so group 0's sums follow from group 1's. All-zero labels give no effect."""
    squares = centred**2
    total = squares.sum(1, keepdims=True)
    sums, raw = matmul(centred, labels), matmul(squares, labels)
    n1 = labels.sum(0).clip(1)[None]
    n0 = len(labels) - n1
    per1, per0 = 1 / n1, 1 / n0
    # Below the floor a sum of squares is rounding error, and perfect splits must all tie.
    floor = 32 * epsilon(centred) * total
    ss0 = jnp.maximum(total - raw - sums**2 * per0, floor)
    ss1 = jnp.maximum(raw - sums**2 * per1, floor)
    return GroupSums(sums * (per0 + per1), (ss0, ss1), (n0, n1))


def moderated_welch(
    ss: ByGroup, weight: ByGroup, df: ByGroup, prior_df: ArrayLike, prior_variance: ByGroup
) -> tuple[Any, Any]:
    """The variance of a difference of means, and its Satterthwaite degrees of freedom.

    Each group has a sum of squares on `df`, a total `weight`, and half of the prior's df.
    """
    df = df[0] + prior_df / 2, df[1] + prior_df / 2
    parts = [
        (ss[g] + prior_df / 2 * prior_variance[g]) * (1 / (weight[g] * df[g])) for g in range(2)
    ]
    variance = parts[0] + parts[1]
    return variance, variance**2 / (parts[0] ** 2 * (1 / df[0]) + parts[1] ** 2 * (1 / df[1]))


class _OfLabels(eqx.Module):
    def prepare(
        self, resamples: Shaped[Array, "B samples"], dtype: jnp.dtype
    ) -> Float[Array, "samples B"]:
        return resamples.T.astype(dtype)


class SandwichZ(_OfLabels):
    """The paper's Z."""

    def __call__(
        self, centred: Float[Array, "genes samples"], labels: Float[Array, "samples B"]
    ) -> Float[Array, "genes B"]:
        difference, variance = self.difference_and_variance(centred, labels)
        return ratio_or_zero(difference**2, variance)

    def difference_and_variance(
        self, centred: Float[Array, "genes samples"], labels: Float[Array, "samples B"]
    ) -> tuple[Float[Array, "genes B"], Float[Array, "genes B"]]:
        difference, (ss0, ss1), (n0, n1) = group_sums(centred, labels)
        return difference, ss0 * n0**-2 + ss1 * n1**-2


class ModeratedWelch(_OfLabels):
    """Welch's statistic with each group's variance shrunk to a prior, as a normal score.

    Under a relabelling, each group's prior follows its mean variance over all genes.
    `sample_scatter`, the sum of `scatter_of` over the genes, holds what that needs; without it
    the two priors are equal.
    """

    prior_df: Float[Array, ""]
    prior_variance: Float[Array, ""]
    sample_scatter: Float[Array, "samples samples"] | None

    @staticmethod
    def scatter_of(
        centred: Float[Array, "genes samples"], prior_df: Array, prior_variance: Array
    ) -> Float[Array, "samples samples"]:
        shrunk = prior_df * prior_variance + (centred**2).sum(1, keepdims=True)
        return matmul(ratio_or_zero(centred, shrunk).T, centred)

    def relative_variances(self, labels: Float[Array, "samples B"]) -> Float[Array, "2 B"]:
        if self.sample_scatter is None:
            return jnp.ones((2, labels.shape[1]), labels.dtype)
        groups = jnp.stack([1 - labels, labels])
        size = groups.sum(1).clip(2)
        within = einsum("gsb,s->gb", groups, jnp.diagonal(self.sample_scatter))
        within -= (matmul(self.sample_scatter, labels) * labels).sum(0)[None] / size
        pooled = within.sum(0, keepdims=True) / (size - 1).sum(0, keepdims=True)
        return ratio_or_zero(within / (size - 1), pooled).clip(epsilon(labels) ** 0.5)

    def t_and_df(
        self, centred: Float[Array, "genes samples"], labels: Float[Array, "samples B"]
    ) -> tuple[Float[Array, "genes B"], Float[Array, "genes B"]]:
        """The squared statistic, and Satterthwaite's degrees of freedom."""
        difference, ss, size = group_sums(centred, labels)
        prior = self.prior_variance * self.relative_variances(labels)[:, None]
        df = size[0] - 1, size[1] - 1
        variance, df = moderated_welch(ss, size, df, self.prior_df, prior)
        return difference**2 / variance, df

    def __call__(
        self, centred: Float[Array, "genes samples"], labels: Float[Array, "samples B"]
    ) -> Float[Array, "genes B"]:
        t_squared, df = self.t_and_df(centred, labels)
        # Wallace's normal score. Observed and shuffled labels share it, so its error costs no size.
        return ((8 * df + 1) / (8 * df + 3)) ** 2 * df * vector_log(1 + t_squared / df)
