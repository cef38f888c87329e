"""The linear classifier of samples spread into Gaussians, and its error, in closed form."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, ArrayLike, Float

from gxjax.numerics.precision import as_float, epsilon, matmul, ratio_or_zero, sqrt_or_zero


class GeneSummary(eqx.Module):
    """What the classifier needs of each gene apart from its covariance with other genes."""

    mean: Float[Array, " genes"]
    centred: Float[Array, "genes samples"]
    variance: Float[Array, " genes"]
    label_covariance: Float[Array, " genes"]
    class_sd: Float[Array, " genes"]


class SpreadClassifier(eqx.Module):
    """Class 1 is where weights·x + intercept exceeds ½."""

    weights: Float[Array, " d"]
    intercept: Float[Array, ""]
    error: Float[Array, ""]


def sample_shares(
    labels: Float[Array, " samples"], weights: ArrayLike | None
) -> Float[Array, " samples"]:
    weights = jnp.ones_like(labels) if weights is None else jnp.asarray(weights, labels.dtype)
    return weights / weights.sum()


def balanced(
    labels: Float[Array, " samples"], present: Float[Array, " samples"]
) -> Float[Array, " samples"]:
    """Weights that give each class half of the total."""
    return (
        present
        * (labels / (present * labels).sum() + (1 - labels) / (present * (1 - labels)).sum())
        / 2
    )


def summarise_genes(
    x: Float[Array, "genes samples"],
    labels: Float[Array, " samples"],
    shares: Float[Array, " samples"],
) -> GeneSummary:
    """Samples with no share take no part."""
    shifted = x - x[:, :1]
    mean = matmul(shifted, shares)
    centred = shifted - mean[:, None]
    variance = matmul(centred**2, shares)
    covariance = matmul(centred, shares * (labels - matmul(shares, labels)))
    # Equal class means must give no direction at all, not one made of rounding error.
    covariance = jnp.where(covariance**2 > (8 * epsilon(x)) ** 2 * variance, covariance, 0)
    within = [_variance(centred, (shares > 0) & (labels == label)) for label in (0, 1)]
    class_sd = sqrt_or_zero(jnp.maximum(*within))
    return GeneSummary(x[:, 0] + mean, centred, variance, covariance, class_sd)


def _variance(x: Float[Array, "genes samples"], members: Array) -> Float[Array, " genes"]:
    members = members.astype(x.dtype)
    deviations = x - (matmul(x, members) / members.sum())[:, None]
    return ratio_or_zero(matmul(deviations**2, members), members.sum() - 1)


def classifier_of(
    genes: GeneSummary,
    labels: Float[Array, " samples"],
    shares: Float[Array, " samples"],
    sigma: Float[Array, ""],
) -> SpreadClassifier:
    spread = sigma * genes.class_sd.max()
    # With no spread, a vanishing ridge stands in for the pseudo-inverse.
    vanishing = jnp.where(genes.variance > 0, epsilon(labels) ** 0.75 * genes.variance, 1)
    covariance = matmul(genes.centred * shares[None], genes.centred.T)
    ridged = covariance + jnp.diag(jnp.maximum(spread**2, vanishing))
    weights = cho_solve(cho_factor(ridged), genes.label_covariance)
    prior = matmul(shares, labels)
    margins = (2 * labels - 1) * (matmul(weights, genes.centred) + prior - 0.5)
    width = spread * sqrt_or_zero((weights**2).sum())
    blurred = 0.5 * lax.erfc(ratio_or_zero(margins, width) * 0.5**0.5)
    errors = jnp.where(width > 0, blurred, _counted_errors(margins))
    error = jnp.where(jnp.isnan(margins).any(), jnp.nan, matmul(shares, errors))
    return SpreadClassifier(weights, prior - matmul(weights, genes.mean), error)


def _counted_errors(margins: Array) -> Array:
    """1 on the wrong side of the boundary, and ½ on it."""
    on_boundary = jnp.abs(margins) <= epsilon(margins) ** 0.5
    return jnp.where(on_boundary, 0.5, (margins < 0).astype(margins.dtype))


@jax.jit
def spread_classifier(
    x: Float[ArrayLike, "d samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    weights: Float[ArrayLike, " samples"] | None = None,
) -> SpreadClassifier:
    """The least-squares classifier of 0/1 labels when each sample is spread into a Gaussian.

    The Gaussian's SD is `sigma` times the largest within-class SD of any of the genes.
    """
    x = as_float(x)
    labels = jnp.asarray(labels, x.dtype)
    shares = sample_shares(labels, weights)
    genes = summarise_genes(x, labels, shares)
    return classifier_of(genes, labels, shares, jnp.asarray(sigma, x.dtype))


def spread_error(
    x: Float[ArrayLike, "d samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    weights: Float[ArrayLike, " samples"] | None = None,
) -> Float[Array, ""]:
    """ε_σ: the share of the spread samples on the wrong side of their classifier."""
    return spread_classifier(x, labels, sigma, weights).error


@functools.partial(jax.jit, static_argnames="as_published")
def leave_one_out_error(
    x: Float[Array, "d samples"],
    labels: Float[Array, " samples"],
    sigma: Float[Array, ""],
    *,
    as_published: bool,
) -> Float[Array, ""]:
    """The error on each sample of the classifier fitted without it.

    Unless `as_published`, classes count equally and each fold standardises its own genes.
    """

    def shares_of(present: Array) -> Array:
        return present / present.sum() if as_published else balanced(labels, present)

    def margin(left_out: Array) -> Array:
        present = jnp.arange(len(labels)) != left_out
        scaled = x if as_published else ratio_or_zero(x, jnp.sqrt(_variance(x, present))[:, None])
        fitted = spread_classifier(scaled, labels, sigma, shares_of(present.astype(x.dtype)))
        return matmul(fitted.weights, scaled[:, left_out]) + fitted.intercept - 0.5

    margins = (2 * labels - 1) * lax.map(margin, jnp.arange(len(labels)))
    return matmul(shares_of(jnp.ones_like(labels)), _counted_errors(margins))
