"""The active-set method (Osborne, Presnell and Turlach 2000), for one small lasso problem.

With the signs on the support fixed, the lasso is a linear system. Once that is solved, the input
that most violates the optimality conditions enters. A weight that reaches zero on the way leaves.
An input that the support spans always pushes another out, so a support stays linearly independent.
Every step lowers the objective, and the last ends at the solution.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.numerics.precision import epsilon, matmul, ratio_or_zero

_MOST_STEPS = 128
# A direction is refined again if its inputs cancel to under this share of their squares.
_CANCELLATION, _MOST_PASSES = 0.01, 4


class ActiveSet(NamedTuple):
    """Weights on k candidate inputs, of which those with a sign are the support.

    The leading rows of `factor` combine the support's inputs into an orthonormal basis, and the
    others are zero. So factorᵀ factor inverts the support's Gram matrix, which is never formed:
    in float32 its rounding error would swamp the differences between uncentred inputs.
    The residual is updated and not recomputed, so it keeps digits that the weights lack.
    """

    weights: Float[Array, "*targets k"]
    signs: Float[Array, "*targets k"]
    factor: Float[Array, "*targets k k"]
    residual: Float[Array, "*targets Q"]


class _Iterate(NamedTuple):
    """`worst` is the input that most violates the conditions, with the support's own first."""

    active: ActiveSet
    correlation: Float[Array, " k"]
    worst: Int32[Array, ""]
    unsolved: Bool[Array, ""]
    steps: Int32[Array, ""]


def violation(
    correlation: Float[Array, " k"], signs: Float[Array, " k"], penalty: Float[Array, ""]
) -> Float[Array, " k"]:
    """How far xᵀr is from λ times its sign on the support, or beyond ±λ off it."""
    return jnp.abs(correlation - penalty * signs) - jnp.where(signs == 0, penalty, 0)


def rounding_error(
    lengths: Float[Array, " k"], residual: Float[Array, " Q"], penalty: Float[Array, ""]
) -> Float[Array, " k"]:
    """A generous estimate for a correlation near ±λ: that of its terms, and of adding them up."""
    of_terms = 4 * lengths * jnp.sqrt(matmul(residual, residual))
    return epsilon(residual) * (of_terms + len(residual) ** 0.5 * penalty)


def minimise(
    rows: Float[Array, "k Q"],
    lengths: Float[Array, " k"],
    penalty: Float[Array, ""],
    start: ActiveSet,
) -> tuple[ActiveSet, Int32[Array, ""]]:
    """Minimise ½‖r‖² + λ‖w‖₁ over the inputs `rows`, and count the steps.

    `lengths` are those that set the inputs' rounding error.
    """
    allowed = rounding_error(lengths, start.residual, penalty)

    def checked(active: ActiveSet, goes_on: Array, steps: Array) -> _Iterate:
        correlation = matmul(rows, active.residual)
        excess = violation(correlation, active.signs, penalty) - allowed
        urgency = jnp.where((active.signs != 0) & (excess > 0), jnp.inf, excess)
        worst = lax.argmax(urgency, 0, jnp.int32)
        unsolved = goes_on & (_at(excess, worst) > 0) & (steps < _MOST_STEPS)
        return _Iterate(active, correlation, worst, unsolved, steps)

    def step(now: _Iterate) -> _Iterate:
        return checked(*_step(rows, lengths, allowed, penalty, now), now.steps + 1)

    last = lax.while_loop(
        lambda now: now.unsolved, step, checked(start, jnp.array(True), jnp.int32(0))
    )
    return last.active, last.steps


