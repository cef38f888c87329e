"""The lasso for many targets at once, at one penalty or along a path."""

import functools
from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32

from gxjax.methods.network.implicit import following
from gxjax.methods.network.problem import Inputs, Regression, in_groups
from gxjax.methods.network.working_sets import LassoPath, Progress, advance, begin, ladder
from gxjax.numerics.precision import as_float, matmul, ratio_or_zero
from gxjax.numerics.status import Status, first_failure, is_ok
from gxjax.numerics.xla import on_gpu, one_at_a_time, wide_jit


class Lasso(eqx.Module):
    """Dense solutions. `gap` is the duality gap over ‖y‖²/Q.

    A solution has `converged` if it meets the optimality conditions to rounding error, and its gap
    is tolerable. It is NaN unless its `status` is `Status.OK`.
    """

    weights: Float[Array, "targets inputs"]
    gap: Float[Array, " targets"]
    converged: Bool[Array, " targets"]
    steps: Int32[Array, " targets"]
    status: Int32[Array, " targets"]

    def __call__(self, x: Float[ArrayLike, "rows inputs"]) -> Float[Array, "rows targets"]:
        return matmul(jnp.asarray(x, self.weights.dtype), self.weights.mT)


def group_size() -> int:
    """Targets solved together: enough to fill a GPU, few enough to stay in a CPU's cache."""
    return 2048 if on_gpu() else 32


@wide_jit()
def lasso_path(
    x: Float[ArrayLike, "Q inputs"],
    y: Float[ArrayLike, "Q targets"],
    penalties: Float[ArrayLike, " penalties"],
    *,
    factors: Float[ArrayLike, " inputs"] | None = None,
    unpenalised: Float[ArrayLike, "Q targets"] | None = None,
    tolerance: float = 1e-4,
) -> LassoPath:
    """Minimise ‖y − Xw‖²/(2Q) + λ‖w‖₁ for every target and every positive penalty λ.

    No intercept is added and nothing is scaled. Each solution starts from the one before, so
    falling penalties are fastest. `factors` multiply each input's penalty, and ∞ leaves the input
    out. `unpenalised` gives each target one more input of its own, whose weight is free; `y` in
    the gap is then what that input leaves unexplained.

    Solutions are exact, on linearly independent inputs. `tolerance` does not stop the solver: it is
    the largest gap that counts as converged. Data that are not finite, and penalties or factors
    that are not positive, give NaN. Derivatives are implicit, and hold each support fixed.
    """
    x = as_float(x)
    y, penalties = jnp.asarray(y, x.dtype), jnp.asarray(penalties, x.dtype)
    free = jnp.zeros_like(y) if unpenalised is None else jnp.asarray(unpenalised, x.dtype)
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y) or free.shape != y.shape:
        raise ValueError(
            f"The lasso needs Q × inputs and Q × targets, not shapes {x.shape} and {y.shape}."
        )
    factors = jnp.ones(x.shape[1], x.dtype) if factors is None else jnp.asarray(factors, x.dtype)
    if factors.shape != x.shape[1:]:
        raise ValueError(f"The lasso has {x.shape[1]} inputs, but {factors.shape} penalties.")
    regression = Regression(x, y, free, penalties, factors)
    fixed = lax.stop_gradient((regression, jnp.asarray(tolerance, x.dtype)))
    path = one_at_a_time(_solve)(*fixed)
    values, misfit = following(regression, path.indices, path.values, path.misfit, group_size())
    return replace(path, values=values, misfit=misfit)


@wide_jit()
def lasso(
    x: Float[ArrayLike, "Q inputs"],
    y: Float[ArrayLike, "Q targets"],
    penalty: Float[ArrayLike, "*inputs"],
    *,
    tolerance: float = 1e-4,
) -> Lasso:
    """Minimise ‖y − Xw‖²/(2Q) + Σ λ_j |w_j| for every target, with no intercept and no scaling.

    `penalty` is one positive λ for all inputs, or one for each. The rest is as in `lasso_path`.
    """
    given = jnp.asarray(penalty)
    common, factors = (given.reshape(1), None) if given.size == 1 else (jnp.ones(1), given)
    path = lasso_path(x, y, common, factors=factors, tolerance=tolerance)
    return Lasso(path.weights_at(0), path.gap[0], path.converged[0], path.steps[0], path.status[0])


def _solve(regression: Regression, tolerance: Array) -> LassoPath:
    x, y, free, penalties, factors = regression
    # A dearer input is a smaller one. The cheapest keeps its size, so that nothing overflows.
    least = jnp.where(jnp.isposinf(factors).all(), 1, factors.min())
    stretch, positive = least * ratio_or_zero(1, factors), (penalties > 0) & (factors > 0).all()
    inputs = Inputs.of(x * stretch[None])
    penalties = jnp.where(positive, penalties * least, jnp.inf)

    def climb(progress: Progress, sizes: list[int]) -> LassoPath:
        """Branches spare the memory of the sizes that no support needs."""
        progress = advance(inputs, progress, penalties, tolerance, sizes[0])
        if len(sizes) == 1:
            return progress.path
        further = functools.partial(climb, sizes=sizes[1:])
        return lax.cond(progress.live.any(), further, lambda now: now.path, progress)

    def solve(y: Array, free: Array) -> LassoPath:
        path = climb(begin(inputs, y.T, free.T, penalties), ladder(*inputs.rows.shape))
        status = first_failure(
            (positive[:, None], Status.BAD_SETTING), (jnp.isfinite(path.gap), Status.NOT_FINITE)
        )
        failed = ~is_ok(status)
        return replace(
            path,
            values=jnp.where(failed[..., None], jnp.nan, path.values * stretch[path.indices]),
            gap=jnp.where(failed, jnp.nan, path.gap),
            misfit=jnp.where(failed, jnp.nan, path.misfit),
            converged=path.converged & ~failed,
            status=status,
        )

    return in_groups(solve, group_size(), y, free)
