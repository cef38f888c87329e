"""Accelerated proximal gradient on a batch of small lasso problems in Gram form."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32

from gxjax.numerics.precision import einsum, ratio_or_zero

_MOST_STEPS = 1024
_POWER_STEPS = 6
# A round ends without its slowest problems, which get another, so they hold nobody up.
_ONE_STRAGGLER_IN = 20


class Subproblems(eqx.Module):
    """For each target, minimise ½ wᵀ gram w − linear·w + penalty ‖w‖₁ over `admitted` inputs."""

    gram: Float[Array, "targets k k"]
    linear: Float[Array, "targets k"]
    admitted: Bool[Array, "targets k"]
    energy: Float[Array, " targets"]
    penalty: Float[Array, " targets"]

    @property
    def curvature(self) -> Float[Array, "targets k"]:
        return jnp.diagonal(self.gram, axis1=1, axis2=2)

    def times(self, weights: Float[Array, "targets k"]) -> Float[Array, "targets k"]:
        return einsum("tij,tj->ti", self.gram, weights)

    def cost(self, weights: Float[Array, "targets k"]) -> Float[Array, " targets"]:
        smooth = weights * (0.5 * self.times(weights) - self.linear)
        return (smooth + self.penalty[:, None] * jnp.abs(weights)).sum(1)

    def gap(self, weights: Float[Array, "targets k"]) -> Float[Array, " targets"]:
        pull = jnp.where(self.admitted, self.linear - self.times(weights), 0)
        misfit = self.energy - (weights * (self.linear + pull)).sum(1)
        return duality_gap(weights, pull, jnp.abs(pull).max(1), misfit, self.penalty)


class _Iterate(eqx.Module):
    weights: Float[Array, "targets k"]
    ahead: Float[Array, "targets k"]
    age: Float[Array, "targets 1"]


def duality_gap(
    weights: Float[Array, "targets k"],
    pull: Float[Array, "targets k"],
    largest_pull: Float[Array, " targets"],
    misfit: Float[Array, " targets"],
    penalty: Float[Array, " targets"],
) -> Float[Array, " targets"]:
    """The gap at the dual point made by shrinking the residual r until it is feasible.

    `pull` is Xᵀr/Q at the weights' inputs, and `misfit` is ‖r‖²/Q.
    """
    shrink = jnp.where(largest_pull > penalty, ratio_or_zero(penalty, largest_pull), 1)
    slack = penalty[:, None] * jnp.abs(weights) - shrink[:, None] * weights * pull
    return 0.5 * (1 - shrink) ** 2 * misfit + slack.sum(1)


def _step_sizes(problems: Subproblems) -> Float[Array, "targets k"]:
    """One over each input's curvature, times the spectral norm of the correlation matrix."""
    root = ratio_or_zero(1, jnp.sqrt(jnp.where(problems.admitted, problems.curvature, 0)))

    def power_step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        image = root * problems.times(root * state[0])
        norm = jnp.linalg.norm(image, axis=1, keepdims=True)
        return ratio_or_zero(image, norm), norm

    # Inputs that move together have the same sign of correlation with the target.
    start = root * problems.linear
    norm = lax.fori_loop(0, _POWER_STEPS, power_step, (start, start[:, :1]))[1]
    return root**2 / (1.1 * norm.clip(1))


def minimise(
    problems: Subproblems,
    start: Float[Array, "targets k"],
    goal: Float[Array, " targets"],
    live: Bool[Array, " targets"],
    caution: Float[Array, " targets"],
) -> tuple[Float[Array, "targets k"], Int32[Array, ""]]:
    """Iterate until nearly all `live` problems have a gap within `goal`; return the step count too.

    `caution` divides the step sizes.
    """
    step = _step_sizes(problems) / caution[:, None]
    per_check = 8 if start.shape[1] < 128 else 16
    threshold = step * problems.penalty[:, None]

    def advance(_: Array, now: _Iterate) -> _Iterate:
        moved = now.ahead + step * (problems.linear - problems.times(now.ahead))
        weights = moved - jnp.clip(moved, -threshold, threshold)
        change = weights - now.weights
        overshot = ((now.ahead - weights) * change).sum(1, keepdims=True) > 0
        age = jnp.where(overshot, 0, now.age + 1)
        return _Iterate(weights, weights + age / (age + 3) * change, age)

    def unfinished(state: tuple[_Iterate, Array]) -> Array:
        now, steps = state
        waiting = (live & (problems.gap(now.weights) > goal)).sum()
        return (waiting > live.sum() // _ONE_STRAGGLER_IN) & (steps < _MOST_STEPS)

    def run(state: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
        now, steps = state
        return lax.fori_loop(0, per_check, advance, now), steps + per_check

    first = _Iterate(start, start, jnp.zeros_like(start[:, :1]))
    last, steps = lax.while_loop(unfinished, run, (first, jnp.int32(0)))
    return last.weights, steps