def _step(
    rows: Float[Array, "k Q"],
    lengths: Float[Array, " k"],
    allowed: Float[Array, " k"],
    penalty: Float[Array, ""],
    now: _Iterate,
) -> tuple[ActiveSet, Bool[Array, ""]]:
    """One exact line search, and whether it was worth taking.

    It is not where a newcomer's violation is only the sum of the support's rounding errors.
    The caller must then start again, since only a first step lessens those unasked.
    """
    (weights, signs, factor, residual), worst = now.active, now.worst
    place, size = jnp.arange(len(rows), dtype=jnp.int32), _size(signs)
    enters = (_at(signs, worst) == 0) & ((now.steps > 0) | (size == 0))
    side = jnp.where(enters, jnp.sign(_at(now.correlation, worst)), 0)
    unit = jnp.where(place == worst, side, 0)
    descent = now.correlation - penalty * (signs + unit)

    # The direction is the newcomer less its projection on the support, or else Newton's step.
    goal, image = jnp.where(enters, 0, descent), side * _at(rows, worst)
    direction, image, curvature = _refined(rows, lengths, factor, goal, unit, image)
    curvature = jnp.maximum(curvature, (epsilon(rows) * side * _at(lengths, worst)) ** 2)
    slope = matmul(descent, direction)
    refused = enters & (slope < _at(allowed, worst) / 2)
    best = jnp.where(refused, 0, ratio_or_zero(slope.clip(0), curvature))

    distance = jnp.where(signs * direction < 0, -weights / direction, jnp.inf)
    nearest = lax.argmin(distance, 0, jnp.int32)
    length = jnp.minimum(best, _at(distance, nearest))
    leaves = length < best
    signs = jnp.where(leaves & (place == nearest), 0, signs + jnp.where(refused, 0, unit))
    weights += length * direction
    weights = jnp.where(weights * signs > 0, weights, 0)

    row = jnp.where(enters & ~refused, direction * lax.rsqrt(curvature), _at(factor, size))
    factor = lax.dynamic_update_index_in_dim(factor, row, size, 0)
    # A loop of no turn or one, since a branch would copy the factor at every step.
    factor = lax.fori_loop(
        jnp.int32(0),
        leaves.astype(jnp.int32),
        lambda _, factor: _without_column(factor, nearest, _size(signs)),
        factor,
    )
    return ActiveSet(weights, signs, factor, residual - length * image), ~refused


def _refined(
    rows: Float[Array, "k Q"],
    lengths: Float[Array, " k"],
    factor: Float[Array, "k k"],
    goal: Float[Array, " k"],
    direction: Float[Array, " k"],
    image: Float[Array, " Q"],
) -> tuple[Float[Array, " k"], Float[Array, " Q"], Float[Array, ""]]:
    """Move a direction on the support until its image there has the correlations `goal`.

    The image is its change to the fitted values, whose squared length is returned too.
    """

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        direction, image, _, passes_left = state
        change = matmul(matmul(factor, goal - matmul(rows, image)), factor)
        image += matmul(change, rows)
        curvature, terms = matmul(image, image), change * lengths
        cancelled = curvature < _CANCELLATION * matmul(terms, terms)
        return direction + change, image, curvature, jnp.where(cancelled, passes_left - 1, 0)

    first = direction, image, jnp.zeros_like(image[0]), jnp.int32(_MOST_PASSES)
    direction, image, curvature, _ = lax.while_loop(lambda state: state[3] > 0, refine, first)
    return direction, image, curvature


def _without_column(
    factor: Float[Array, "k k"], leaver: Int32[Array, ""], last: Int32[Array, ""]
) -> Float[Array, "k k"]:
    """Reflect the leaver's column into one row, and replace that row by the `last`.

    It is the row of the column's largest entry, since that of a newcomer which the support spans
    is huge, and would leave its rounding error behind.
    """
    place = jnp.arange(len(factor), dtype=jnp.int32)
    column = lax.dynamic_index_in_dim(factor, leaver, 1, keepdims=False)
    pivot = lax.argmax(jnp.abs(column), 0, jnp.int32)
    column /= _at(column, pivot)
    normal = column + jnp.where(place == pivot, jnp.linalg.norm(column), 0)
    along = 2 * matmul(normal, factor) / matmul(normal, normal)
    factor = jnp.where((place == leaver)[None], 0, factor - normal[:, None] * along[None])
    return factor.at[pivot].set(_at(factor, last)).at[last].set(0)


def _size(signs: Float[Array, " k"]) -> Int32[Array, ""]:
    return matmul(signs, signs).astype(jnp.int32)


def _at(array: Array, index: Int32[Array, ""]) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
