"""How a pure function, which cannot raise on values, says that it could not use them."""

import enum
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

T = TypeVar("T")


class Status(enum.IntEnum):
    """The values of a result's `status`. `Status(int(result.status)).name` spells one out.

    OK is 0. NOT_FINITE is a gap or an infinity in the data, and CONSTANT a gene that does not vary.
    BAD_LABELS are not all 0 or 1, or are all the same. BAD_WEIGHTS are negative, not finite or all
    zero. A BAD_SETTING, such as a negative σ, is outside its range. COLLINEAR columns of a design
    have no effects of their own. TOO_FEW_SAMPLES leave no variance to estimate. NO_MARKERS means
    that every marker is constant or incomplete. BAD_COUNTS are negative, infinite or all zero. With
    NO_EVENTS, outcomes hold nothing to compare. An estimate that has NOT_CONVERGED may be infinite.
    """

    OK = 0
    NOT_FINITE = 1
    CONSTANT = 2
    BAD_LABELS = 3
    BAD_WEIGHTS = 4
    BAD_SETTING = 5
    COLLINEAR = 6
    TOO_FEW_SAMPLES = 7
    NO_MARKERS = 8
    BAD_COUNTS = 9
    NO_EVENTS = 10
    NOT_CONVERGED = 11


def first_failure(*checks: tuple[Bool[ArrayLike, "*#shape"], Status]) -> Int32[Array, "*shape"]:
    """The status beside the first condition that is false, or OK."""
    status = jnp.zeros((), jnp.int32)
    for holds, failure in reversed(checks):
        status = jnp.where(holds, status, int(failure))
    return status


def is_ok(status: Int32[Array, "*shape"]) -> Bool[Array, "*shape"]:
    return status == int(Status.OK)


def nan_unless(usable: Bool[Array, ""], results: T) -> T:
    """Make every float of `results` NaN, and its derivatives too, unless the input was `usable`."""

    def spoil(part: Array) -> Array:
        if not jnp.issubdtype(part.dtype, jnp.floating):
            return part
        return part * jnp.where(usable, 1, jnp.nan).astype(part.dtype)

    return jax.tree.map(spoil, results)


def is_non_negative(values: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    """Finite, and at least 0."""
    return (values >= 0) & (values < jnp.inf)


def is_positive(values: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    """Finite, and above 0."""
    return (values > 0) & (values < jnp.inf)


def are_weights(weights: Float[Array, "*batch n"]) -> Bool[Array, "*batch"]:
    """All finite and at least 0, and not all 0."""
    return is_non_negative(weights).all(-1) & (weights > 0).any(-1)


def are_two_groups(
    labels: Float[Array, " samples"], counted: Bool[ArrayLike, " #samples"] = True
) -> Bool[Array, ""]:
    """Whether the `counted` labels are zeros and ones, with some of each."""
    zero, one = ((labels == label) & counted for label in (0, 1))
    return ((zero | one) == counted).all() & zero.any() & one.any()
