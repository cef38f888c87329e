"""A set's classifier from genes in their own units, fitted on all of the samples or on some.

Unless `as_published`, genes are divided by their SD and both classes weigh the same, and both are
worked out from the fitted samples alone. A gene of zeros pads a smaller set.
"""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from gxjax.methods.strong_sets.spread import (
    SpreadClassifier,
    counted_errors,
    fit_classifier,
    variance_over,
)
from gxjax.numerics.precision import matmul, ratio_or_zero


class Appraisal(eqx.Module):
    """`left_out` is each sample's error under the classifier that was fitted without it."""

    classifier: SpreadClassifier
    left_out: Float[Array, " samples"]
    error_at: Float[Array, " sigmas"]


@functools.partial(jax.jit, static_argnames="as_published")
def refit(
    x: Float[Array, "d samples"],
    labels: Float[Array, " samples"],
    fitted: Bool[Array, " samples"],
    sigma: Float[Array, ""],
    as_published: bool,
) -> SpreadClassifier:
    labels, sigma, counted = (jnp.asarray(part, x.dtype) for part in (labels, sigma, fitted))
    if as_published:
        return fit_classifier(x, labels, sigma, counted)
    class_size = jnp.where(labels == 1, matmul(counted, labels), matmul(counted, 1 - labels))
    scale = ratio_or_zero(1, jnp.sqrt(variance_over(x - x[:, jnp.argmax(fitted), None], fitted)))
    found = fit_classifier(x * scale[:, None], labels, sigma, counted / class_size)
    return eqx.tree_at(lambda classifier: classifier.weights, found, found.weights * scale)


@functools.partial(jax.jit, static_argnames="as_published")
def appraise(
    x: Float[Array, "d samples"],
    labels: Float[Array, " samples"],
    sigmas: Float[Array, " sigmas"],
    as_published: bool,
) -> Appraisal:
    """The classifier, and its leave-one-out errors, are those of the first σ."""
    numbers = jnp.arange(len(labels))

    def margin(left_out: Array) -> Array:
        found = refit(x, labels, numbers != left_out, sigmas[0], as_published)
        return (found.weights * x[:, left_out]).sum() + found.intercept - 0.5

    whole = lax.map(lambda sigma: refit(x, labels, numbers >= 0, sigma, as_published), sigmas)
    left_out = counted_errors((2 * labels - 1) * lax.map(margin, numbers))
    return Appraisal(jax.tree.map(lambda part: part[0], whole), left_out, whole.error)
